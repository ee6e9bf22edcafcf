"""The `usage` consumer."""

import sqlalchemy as sa

from streams.consumer import Batch


class UsageConsumer:
    def apply(self, batch: Batch, db: sa.Connection) -> int | None:
        return None

"""The `rank` consumer."""

import sqlalchemy as sa

from streams.consumer import Batch


class RankConsumer:
    def apply(self, batch: Batch, db: sa.Connection) -> int | None:
        return None

"""How far a consumer's stored results are behind the log."""

import asyncio
from typing import NamedTuple

import sqlalchemy as sa

from streams.consumer import Role
from streams.log import Log
from streams.progress import PROGRESS, Progress
from streams.store import Store


class Lag(NamedTuple):
    partition: int
    progress: Progress
    unread: int


async def stored_progress(store: Store, role: Role) -> dict[int, Progress]:
    def read() -> dict[int, Progress]:
        with store.read(role.name) as db:
            query = sa.select(PROGRESS.c.partition, PROGRESS.c.progress)
            rows = db.execute(query.where(PROGRESS.c.consumer == role.name))
            return {row.partition: Progress.model_validate_json(row.progress) for row in rows}

    return await asyncio.to_thread(read)


async def lag(log: Log, store: Store, role: Role) -> list[Lag]:
    stored = await stored_progress(store, role)
    bounds = {topic.name: await log.bounds(topic) for topic in role.inputs}
    lags = []
    for partition in role.partitions(log.width):
        progress = stored.get(partition, Progress())
        ahead = (held[partition].stop - progress.offsets.get(n, 0) for n, held in bounds.items())
        lags.append(Lag(partition, progress, sum(max(0, count) for count in ahead)))
    return lags

"""How far a consumer's stored results are behind the log."""

import asyncio
from typing import NamedTuple

import sqlalchemy as sa

from streams.consumer import ConsumerSpec
from streams.log.protocols import Log
from streams.store.database import Store
from streams.store.progress import PROGRESS, Progress


class Lag(NamedTuple):
    partition: int
    progress: Progress
    unread: int


async def stored_progress(store: Store, spec: ConsumerSpec) -> dict[int, Progress]:
    def read() -> dict[int, Progress]:
        with store.read(spec.name) as db:
            query = sa.select(PROGRESS.c.partition, PROGRESS.c.progress)
            rows = db.execute(query.where(PROGRESS.c.consumer == spec.name))
            return {row.partition: Progress.model_validate_json(row.progress) for row in rows}

    return await asyncio.to_thread(read)


async def lag(log: Log, store: Store, spec: ConsumerSpec) -> list[Lag]:
    stored = await stored_progress(store, spec)
    bounds = {topic.name: await log.bounds(topic) for topic in spec.inputs}
    lags = []
    for partition in spec.partitions(log.partitions):
        progress = stored.get(partition, Progress())
        ahead = (held[partition].stop - progress.offsets.get(n, 0) for n, held in bounds.items())
        lags.append(Lag(partition, progress, sum(max(0, count) for count in ahead)))
    return lags

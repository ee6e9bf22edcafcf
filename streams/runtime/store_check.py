"""How a store stands to the log: whether it belongs to it, and how far it lags."""

import asyncio
from typing import NamedTuple

import sqlalchemy as sa

from streams.consumer import ConsumerSpec
from streams.errors import Damaged, Detached
from streams.log.protocols import Log
from streams.runtime.journal import JOURNAL, is_journal
from streams.runtime.task import Task
from streams.store.database import Store
from streams.store.progress import PROGRESS, REPLAYED, Progress
from streams.topic import ProducerBatch


async def load_live(log: Log, task: Task) -> tuple[range, list[ProducerBatch]]:
    """Load a task of the live store. Return its journal's offsets, and its unsent outputs."""
    # Taken before loading: whatever the journal holds by now, an intact store holds too.
    held = await task.journalled(log)
    log_is_empty = not held and not any(await log.bounds(JOURNAL))
    await asyncio.to_thread(_attach, task, log_is_empty=log_is_empty)
    await asyncio.to_thread(task.store.evict_frozen, task.spec.name)
    unsent = await asyncio.to_thread(task.load)
    journalled = task.progress.batch - sum(is_journal(records.topic) for records in unsent)
    if held.stop < journalled and (await task.journalled(log)).stop < journalled:
        raise Damaged(
            f"{task.store.place(task.spec.name)} is at batch {task.progress.batch} of {task}, "
            "ahead of the journal: the store belongs to another log, or the journal was lost"
        )
    return held, unsent


def _attach(task: Task, *, log_is_empty: bool) -> None:
    """Make a replay's store the live one, if it can be."""
    name = task.spec.name
    with task.store.read(name) as db:
        mark = db.execute(sa.select(REPLAYED).where(REPLAYED.c.consumer == name)).first()
    if mark and (mark.snapshot or log_is_empty):
        kind = mark.snapshot or "a replay of another log"
        raise Detached(f"this store holds {kind}, and takes no new events")
    if mark:
        with task.store.write(name) as db:
            db.execute(sa.delete(REPLAYED).where(REPLAYED.c.consumer == name))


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

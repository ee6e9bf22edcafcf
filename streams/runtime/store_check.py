"""How a store stands to the log: whether it belongs to it, and how far it lags."""

import asyncio
from collections.abc import Mapping
from time import monotonic
from typing import Any, NamedTuple

import sqlalchemy as sa

from streams.consumer import ConsumerSpec
from streams.errors import Damaged, Detached, RecordsGone, Unreachable
from streams.log.protocols import PATIENCE_S, Log
from streams.runtime.journal import JOURNAL, entry_of, is_journal
from streams.runtime.task import Task
from streams.store.database import Store
from streams.store.progress import OUTBOX, PROGRESS, REPLAYED, Progress
from streams.topic import ProducerBatch


async def load_live(log: Log, task: Task) -> tuple[range, list[ProducerBatch]]:
    """Load a task of the live store. Return its journal's offsets, and its unsent outputs."""
    held, unsent = await check_origin(log, task)
    await asyncio.to_thread(_attach, task)
    await asyncio.to_thread(task.store.evict_frozen, task.spec.name)
    return held, unsent


async def check_origin(log: Log, task: Task) -> tuple[range, list[ProducerBatch]]:
    """The same, writing nothing: the journal must have the store's last batch, with its time."""
    # Taken before loading: whatever the journal holds by now, an intact store holds too.
    held = await task.journalled(log)
    mark = await asyncio.to_thread(_replay_mark, task)
    if mark and (mark.snapshot or not (held or any(await log.bounds(JOURNAL)))):
        kind = mark.snapshot or "a replay of another log"
        raise Detached(f"this store holds {kind}, and takes no new events")
    unsent = await asyncio.to_thread(task.load)
    batch, place = task.progress.batch, task.store.place(task.spec.name)
    journalled = batch - sum(is_journal(records.topic) for records in unsent)
    if held.stop < journalled and (await task.journalled(log)).stop < journalled:
        raise RecordsGone(
            f"{place} is at batch {batch} of {task}, "
            "ahead of the journal: the store belongs to another log, or the journal was lost"
        )
    entry = await entry_of(log, task.journal, batch, held)
    if entry and entry.at_ms != task.progress.at_ms:
        raise Damaged(
            f"{place} belongs to another log: its batch {batch} of {task} is not this journal's. "
            "Name this site's store, or an empty one"
        )
    return held, unsent


def _replay_mark(task: Task) -> sa.Row[Any] | None:
    with task.store.read(task.spec.name) as db:
        return db.execute(sa.select(REPLAYED).where(REPLAYED.c.consumer == task.spec.name)).first()


def check_tables(store: Store, spec: ConsumerSpec) -> None:
    """Rows are written by position, so a renamed column would show only much later."""
    with store.read(spec.name) as db:
        for table in spec.tables.sorted_tables:
            columns = ", ".join(f'{table.name}."{column.name}"' for column in table.c)
            db.exec_driver_sql(f"SELECT {columns} FROM {table.name} LIMIT 0").close()


def _attach(task: Task) -> None:
    """Make a replay's store the live one."""
    if _replay_mark(task):
        with task.store.write(task.spec.name) as db:
            db.execute(sa.delete(REPLAYED).where(REPLAYED.c.consumer == task.spec.name))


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


async def stored_settings(store: Store, spec: ConsumerSpec) -> list[dict[str, Any]]:
    """What each of a consumer's workers last ran with."""

    def read() -> list[dict[str, Any]]:
        with store.read(spec.name) as db:
            query = sa.select(PROGRESS.c.settings).where(PROGRESS.c.consumer == spec.name)
            return list(db.scalars(query))

    return await asyncio.to_thread(read)


async def lag(
    log: Log, store: Store, spec: ConsumerSpec, bounds: Mapping[str, list[range]] | None = None
) -> list[Lag]:
    stored = await stored_progress(store, spec)
    bounds = bounds or {topic.name: await log.bounds(topic) for topic in spec.inputs}
    lags = []
    for partition in spec.partitions(log.partitions):
        progress = stored.get(partition, Progress())
        ahead = (held[partition].stop - progress.offsets.get(n, 0) for n, held in bounds.items())
        lags.append(Lag(partition, progress, sum(max(0, count) for count in ahead)))
    return lags


async def wait_until_read(log: Log, store: Store, spec: ConsumerSpec) -> None:
    """Wait while the workers, wherever they run, are getting on with what the log holds now."""
    # Twice, for what one partition passes on to another.
    for _ in range(2 if spec.inputs[0].partitioned else 1):
        bounds = {topic.name: await log.bounds(topic) for topic in spec.inputs}
        least, moved_at = None, monotonic()
        while True:
            unread = sum(one.unread for one in await lag(log, store, spec, bounds))
            if not unread and not await asyncio.to_thread(_has_unsent, store, spec):
                break
            if least is None or unread < least:
                least, moved_at = unread, monotonic()
            elif monotonic() - moved_at > PATIENCE_S:
                raise Unreachable(
                    f"{spec.name} has {unread:,} events to read, and read none in {PATIENCE_S:.0f} "
                    f"s; is `gridtide run` running with the {spec.name} role?"
                )
            await asyncio.sleep(0.05)


def _has_unsent(store: Store, spec: ConsumerSpec) -> bool:
    """Whether records that one partition passes on are still in its outbox."""
    inputs = [topic.name for topic in spec.inputs]
    unsent = sa.exists().where(OUTBOX.c.consumer == spec.name, OUTBOX.c.topic.in_(inputs))
    with store.read(spec.name) as db:
        return bool(db.scalar(sa.select(unsent)))

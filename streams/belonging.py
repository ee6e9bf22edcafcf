"""Check that a store belongs to a log, before anything is written to it."""

import asyncio

import sqlalchemy as sa

from streams.errors import Damaged, Detached
from streams.journal import JOURNAL
from streams.lane import Lane
from streams.log import Log
from streams.progress import REPLAYED
from streams.topic import Parcel


async def load_live(log: Log, lane: Lane) -> tuple[range, list[Parcel]]:
    """Load a lane of the live store. Return its journal's offsets, and its unsent outputs."""
    # Taken before loading: whatever the journal holds by now, an intact store holds too.
    journal = await log.bounds(JOURNAL)
    held = journal[lane.number]
    await asyncio.to_thread(_attach, lane, log_is_empty=not any(journal))
    await asyncio.to_thread(lane.store.evict_frozen, lane.role.name)
    unsent = await asyncio.to_thread(lane.load)
    journalled = lane.progress.batch - sum(parcel.topic is JOURNAL for parcel in unsent)
    if held.stop < journalled and (await log.bounds(JOURNAL))[lane.number].stop < journalled:
        raise Damaged(
            f"{lane.store.place(lane.role.name)} is at batch {lane.progress.batch} of {lane}, "
            "ahead of the journal: the store belongs to another log, or the journal was lost"
        )
    return held, unsent


def _attach(lane: Lane, *, log_is_empty: bool) -> None:
    """Make a replay's store the live one, if it can be."""
    name = lane.role.name
    with lane.store.read(name) as db:
        mark = db.execute(sa.select(REPLAYED).where(REPLAYED.c.consumer == name)).first()
    if mark and (mark.snapshot or log_is_empty):
        kind = mark.snapshot or "a replay of another log"
        raise Detached(f"this store holds {kind}, and takes no new events")
    if mark:
        with lane.store.write(name) as db:
            db.execute(sa.delete(REPLAYED).where(REPLAYED.c.consumer == name))

"""What to make of a time that another machine's clock has stamped on an event."""

from collections.abc import Iterable
from typing import NamedTuple

import sqlalchemy as sa

from streams.clock import SKEW_MS
from streams.store.database import declare, expiring
from streams.store.state import KeyedState

SHORTEST_WATCH_MS = 20_000
MOST_JITTER_MS = 300_000


def horizon_ms(stamp_ms: int, now_ms: int) -> int:
    """A stamp beyond this is from a clock that was ahead, and does not make the given one old.

    Stamps that are about equally far ahead, as with a wrong time zone, keep their order.
    """
    return now_ms + SKEW_MS + 2 * max(stamp_ms - now_ms, 0)


class LateSender(NamedTuple):
    stamp_ms: int
    arrived_ms: int
    slow_ms: int


def sender_table(name: str, metadata: sa.MetaData) -> sa.Table:
    columns = dict.fromkeys(LateSender._fields, int)
    return expiring(declare(name, metadata, {"sender": str}, **columns))


class SenderClocks:
    """Tells a slow clock from a backlog: its stamps are late, but keep pace with their arrival."""

    def __init__(self, table: sa.Table, db: sa.Connection) -> None:
        rows = db.execute(sa.select(table))
        self._late = KeyedState(table, ((sender, LateSender(*rest)) for sender, *rest in rows))

    def slow_ms(self, sender: str | None) -> int:
        return self._late[sender].slow_ms if sender in self._late else 0

    def learn(self, stamps: Iterable[tuple[str, int]], now_ms: int, db: sa.Connection) -> None:
        """Take the senders and stamps of one batch."""
        newest: dict[str, int] = {}
        for sender, stamp_ms in stamps:
            newest[sender] = max(stamp_ms, newest.get(sender, 0))
        for sender, stamp_ms in newest.items():
            if now_ms - stamp_ms > SKEW_MS:
                self._late.put(sender, _judged(self._late.get(sender), stamp_ms, now_ms))
            elif sender in self._late:
                self._late.remove(sender)
        self._late.save(db, LateSender._asdict)


def _judged(old: LateSender | None, stamp_ms: int, now_ms: int) -> LateSender:
    if not old:
        return LateSender(stamp_ms, now_ms, 0)
    late_ms, passed_ms = now_ms - stamp_ms, now_ms - old.arrived_ms
    if 0 <= passed_ms < SHORTEST_WATCH_MS:
        return old._replace(slow_ms=min(old.slow_ms, late_ms))
    keeps_pace = abs(stamp_ms - old.stamp_ms - passed_ms) <= min(passed_ms / 4, MOST_JITTER_MS)
    return LateSender(stamp_ms, now_ms, late_ms if keeps_pace else min(old.slow_ms, late_ms))

"""Faults, what they do to a host, and the record of when they held."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import sqlalchemy as sa

from pipeline.health.events import HostStatus
from pipeline.site.alerts import Cause
from pipeline.site.aliases import Host
from streams.store.state import KeyedState

MAX_REASONS = 8


class Fault(NamedTuple):
    """One cause, which gives one alert."""

    id: str
    kind: str
    summary: str
    fabric: str | None = None
    switches: tuple[str, ...] = ()
    """Where it is, for the drawing."""

    @property
    def cause(self) -> Cause:
        return Cause(self.id, self.kind, self.summary)


FaultInterval = tuple[Fault, Iterable[Host]]
"""A fault that holds, and the hosts that it affects."""


class Condition(NamedTuple):
    """What one fabric says of one host."""

    status: HostStatus
    switches: tuple[str, ...] = ()
    capacity: float = 1.0
    reasons: tuple[str, ...] = ()
    faults: tuple[str, ...] = ()


def overall(statuses: Iterable[HostStatus]) -> HostStatus:
    """A host's status from those of its ports."""
    found = set(statuses)
    if len(found) == 1:
        return found.pop()
    if found <= {"down", "unknown"}:
        return "unknown"
    return "healthy" if found == {"healthy", "unknown"} else "degraded"


def few(reasons: Iterable[str]) -> tuple[str, ...]:
    distinct = tuple(dict.fromkeys(reasons))
    if len(distinct) <= MAX_REASONS + 1:
        return distinct
    return (*distinct[:MAX_REASONS], f"and {len(distinct) - MAX_REASONS:,} more")


class FaultHistory:
    """A fault's interval ends, and another begins, whenever its kind or its hosts change."""

    def __init__(self, table: sa.Table, db: sa.Connection) -> None:
        rows = db.execute(sa.select(table).where(table.c.until_ms.is_(None))).mappings()
        self.open: dict[str, dict[str, Any]] = {row["id"]: dict(row) for row in rows}
        self._rows = KeyedState[tuple[str, int], dict[str, Any]](table, keep=lambda row: False)

    def note(self, intervals: Mapping[str, FaultInterval | None], at_ms: int) -> None:
        """Say how some faults stand. None is one that does not hold."""
        for id_, interval in intervals.items():
            old, new = self.open.pop(id_, None), interval and _row(*interval, at_ms)
            if old and new and (old["kind"], old["hosts"]) == (new["kind"], new["hosts"]):
                new["since_ms"] = old["since_ms"]
            elif old:
                self._rows.put((id_, old["since_ms"]), old | {"until_ms": at_ms})
            if new:
                self.open[id_] = new
                if new != old:
                    self._rows.put((id_, new["since_ms"]), new)

    def redate(self, after_ms: int, now_ms: int, db: sa.Connection) -> None:
        """Of the intervals that began after `after_ms`, only an open one has any length left."""
        table = self._rows.table
        db.execute(sa.delete(table).where(table.c.since_ms > after_ms))
        db.execute(sa.update(table).where(table.c.until_ms > after_ms), {"until_ms": now_ms})
        for id_, row in self.open.items():
            if row["since_ms"] > after_ms:
                row["since_ms"] = now_ms
                self._rows.put((id_, now_ms), row)
        self.save(db)

    def save(self, db: sa.Connection) -> None:
        self._rows.save(db, dict)


def _row(fault: Fault, hosts: Iterable[Host], at_ms: int) -> dict[str, Any]:
    return fault._asdict() | {
        "since_ms": at_ms,
        "until_ms": None,
        "switches": list(fault.switches),
        "hosts": [list(host) for host in sorted(set(hosts))],
    }

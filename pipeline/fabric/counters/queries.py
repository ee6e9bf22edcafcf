"""Read the tables of port counters."""

from collections.abc import Collection, Iterable
from typing import Any

import sqlalchemy as sa

from pipeline.fabric.counters.events import COUNTERS, ERRORS
from pipeline.fabric.counters.store import counter_rows
from pipeline.fabric.counters.tables import PORT_COUNTERS, PORT_HOURS
from pipeline.fabric.results import PortCounters, PortHour
from pipeline.site.results import Row
from streams.clock import HOUR_MS, now_ms

FRESH_FOR_S = 300
"""A rate is no longer given after this long, or after three of its intervals if that is longer."""


def latest_counters(
    db: sa.Connection, fabric: str, guids: Iterable[str]
) -> dict[tuple[str, int], Row]:
    """The totals and rates of these nodes' ports. A port that was always quiet is absent."""
    rows = counter_rows(db, fabric, guids)
    return {(row["guid"], row["port"]): _latest(row["at_ms"], row["latest"]) for row in rows}


def _latest(at_ms: int, reading: bytes) -> Row:
    event = COUNTERS.decode(reading)
    fresh = now_ms() - at_ms < 1000 * max(FRESH_FOR_S, 3 * (event.interval_s or 0))
    symbol_rate = None
    if fresh and event.interval_s and "symbol_errors" not in event.saturated + event.reset:
        symbol_rate = event.counted.get("symbol_errors", 0) / event.interval_s
    return {
        "fabric": event.fabric,
        "guid": event.guid,
        "port": event.port,
        "node": event.node,
        "at_ms": at_ms,
        "send_bytes_per_s": event.send_bytes_per_s if fresh else None,
        "receive_bytes_per_s": event.receive_bytes_per_s if fresh else None,
        "symbol_errors_per_s": symbol_rate,
        "sent_bytes": event.totals.get("sent_bytes", 0),
        "received_bytes": event.totals.get("received_bytes", 0),
        "symbol_errors": event.totals.get("symbol_errors", 0),
        "errors": {name: event.totals[name] for name in ERRORS if name in event.totals},
        "saturated": event.saturated,
    }


def _only(table: sa.Table, fabric: str | None, guids: Collection[str] | None) -> list[Any]:
    tests = [] if fabric is None else [table.c.fabric == fabric]
    return tests if guids is None else [*tests, table.c.guid.in_(sorted(guids))]


def port_counters(
    db: sa.Connection, fabric: str | None, guids: Collection[str] | None, page: slice
) -> list[PortCounters]:
    """Latest values: of the newest hour first, and in it by errors and then by traffic."""
    table = PORT_COUNTERS
    query = sa.select(table.c.at_ms, table.c.latest).where(*_only(table, fabric, guids))
    rows = db.execute(query.order_by(*_order(table)).slice(page.start, page.stop))
    return [PortCounters(**_latest(*row)) for row in rows]


def _order(table: sa.FromClause) -> list[Any]:
    worst = (table.c.hour_ms, table.c.error_count, table.c.sent_bytes)
    return [*(column.desc() for column in worst), table.c.fabric, table.c.guid, table.c.port]


def port_hours(
    db: sa.Connection,
    fabric: str | None,
    guids: Collection[str] | None,
    since_ms: int | None,
    until_ms: int | None,
    page: slice,
) -> list[PortHour]:
    """The hours that overlap the range, closed and open, in the same order."""
    parts = []
    for table in (PORT_HOURS, PORT_COUNTERS):
        tests = _only(table, fabric, guids)
        if since_ms is not None:
            tests.append(table.c.hour_ms > since_ms - HOUR_MS)
        if until_ms is not None:
            tests.append(table.c.hour_ms < until_ms)
        part = sa.select(*(table.c[column.name] for column in PORT_HOURS.columns)).where(*tests)
        first = part.order_by(*_order(table)).limit(page.stop)
        parts.append(first.subquery().select())
    hours = sa.union_all(*parts).subquery()
    same_port = (hours.c[name] == PORT_COUNTERS.c[name] for name in ("fabric", "guid", "port"))
    query = sa.select(hours, PORT_COUNTERS.c.latest).join(PORT_COUNTERS, sa.and_(*same_port))
    found = db.execute(query.order_by(*_order(hours)).slice(page.start, page.stop)).mappings()
    return [PortHour(**row, node=COUNTERS.decode(row["latest"]).node) for row in found]

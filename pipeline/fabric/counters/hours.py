"""A port's sums and peaks by the hour."""

from collections.abc import Iterable
from operator import itemgetter

import sqlalchemy as sa

from pipeline.fabric.counters.events import MAX_COUNT, PortRates
from pipeline.fabric.counters.tables import PORT, PORT_COUNTERS, PORT_HOURS
from pipeline.site.results import Row
from streams.clock import HOUR_MS
from streams.store.database import upsert

_SUMS = ("sent_bytes", "received_bytes", "wait_ticks")
_PEAKS = ("peak_send_bytes_per_s", "peak_receive_bytes_per_s")
_port = itemgetter(*PORT)


def empty_hour(hour_ms: int) -> Row:
    figures = dict.fromkeys((*_SUMS, "error_count"), 0) | dict.fromkeys(_PEAKS)
    return {"hour_ms": hour_ms, **figures, "errors": {}, "exact": True}


def add_reading(row: Row, event: PortRates) -> None:
    rates = event.send_bytes_per_s, event.receive_bytes_per_s
    _add(row, event.counted.items(), rates, exact=not (event.saturated or event.reset))


def _add(
    row: Row, counts: Iterable[tuple[str, int]], rates: Iterable[float | None], *, exact: bool
) -> None:
    for name, count in counts:
        if name in _SUMS:
            row[name] = min(row[name] + count, MAX_COUNT)
        elif count:
            total = min(row["errors"].get(name, 0) + count, MAX_COUNT)
            row["errors"] = dict(sorted((row["errors"] | {name: total}).items()))
            row["error_count"] = min(row["error_count"] + count, MAX_COUNT)
    for peak, rate in zip(_PEAKS, rates, strict=True):
        if rate is not None:
            row[peak] = max(row[peak] or 0.0, rate)
    row["exact"] = row["exact"] and exact


def redate_hours(after_ms: int, now_ms: int, db: sa.Connection) -> None:
    """Make the present hour the open one again, with what was counted in misdated hours."""
    hour_ms = now_ms - now_ms % HOUR_MS
    db.execute(sa.update(PORT_COUNTERS).where(PORT_COUNTERS.c.at_ms > now_ms), {"at_ms": now_ms})
    misdated = sa.select(PORT_COUNTERS).where(PORT_COUNTERS.c.hour_ms > after_ms)
    parts = list(db.execute(misdated).mappings())
    rows = {_port(part): {**part, **empty_hour(hour_ms)} for part in parts}
    of = PORT_HOURS.c
    ports = sa.tuple_(*of[*PORT]).in_(misdated.with_only_columns(*PORT_COUNTERS.c[*PORT]))
    closed = ports & ((of.hour_ms == hour_ms) | (of.hour_ms > after_ms))
    parts += db.execute(sa.select(PORT_HOURS).where(closed)).mappings()
    db.execute(sa.delete(PORT_HOURS).where(closed))
    for part in parts:
        counts = {name: part[name] for name in _SUMS} | part["errors"]
        _add(rows[_port(part)], counts.items(), map(part.get, _PEAKS), exact=part["exact"])
    upsert(db, PORT_COUNTERS, list(rows.values()))

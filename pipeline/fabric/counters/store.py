"""Keep counter events as latest values and hours, and tell which ports count too many errors."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import sqlalchemy as sa

from pipeline.fabric.counters.events import COUNTERS, ERRORS, MAX_COUNT, ErrorName, PortRates
from pipeline.fabric.counters.tables import PORT_COUNTERS, PORT_FAULTS, PORT_HOURS
from pipeline.fabric.settings import ErrorLimits
from pipeline.site.results import Row
from streams.clock import DAY_MS, HOUR_MS
from streams.consumer import Batch
from streams.store.database import upsert
from streams.store.state import KeyedState

STUCK_FOR_MS = DAY_MS
"""A counter that errors drove to its maximum hides further ones, so its fault lasts longer."""
GUIDS_PER_QUERY = 5000

PortKey = tuple[str, str, int]
"""Fabric, node GUID and port number."""


class PortFault(NamedTuple):
    counter: str
    stuck: bool
    until_ms: int

    @property
    def reason(self) -> str:
        errors = self.counter.replace("_", " ")
        return f"{errors}, whose counter is stuck at its maximum" if self.stuck else errors


class CounterStore:
    def __init__(self, limits: ErrorLimits, db: sa.Connection) -> None:
        self._limits: dict[ErrorName, float] = {
            name: limit for name in ERRORS if (limit := getattr(limits, name, None)) is not None
        }
        self._clear_after_ms = round(limits.clear_after * 1000)
        rows = db.execute(sa.select(PORT_FAULTS))
        stored = (((fabric, guid, port), PortFault(*fault)) for fabric, guid, port, *fault in rows)
        self._faults = KeyedState[PortKey, PortFault](PORT_FAULTS, stored)

    @property
    def faults(self) -> dict[PortKey, str]:
        """The ports whose error rate is a fault, in order, each with the kind of error."""
        return {key: fault.reason for key, fault in sorted(self._faults.items())}

    @property
    def due_ms(self) -> int | None:
        """When a fault next clears."""
        return min((fault.until_ms for fault in self._faults.values()), default=None)

    def apply(self, batch: Batch, db: sa.Connection) -> bool:
        """Take the batch's counter events, if any. Return whether `faults` changed."""

        def ahead(event: PortRates) -> str | None:
            return "at_ms is in the future" if event.at_ms > batch.at_ms + HOUR_MS else None

        before = self.faults
        self._record(batch.events(COUNTERS, ahead), db)
        for key in [key for key, fault in self._faults.items() if fault.until_ms <= batch.at_ms]:
            self._faults.remove(key)
        self._faults.save(db, PortFault._asdict)
        return self.faults != before

    def _record(self, events: list[PortRates], db: sa.Connection) -> None:
        guids = defaultdict(set)
        for event in events:
            guids[event.fabric].add(event.guid)
        rows: dict[PortKey, Row] = {
            (fabric, row["guid"], row["port"]): row
            for fabric, wanted in guids.items()
            for row in counter_rows(db, fabric, wanted)
        }
        changed, closed = {}, []
        for event in events:
            key = (event.fabric, event.guid, event.port)
            row = rows.get(key) or _first_row(event)
            if event.at_ms <= row["at_ms"]:
                continue
            if row["hour_ms"] != (hour_ms := event.at_ms - event.at_ms % HOUR_MS):
                if row["hour_ms"] is not None:
                    closed.append({name: row[name] for name in PORT_HOURS.columns.keys()})  # noqa: SIM118
                row |= _empty_hour(hour_ms)
            _add_to_hour(row, event)
            self._judge(key, row, event)
            row["at_ms"], row["latest"] = event.at_ms, event.model_dump_json()
            rows[key] = changed[key] = row
        upsert(db, PORT_HOURS, closed)
        upsert(db, PORT_COUNTERS, list(changed.values()))

    def _judge(self, key: PortKey, row: Row, event: PortRates) -> None:
        """Each counter fills a bucket that holds an hour's limit and drains in an hour.

        So a burst and a steady excess both overflow it, whatever the time between readings.
        """
        fault = self._faults.get(key)
        if fault and fault.stuck and fault.counter not in event.saturated:
            fault = PortFault(fault.counter, False, event.at_ms + self._clear_after_ms)
            self._faults.put(key, fault)
        hours = (event.at_ms - row["at_ms"]) / HOUR_MS
        excess = {}
        for name, limit in self._limits.items():
            if name not in event.counted and name not in row["excess"]:
                continue
            level = max(0.0, row["excess"].get(name, 0) - limit * hours)
            level += event.counted.get(name, 0)
            if level > limit and event.counted.get(name):
                stuck = name in event.saturated
                until_ms = event.at_ms + max(self._clear_after_ms, stuck * STUCK_FOR_MS)
                if not fault or until_ms > fault.until_ms:
                    same = fault and fault.until_ms > event.at_ms and not stuck
                    counter = fault.counter if fault and same else name
                    self._faults.put(key, fault := PortFault(counter, stuck, until_ms))
            if level:
                excess[name] = float(min(level, limit))
        row["excess"] = excess


def counter_rows(db: sa.Connection, fabric: str, guids: Iterable[str]) -> Iterator[Row]:
    wanted = sorted(guids)
    for start in range(0, len(wanted), GUIDS_PER_QUERY):
        some = PORT_COUNTERS.c.guid.in_(wanted[start : start + GUIDS_PER_QUERY])
        found = db.execute(sa.select(PORT_COUNTERS).where(PORT_COUNTERS.c.fabric == fabric, some))
        names = list(found.keys())
        yield from (dict(zip(names, row, strict=True)) for row in found.all())


def _first_row(event: PortRates) -> Row:
    place = {"fabric": event.fabric, "guid": event.guid, "port": event.port}
    return place | {"at_ms": -1, "excess": {}, "hour_ms": None}


def _empty_hour(hour_ms: int) -> Row:
    return {
        "hour_ms": hour_ms,
        "sent_bytes": 0,
        "received_bytes": 0,
        "wait_ticks": 0,
        "error_count": 0,
        "peak_send_bytes_per_s": None,
        "peak_receive_bytes_per_s": None,
        "errors": {},
        "exact": True,
    }


def _add_to_hour(row: Row, event: PortRates) -> None:
    for name, count in event.counted.items():
        if name in row:
            row[name] = min(row[name] + count, MAX_COUNT)
        elif count:
            total = min(row["errors"].get(name, 0) + count, MAX_COUNT)
            row["errors"] = dict(sorted((row["errors"] | {name: total}).items()))
            row["error_count"] = min(row["error_count"] + count, MAX_COUNT)
    for peak, rate in (
        ("peak_send_bytes_per_s", event.send_bytes_per_s),
        ("peak_receive_bytes_per_s", event.receive_bytes_per_s),
    ):
        if rate is not None:
            row[peak] = max(row[peak] or 0.0, rate)
    if event.saturated or event.reset:
        row["exact"] = False

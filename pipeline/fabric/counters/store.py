"""Keep counter events as latest values and hours, and tell which ports count too many errors."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import orjson
import sqlalchemy as sa

from pipeline.fabric.counters.events import COUNTERS, ERRORS, ErrorName, PortRates
from pipeline.fabric.counters.hours import add_reading, empty_hour, redate_hours
from pipeline.fabric.counters.tables import COLLECTOR_CLOCKS, PORT_COUNTERS, PORT_FAULTS, PORT_HOURS
from pipeline.fabric.settings import ErrorLimits
from pipeline.site.results import Row
from pipeline.site.stamps import SenderClocks, horizon_ms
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
        self.clocks = SenderClocks(COLLECTOR_CLOCKS, db)
        self.faults: dict[PortKey, str] = {}
        """The ports whose error rate is a fault, in order, each with the kind of error."""
        self.due_ms: int | None = None
        """When a fault next clears."""

    def apply(self, batch: Batch, db: sa.Connection) -> bool:
        """Take the batch's counter events, if any. Return whether `faults` changed."""

        def ahead(event: PortRates) -> str | None:
            return "at_ms is in the future" if event.at_ms > batch.at_ms + HOUR_MS else None

        trusted = batch.trusted
        if trusted.misdated_after_ms is not None:
            self._redate(trusted.misdated_after_ms, trusted.now_ms, db)
        if batch.rules < 2 or batch.set_back:
            forgotten_ms = trusted.now_ms
        else:  # a fault that cleared during the latest leap holds again if that is undone
            forgotten_ms = min(trusted.leap[0], batch.at_ms)
        self._record(batch.events(COUNTERS, ahead if batch.rules < 2 else None), batch, db)
        for key in [key for key, fault in self._faults.items() if fault.until_ms <= forgotten_ms]:
            self._faults.remove(key)
        self._faults.save(db, PortFault._asdict)
        holding = sorted(one for one in self._faults.items() if one[1].until_ms > batch.at_ms)
        before, self.faults = self.faults, {key: fault.reason for key, fault in holding}
        self.due_ms = min((fault.until_ms for _, fault in holding), default=None)
        return self.faults != before

    def _lasts_ms(self, stuck: bool) -> int:
        return max(self._clear_after_ms, stuck * STUCK_FOR_MS)

    def _redate(self, after_ms: int, now_ms: int, db: sa.Connection) -> None:
        redate_hours(after_ms, now_ms, db)
        for key, fault in list(self._faults.items()):
            if fault.until_ms > (until_ms := now_ms + self._lasts_ms(fault.stuck)):
                self._faults.put(key, fault._replace(until_ms=until_ms))

    def _record(self, events: list[PortRates], batch: Batch, db: sa.Connection) -> None:
        now_ms = batch.trusted.now_ms
        if batch.rules >= 2:
            self.clocks.learn(((event.fabric, event.at_ms) for event in events), now_ms, db)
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
            at_ms = event.at_ms
            if batch.rules >= 2:
                at_ms = min(at_ms + self.clocks.slow_ms(event.fabric), now_ms)
                if not _is_new(row, event.at_ms, at_ms, now_ms):
                    continue
                at_ms = max(at_ms, row["at_ms"])
                if key in self._faults and self._faults[key].until_ms <= at_ms:
                    self._faults.remove(key)
            elif at_ms <= row["at_ms"]:
                continue
            if row["hour_ms"] != (hour_ms := at_ms - at_ms % HOUR_MS):
                if row["hour_ms"] is not None:
                    closed.append({name: row[name] for name in PORT_HOURS.columns.keys()})  # noqa: SIM118
                row |= empty_hour(hour_ms)
            add_reading(row, event)
            self._judge(key, row, event, at_ms)
            row["at_ms"], row["latest"] = at_ms, event.model_dump_json()
            rows[key] = changed[key] = row
        upsert(db, PORT_HOURS, closed)
        upsert(db, PORT_COUNTERS, list(changed.values()))

    def _judge(self, key: PortKey, row: Row, event: PortRates, at_ms: int) -> None:
        """Each counter fills a bucket that holds an hour's limit and drains in an hour.

        So a burst and a steady excess both overflow it, whatever the time between readings.
        """
        fault = self._faults.get(key)
        if fault and fault.stuck and fault.counter not in event.saturated:
            fault = PortFault(fault.counter, False, at_ms + self._clear_after_ms)
            self._faults.put(key, fault)
        hours = (at_ms - row["at_ms"]) / HOUR_MS
        excess = {}
        for name, limit in self._limits.items():
            if name not in event.counted and name not in row["excess"]:
                continue
            level = max(0.0, row["excess"].get(name, 0) - limit * hours)
            level += event.counted.get(name, 0)
            if level > limit and event.counted.get(name):
                stuck = name in event.saturated
                until_ms = at_ms + self._lasts_ms(stuck)
                if not fault or until_ms > fault.until_ms:
                    same = fault and fault.until_ms > at_ms and not stuck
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


def _is_new(row: Row, stamp_ms: int, at_ms: int, now_ms: int) -> bool:
    """By the stamps; unless the latest reading's was ahead, or the clock has become slow."""
    latest_ms = orjson.loads(row["latest"])["at_ms"] if "latest" in row else -1
    if stamp_ms >= latest_ms:
        return stamp_ms > latest_ms
    return latest_ms > horizon_ms(stamp_ms, now_ms) or (stamp_ms <= now_ms and at_ms > row["at_ms"])

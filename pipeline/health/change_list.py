"""The list of the fabrics' changes, and the time at which each counts."""

from typing import Any

import sqlalchemy as sa

from pipeline.fabric.events import FabricRecord, PortChange
from pipeline.health.fabrics import StoredFabric
from pipeline.health.tables import CHANGE_ROWS
from streams.clock import DAY_MS
from streams.consumer import Batch
from streams.runtime.journal import digest
from streams.store.database import upsert


class ChangeList:
    """One batch's part of it."""

    def __init__(self, batch: Batch, db: sa.Connection) -> None:
        self._batch, self._db = batch, db
        self._now_ms = batch.trusted.now_ms
        self._looked_ms: dict[str, int] = {}
        self._rows: dict[str, dict[str, Any]] = {}
        self._redated: dict[str, int] = {}

    def time_of(self, record: FabricRecord, fabric: StoredFabric, slow_ms: int) -> int:
        """Whatever its stamp, it happened after the look before it, and not in the future."""
        if self._batch.rules < 2:
            return record.at_ms
        if fabric.name not in self._looked_ms:
            self._looked_ms[fabric.name] = self._last_look_ms(fabric)
        looked_ms = self._looked_ms[fabric.name]
        if isinstance(record, PortChange):
            return min(max(record.at_ms, looked_ms), self._now_ms)
        at_ms = min(max(record.at_ms + slow_ms, looked_ms), self._now_ms)
        self._looked_ms[fabric.name] = at_ms
        return at_ms

    def _last_look_ms(self, fabric: StoredFabric) -> int:
        if (stamp_ms := fabric.topology.at_ms) is None:
            return 0
        c = CHANGE_ROWS.c
        looks = c.fabric == fabric.name, c.kind.not_in(["port_up", "port_down"])
        known_ms = stamp_ms if stamp_ms <= self._now_ms else 0
        later = sa.select(c.at_ms).where(*looks, c.at_ms.between(known_ms, self._now_ms))
        return self._db.scalar(later.order_by(c.at_ms.desc()).limit(1)) or known_ms

    def add(self, record: FabricRecord, encoded: bytes, place: int, at_ms: int) -> None:
        key = digest([encoded])
        row = {"at_ms": at_ms, "digest": key, "batch": self._batch.version, "place": place}
        if at_ms != record.at_ms:
            if key in self._rows:
                return
            self._redated[key] = record.at_ms
        self._rows[key] = row | {"fabric": record.fabric, "kind": record.kind, "event": encoded}

    def save(self) -> None:
        """A change that is sent again is listed once, though it would now get another time."""
        if self._redated:
            c = CHANGE_ROWS.c
            when = c.at_ms.in_(set(self._redated.values())) | (c.at_ms > self._now_ms - DAY_MS)
            listed = sa.select(c.digest).where(when, c.digest.in_(self._redated))
            for key in set(self._db.scalars(listed)):
                del self._rows[key]
        upsert(self._db, CHANGE_ROWS, list(self._rows.values()))


def redate_changes(after_ms: int, now_ms: int, db: sa.Connection) -> None:
    """A misdated change is put no later than those of its fabric that followed it."""
    c = CHANGE_ROWS.c
    misdated = c.at_ms > after_ms
    first = sa.select(sa.func.min(c.batch)).where(misdated).correlate(None).scalar_subquery()
    query = sa.select(CHANGE_ROWS).where(c.batch >= first).order_by(c.batch.desc(), c.place.desc())
    rows = {}
    next_ms: dict[str, int] = {}
    for row in db.execute(query).mappings():
        at_ms = next_ms.get(row["fabric"], now_ms)
        if row["at_ms"] > after_ms:
            rows[row["digest"]] = {**row, "at_ms": at_ms}
        else:
            next_ms[row["fabric"]] = min(at_ms, row["at_ms"])
    db.execute(sa.delete(CHANGE_ROWS).where(misdated))
    upsert(db, CHANGE_ROWS, list(rows.values()))

"""Alerts: one for each cause, firing while the cause lasts."""

from collections.abc import Iterable
from typing import NamedTuple

import sqlalchemy as sa

from pipeline.site.events import ALERTS, Alert
from streams.clock import LATEST_MS
from streams.consumer import Batch
from streams.store.database import declare
from streams.store.state import KeyedState


class Cause(NamedTuple):
    id: str
    kind: str
    summary: str


def alert_table(name: str, metadata: sa.MetaData) -> sa.Table:
    state = {"version": int, "status": str, "kind": str, "summary": str}
    return declare(name, metadata, {"id": str}, **state, since_ms=int, resolved_ms=int | None)


class AlertTable:
    """A consumer's alerts. Tell it all the causes that hold, and it publishes the differences."""

    def __init__(self, table: sa.Table, db: sa.Connection) -> None:
        rows = db.execute(sa.select(table).where(table.c.status == "firing")).mappings()
        stored = ((row["id"], Alert.model_validate(dict(row))) for row in rows)
        self._firing = KeyedState(table, stored, keep=lambda alert: alert.status == "firing")

    def update(self, causes: Iterable[Cause], batch: Batch, db: sa.Connection) -> None:
        changed = batch.recorded(ALERTS)
        if changed is None:
            changed = self._differences({cause.id: cause for cause in causes}, batch, db)
        for alert in changed:
            self._firing.put(alert.id, alert)
        self._firing.save(db, Alert.model_dump)
        batch.emit(ALERTS, *changed)

    def _differences(
        self, causes: dict[str, Cause], batch: Batch, db: sa.Connection
    ) -> list[Alert]:
        """A misdated alert is published again. If its cause holds, it never ended."""
        changed, now_ms = [], batch.trusted.now_ms
        misdated = self._later_than(batch.trusted.misdated_after_ms, db)
        for id_ in sorted({*causes, *self._firing, *misdated}):
            cause, old = causes.get(id_), misdated.get(id_) or self._firing.get(id_)
            dated = {
                "version": batch.version,
                "since_ms": min(old.since_ms, now_ms) if old else now_ms,
            }
            if old and not cause:
                end = {"status": "resolved", "resolved_ms": now_ms}
                changed.append(old.model_copy(update=dated | end))
            elif cause and (not old or id_ in misdated or (id_, old.kind, old.summary) != cause):
                changed.append(Alert(**cause._asdict(), **dated, status="firing"))
        return changed

    def _later_than(self, after_ms: int | None, db: sa.Connection) -> dict[str, Alert]:
        if after_ms is None:
            return {}
        table = self._firing.table
        later = (table.c.since_ms > after_ms) | (table.c.resolved_ms > after_ms)
        rows = db.execute(sa.select(table).where(later)).mappings()
        return {row["id"]: Alert.model_validate(dict(row)) for row in rows}


def stored_alerts(
    db: sa.Connection, table: sa.Table, status: str, resolved_since_ms: int | None
) -> list[Alert]:
    """Those of a status, or `all`."""
    recent = sa.func.coalesce(table.c.resolved_ms, LATEST_MS) >= (resolved_since_ms or 0)
    query = sa.select(table).where(recent)
    if status != "all":
        query = query.where(table.c.status == status)
    return [Alert.model_validate(dict(row)) for row in db.execute(query).mappings()]


def not_after(alert: Alert, now_ms: int) -> Alert:
    """Until a clock that was set back is believed, stored times may lie in the future."""
    times = {"since_ms": alert.since_ms, "resolved_ms": alert.resolved_ms or 0}
    return alert.model_copy(update={name: now_ms for name, at in times.items() if at > now_ms})

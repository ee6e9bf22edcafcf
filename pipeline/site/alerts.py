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
            changed = self._differences({cause.id: cause for cause in causes}, batch)
        for alert in changed:
            self._firing.put(alert.id, alert)
        self._firing.save(db, Alert.model_dump)
        batch.emit(ALERTS, *changed)

    def _differences(self, causes: dict[str, Cause], batch: Batch) -> list[Alert]:
        changed = []
        for id_ in sorted(causes.keys() | self._firing.keys()):
            cause, old = causes.get(id_), self._firing.get(id_)
            if old and not cause:
                end = {"version": batch.version, "status": "resolved", "resolved_ms": batch.at_ms}
                changed.append(old.model_copy(update=end))
            elif cause and (not old or (old.kind, old.summary) != (cause.kind, cause.summary)):
                since_ms = old.since_ms if old else batch.at_ms
                fields = cause._asdict()
                changed.append(
                    Alert(**fields, version=batch.version, status="firing", since_ms=since_ms)
                )
        return changed


def stored_alerts(
    db: sa.Connection, table: sa.Table, status: str, resolved_since_ms: int | None
) -> list[Alert]:
    """Those of a status, or `all`."""
    recent = sa.func.coalesce(table.c.resolved_ms, LATEST_MS) >= (resolved_since_ms or 0)
    query = sa.select(table).where(recent)
    if status != "all":
        query = query.where(table.c.status == status)
    return [Alert.model_validate(dict(row)) for row in db.execute(query).mappings()]

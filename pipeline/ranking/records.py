"""How a view of the CEs is stored: as JSON records, each under a kind, a cluster and a name.

A deleted record stays for a while with no value, so that a reader who keeps a view in memory can
follow the table by reading only what changed.
"""

from collections.abc import Iterator
from typing import NamedTuple

import sqlalchemy as sa
from pydantic import BaseModel

from streams.consumer import Batch
from streams.store import upsert

DELETIONS_KEPT_MS = 3_600_000
PURGE_EVERY = 1024


class BatchStamp(NamedTuple):
    """The batch that last changed a record."""

    changed_ms: int
    version: int


class ViewRecord(NamedTuple):
    kind: str
    cluster: str
    name: str
    value: str | None


class ViewRecords:
    def __init__(self, table: sa.Table) -> None:
        self._table = table
        self._unsaved: dict[tuple[str, str, str], BaseModel | None] = {}
        self._read: BatchStamp | None = None

    def put(self, kind: str, cluster: str, name: str, value: BaseModel | None) -> None:
        self._unsaved[kind, cluster, name] = value

    def save(self, batch: Batch, db: sa.Connection) -> None:
        stamp = BatchStamp(batch.at_ms, batch.version)._asdict()
        rows = [
            {"kind": kind, "cluster": cluster, "name": name, "value": _text(value), **stamp}
            for (kind, cluster, name), value in self._unsaved.items()
        ]
        self._unsaved.clear()
        upsert(db, self._table, rows)
        if batch.version % PURGE_EVERY == 0:
            old = self._table.c.changed_ms < batch.at_ms - DELETIONS_KEPT_MS
            db.execute(sa.delete(self._table).where(old, self._table.c.value.is_(None)))

    def can_follow(self, now: BatchStamp) -> bool:
        """Whether a table that has come this far still shows every deletion since `read`."""
        if not self._read or now.version < self._read.version:
            return False
        return now.changed_ms - self._read.changed_ms < DELETIONS_KEPT_MS

    def read(self, db: sa.Connection, now: BatchStamp | None = None) -> Iterator[ViewRecord]:
        """All records or, after a call that gave the table's stamp, those changed since."""
        c = self._table.c
        query = sa.select(c.kind, c.cluster, c.name, c.value)
        if since := self._read:
            query = query.where(c.changed_ms >= since.changed_ms, c.version > since.version)
        else:
            query = query.where(c.value.is_not(None))
        self._read = now
        self._unsaved.clear()  # a reader saves nothing
        return map(ViewRecord._make, db.execute(query).all())


def _text(value: BaseModel | None) -> str | None:
    return None if value is None else value.model_dump_json(exclude_defaults=True)

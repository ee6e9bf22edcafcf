"""How a view of the CEs is stored: as JSON records, each under a kind, a cluster and a name.

A deleted record stays for a while with no value, so that a reader who keeps a view in memory can
follow the table by reading only what changed.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

import orjson
import sqlalchemy as sa
from pydantic import BaseModel

from streams.consumer import Batch
from streams.store.database import declare
from streams.store.state import KeyedState

M = TypeVar("M", bound=BaseModel)


def view_table(prefix: str, metadata: sa.MetaData) -> sa.Table:
    """Declare where a consumer keeps its view."""
    key = {"kind": str, "cluster": str, "name": str}
    table = declare(f"{prefix}_view", metadata, key, version=int, changed_ms=int, value=str | None)
    sa.Index(f"ix_{table.name}_changed_ms", table.c.changed_ms)
    return table


METADATA = sa.MetaData()

VIEW = view_table("rank", METADATA)

PUBLISHED = declare("rank_published", METADATA, {"profile": str}, version=int, digest=str)
"""Enough of each profile's last ranking to tell whether the next one differs."""


DELETIONS_KEPT_MS = 3_600_000
PURGE_EVERY = 1024
SET_BACKS = ("clock", "", "set-backs")
"""The key of a record that changes whenever the site's time goes back, and is never deleted."""


class BatchStamp(NamedTuple):
    """The batch that last changed a record."""

    changed_ms: int
    version: int


class ViewRecord(NamedTuple):
    kind: str
    cluster: str
    name: str
    value: str | None

    def parsed(self, model: type[M]) -> M | None:
        """None for a record that was deleted."""
        return model.model_validate_json(self.value) if self.value else None


RecordValue = BaseModel | Callable[[], BaseModel] | None
"""A function is called when the batch is saved, however often it was put."""


class ViewRecords:
    def __init__(self, table: sa.Table) -> None:
        self._table = table
        self._rows = KeyedState[tuple[str, str, str], RecordValue](table, keep=lambda value: False)
        self._read: BatchStamp | None = None

    def put(self, kind: str, cluster: str, name: str, value: RecordValue) -> None:
        self._rows.put((kind, cluster, name), value)

    def save(self, batch: Batch, db: sa.Connection) -> None:
        self._rows.save(db, _columns, changed_ms=batch.at_ms, version=batch.version)
        if batch.version % PURGE_EVERY == 0:
            old = self._table.c.changed_ms < batch.at_ms - DELETIONS_KEPT_MS
            db.execute(sa.delete(self._table).where(old, self._table.c.value.is_(None)))

    def can_follow(self, db: sa.Connection, now: BatchStamp) -> bool:
        """Whether a table that has come this far still shows every change since `read`."""
        if not self._read or now.version < self._read.version:
            return False
        key = dict(zip(("kind", "cluster", "name"), SET_BACKS, strict=True))
        set_back = db.scalar(sa.select(self._table.c.version).filter_by(**key)) or 0
        recent = now.changed_ms - self._read.changed_ms < DELETIONS_KEPT_MS
        return recent and set_back <= self._read.version

    def read(self, db: sa.Connection, now: BatchStamp | None = None) -> Iterator[ViewRecord]:
        """All records or, after a call that gave the table's stamp, those changed since."""
        c = self._table.c
        query = sa.select(c.kind, c.cluster, c.name, c.value)
        if since := self._read:
            query = query.where(c.changed_ms >= since.changed_ms, c.version > since.version)
        else:
            query = query.where(c.value.is_not(None))
        self._read = now
        self._rows.take_changes()  # a reader saves nothing
        return map(ViewRecord._make, db.execute(query).all())


def _columns(value: RecordValue) -> dict[str, str | None]:
    model = value() if callable(value) else value
    return {"value": None if model is None else model.model_dump_json(exclude_defaults=True)}


_JOB_FIELDS = ("job_id", "name", "user", "account", "queue", "started_ms", "cpus", "hosts")


def running_jobs(db: sa.Connection, cluster: str | None = None) -> list[dict[str, Any]]:
    """The jobs that schedulers last listed as running, by cluster and id."""
    query = sa.select(VIEW.c.cluster, VIEW.c.value).where(VIEW.c.value.is_not(None))
    if cluster:
        query = query.where(VIEW.c.cluster == cluster)
    seen = db.execute(query.where(VIEW.c.kind == "heard", VIEW.c.name == "jobs"))
    seen_ms = {row.cluster: orjson.loads(row.value)["at_ms"] for row in seen}
    jobs = (
        (row.cluster, {"cpus": 1} | orjson.loads(row.value)["job"])
        for row in db.execute(query.where(VIEW.c.kind == "job"))
    )
    rows = [
        {
            "cluster": name,
            **{key: job.get(key) for key in _JOB_FIELDS},
            "seen_ms": seen_ms.get(name),
        }
        for name, job in jobs
        if job["state"] == "running"
    ]
    return sorted(rows, key=lambda row: (row["cluster"], row["job_id"]))

"""Read the stored jobs, with the properties that follow from their fields."""

import heapq
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from itertools import islice
from operator import itemgetter
from typing import Any

import orjson
import sqlalchemy as sa

from pipeline.accounting.usage.results import JobExtent
from pipeline.accounting.usage.tables import CLUSTERS, JOB_TABLE
from pipeline.site.results import Row

_job = JOB_TABLE.c


def _seconds(later: sa.Column[int], earlier: sa.Column[int]) -> sa.ColumnElement[float]:
    return sa.case((later >= earlier, sa.cast(later - earlier, sa.Double) / 1000.0))


def _ratio(part: sa.ColumnElement[Any], whole: sa.ColumnElement[Any]) -> sa.ColumnElement[float]:
    """Null for a whole of less than a millisecond."""
    return sa.case((whole >= 0.001, part / whole))


def _milliseconds(seconds: sa.ColumnElement[Any]) -> sa.ColumnElement[int]:
    return sa.cast(sa.func.round(seconds * 1000), sa.BigInteger)


WALL_S = sa.func.coalesce(_job.wall_s, _seconds(_job.ended_ms, _job.started_ms), type_=sa.Double)
STARTED_MS = sa.func.coalesce(_job.started_ms, _job.ended_ms - _milliseconds(WALL_S), _job.ended_ms)
_WAIT_S = _seconds(_job.started_ms, _job.submitted_ms)

_DERIVED: dict[str, sa.ColumnElement[Any]] = {
    "wall_s": WALL_S,
    "wait_s": _WAIT_S,
    "core_s": WALL_S * _job.cpus,
    "gpu_s": WALL_S * _job.gpus,
    "core_wait_s": _WAIT_S * _job.cpus,
    "cpu_efficiency": _ratio(_job.cpu_s, WALL_S * _job.cpus),
    "request_accuracy": _ratio(WALL_S, _job.requested_wall_s),
    "running_share": _ratio(WALL_S, _WAIT_S + WALL_S),
    "expected_end_ms": _job.started_ms + _milliseconds(_job.requested_wall_s),
    "serial": _job.cpus == 1,
    "success": sa.case((_job.state != "unknown", _job.state == "completed")),
}
RECORD = [value.label(name) for name, value in (dict(_job.items()) | _DERIVED).items()]


@dataclass(frozen=True)
class Selection:
    """Which jobs are meant. A job belongs to the half-open range in which it ended."""

    cluster: str | None = None
    user: str | None = None
    account: str | None = None
    since_ms: int | None = None
    until_ms: int | None = None
    job_id: str | None = None

    def names(self) -> dict[str, str]:
        names = {"cluster": self.cluster, "user": self.user, "account": self.account}
        return {key: name for key, name in names.items() if name is not None}

    def conditions(self) -> list[sa.ColumnElement[bool]]:
        found = [_job[key] == name for key, name in self.names().items()]
        if self.job_id is not None:
            found.append(_job.job_id == self.job_id)
        if self.since_ms is not None:
            found.append(_job.ended_ms >= self.since_ms)
        if self.until_ms is not None:
            found.append(_job.ended_ms < self.until_ms)
        return found


def cluster_zones(db: sa.Connection, only: str | None = None) -> dict[str, str]:
    """The clusters that have jobs, in order, each with the time zone of its days."""
    rows = db.execute(sa.select(*CLUSTERS.c["cluster", "timezone"]).order_by(CLUSTERS.c.cluster))
    return {cluster: zone for cluster, zone in rows if only in (None, cluster)}


def stream(db: sa.Connection, query: sa.Select[Any]) -> Iterator[Row]:
    with db.execute(query.execution_options(yield_per=2000)) as rows:
        names = list(map(str, rows.keys()))
        for row in rows:
            yield dict(zip(names, row, strict=True))


def latest_jobs(
    db: sa.Connection, selection: Selection, page: slice = slice(None)
) -> Generator[Row, None, None]:
    """As in `JobRecord`, the latest end first. Each cluster is read along its index."""
    query = sa.select(*RECORD).where(*selection.conditions()).limit(page.stop)
    query = query.order_by(_job.ended_ms.desc(), _job.job_id.desc())
    clusters = cluster_zones(db, selection.cluster)
    each = [stream(db, query.where(_job.cluster == cluster)) for cluster in clusters]
    jobs = heapq.merge(*each, key=itemgetter("ended_ms"), reverse=True)
    for job in islice(jobs, page.start, page.stop):
        job["extra"] = job["extra"] and orjson.loads(job["extra"])
        yield job


def extent(db: sa.Connection, selection: Selection) -> JobExtent:
    query = sa.select(
        sa.func.count().label("jobs"),
        sa.func.min(_job.ended_ms).label("first_ms"),
        sa.func.max(_job.ended_ms).label("last_ms"),
    )
    found = db.execute(query.where(*selection.conditions())).mappings().one()
    return JobExtent.model_validate({"cluster": selection.cluster, **found})


def running(
    db: sa.Connection, cluster: str, since_ms: int, until_ms: int
) -> list[sa.ColumnElement[bool]]:
    """The conditions for a cluster's jobs that ran or ended in a half-open range."""
    longest_ms = db.scalar(sa.select(CLUSTERS.c.longest_ms).filter_by(cluster=cluster)) or 0
    ended = Selection(cluster, since_ms=since_ms, until_ms=until_ms + longest_ms + 1)
    return [*ended.conditions(), until_ms > STARTED_MS]


def jobs_during(db: sa.Connection, cluster: str, since_ms: int, until_ms: int) -> Iterator[Row]:
    """The jobs with known hosts that overlap a half-open range, in the order of their ends."""
    about = _job["cluster", "job_id", "name", "user", "account", "queue", "state"]
    query = sa.select(*about, STARTED_MS.label("started_ms"), _job.ended_ms, _job.hosts)
    query = query.where(*running(db, cluster, since_ms, until_ms), _job.hosts.is_not(None))
    return stream(db, query.order_by(_job.ended_ms, _job.job_id))

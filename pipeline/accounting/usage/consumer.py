"""The `usage` consumer: job records in, stored runs, totals and charges out."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass

import orjson
import polars as pl
import sqlalchemy as sa

from pipeline.accounting.events import (
    JOBS,
    Correction,
    Forget,
    Job,
    JobRequest,
    Rebuild,
    SeenRecords,
)
from pipeline.accounting.plausibility import FIRST_RULES, SUBMITTED_MS, impossible
from pipeline.accounting.usage.corrections import correct, objection
from pipeline.accounting.usage.history import Histories, keys_of
from pipeline.accounting.usage.outputs import UsageOutputs
from pipeline.accounting.usage.queries import Selection
from pipeline.accounting.usage.runs import RunChanges, pages, store_runs
from pipeline.accounting.usage.settings import Rate, UsageConfig
from pipeline.accounting.usage.tables import CLUSTERS, DAILY, HISTORY, JOB_TABLE, RUN
from pipeline.accounting.usage.tally import STARTED_MS, add_to_totals, tally
from streams.clock import DAY_MS
from streams.columns import ROW, decode
from streams.consumer import Batch
from streams.store import bulk
from streams.store.database import upsert

MAX_BATCH_DAYS = 50_000
"""Each day of a run may be a row of the totals and of the outputs. Only new rules can lower it."""


class TooManyDays(Exception):
    """The batch's runs would take too much memory at once. The worker splits one that fails."""


@dataclass
class ClusterRow:
    cluster: str
    timezone: str
    rates: str
    latest_ms: int = -1
    longest_ms: int = 0


class UsageConsumer:
    """It remembers nothing between batches."""

    def __init__(self, config: UsageConfig, db: sa.Connection) -> None:
        self._config = config

    def apply(self, batch: Batch, db: sa.Connection) -> int | None:
        jobs, requests = _own_events(batch)
        whole_days = ((pl.col("ended_ms") - STARTED_MS) // DAY_MS).sum()
        if batch.rules > 1 and jobs.select(whole_days).item() > MAX_BATCH_DAYS:
            raise TooManyDays
        writer = UsageWriter(db, self._config.timezone, self._config.usage.rates, batch.rules)
        if batch.reconfigured:
            writer.reprice(c for c in db.scalars(sa.select(CLUSTERS.c.cluster)) if batch.owns(c))
        for row, request in requests:
            writer.record(jobs.filter(pl.col(ROW) < row))
            jobs = jobs.filter(pl.col(ROW) > row)
            if isinstance(request, Forget):
                writer.forget(request)
            elif isinstance(request, Rebuild):
                writer.rebuild(request)
            elif isinstance(request, SeenRecords):
                _remember(db, request)
            elif reason := objection(db, request):
                batch.reject(JOBS, row, reason)
            else:
                writer.correct(request)
        writer.record(jobs)
        writer.close(batch)
        return None


def _own_events(batch: Batch) -> tuple[pl.DataFrame, list[tuple[int, JobRequest]]]:
    """Decode a batch, reject what is bad, and pass on what belongs to another partition."""
    now_ms = max(batch.trusted.now_ms, batch.stamped_ms or 0)  # a slow clock must reject no job
    refused = impossible(now_ms) if batch.rules > 1 else FIRST_RULES
    decoded = decode(batch.values(JOBS), JOBS, Job, *refused)
    for row, reason in decoded.rejected:
        batch.reject(JOBS, row, reason.removeprefix("job."))
    jobs = decoded.frame.with_columns(SUBMITTED_MS) if batch.rules > 1 else decoded.frame
    requests = [(row, event) for row, event in decoded.others if not isinstance(event, Job)]
    clusters = {*jobs["cluster"].unique(), *(request.cluster for _, request in requests)}
    if not (foreign := {cluster for cluster in clusters if not batch.owns(cluster)}):
        return jobs, requests
    is_foreign = pl.col("cluster").is_in(foreign)
    passed = jobs.filter(is_foreign).select(ROW, "cluster").rows()
    passed += [(row, request.cluster) for row, request in requests if request.cluster in foreign]
    batch.forward(JOBS, *zip(*sorted(passed), strict=True))
    return jobs.filter(~is_foreign), [pair for pair in requests if pair[1].cluster not in foreign]


def _remember(db: sa.Connection, seen: SeenRecords) -> None:
    keys = {(seen.cluster, ended_ms, job_id) for ended_ms, job_id, _ in seen.records}
    stored = bulk.fetch(db, JOB_TABLE, bulk.frame_of(sorted(keys), list(JOB_TABLE.c[RUN])))
    histories = Histories(db, stored)
    by_key = dict(zip(keys_of(stored), histories.of(stored), strict=True))
    for ended_ms, job_id, digest in seen.records:
        if history := by_key.get((seen.cluster, ended_ms, job_id)):
            history.seen.add(digest)
    histories.save()


class UsageWriter:
    """One batch's changes to the tables.

    A cluster keeps the time zone that it began with until it is rebuilt, so its days never mix.
    """

    def __init__(self, db: sa.Connection, timezone: str, rates: list[Rate], rules: int) -> None:
        self._db = db
        self._remember = rules > 1
        self._timezone = timezone
        self._rates = orjson.dumps([rate.model_dump(mode="json") for rate in rates]).decode()
        self._clusters: dict[str, ClusterRow] = {}
        self._outputs = UsageOutputs(rates)

    def record(self, records: pl.DataFrame) -> None:
        if records.is_empty():
            return
        clusters = self._load(records["cluster"].unique())
        latest_ms = pl.col("cluster").replace_strict({c.cluster: c.latest_ms for c in clusters})
        maybe_stored = pl.col("ended_ms") <= latest_ms
        self._count(store_runs(self._db, records, maybe_stored, remember=self._remember), clusters)

    def correct(self, correction: Correction) -> None:
        for changes in correct(self._db, correction):
            self._count(changes, self._load([correction.cluster]))

    def _count(self, changes: RunChanges, clusters: list[ClusterRow]) -> None:
        written = pl.concat([changes.new, changes.corrected])
        extents = written.group_by("cluster").agg(
            pl.max("ended_ms"), longest=(pl.col("ended_ms") - STARTED_MS).max()
        )
        for name, ended_ms, span_ms in extents.rows():
            row = self._clusters[name]
            row.latest_ms = max(row.latest_ms, ended_ms)
            row.longest_ms = max(row.longest_ms, span_ms)
        for zone in sorted({cluster.timezone for cluster in clusters}):
            here = pl.col("cluster").is_in([c.cluster for c in clusters if c.timezone == zone])
            self._add(tally(written.filter(here), zone))
            self._add(tally(changes.replaced.filter(here), zone, -1))
        self._outputs.note_runs(changes.new, changes.corrected)

    def forget(self, request: Forget) -> None:
        (cluster,) = self._load([request.cluster])
        for page in pages(self._db, Selection(**request.model_dump(exclude={"kind"}))):
            self._add(tally(page, cluster.timezone, -1))
            bulk.delete(self._db, JOB_TABLE, page)
            bulk.delete(self._db, HISTORY, page)
        left = sa.select(sa.func.max(JOB_TABLE.c.ended_ms)).filter_by(cluster=request.cluster)
        if (latest_ms := self._db.scalar(left)) is None:
            cluster.latest_ms, cluster.longest_ms = -1, 0
        else:
            cluster.latest_ms = latest_ms

    def rebuild(self, request: Rebuild) -> None:
        (cluster,) = self._load([request.cluster])
        if cluster.timezone != request.timezone:
            for page in pages(self._db, Selection(request.cluster)):
                self._add(tally(page, request.timezone))
                self._add(tally(page, cluster.timezone, -1))
            cluster.timezone = request.timezone

    def reprice(self, names: Iterable[str]) -> None:
        """Publish every charge again, if the rates have changed."""
        group = DAILY.c["cluster", "day", "account", "queue"]
        held = (sa.func.sum(sa.cast(c, sa.Double)) for c in DAILY.c["core_milli", "gpu_milli"])
        query = sa.select(*group, *held).group_by(*group)
        for cluster in self._load(names):
            if cluster.rates != self._rates:
                cluster.rates = self._rates
                rows = self._db.execute(query.filter_by(cluster=cluster.cluster))
                self._outputs.note_charges(map(tuple, rows))

    def close(self, batch: Batch) -> None:
        rows = [row for _, row in sorted(self._clusters.items())]
        upsert(self._db, CLUSTERS, [asdict(row) for row in rows if row.latest_ms >= 0])
        if empty := [row.cluster for row in rows if row.latest_ms < 0]:
            bulk.delete(self._db, CLUSTERS, pl.DataFrame({"cluster": empty}))
        self._outputs.publish(batch, {row.cluster: row.timezone for row in rows})

    def _load(self, names: Iterable[str]) -> list[ClusterRow]:
        names = sorted(names)
        if unseen := [name for name in names if name not in self._clusters]:
            stored = bulk.fetch(self._db, CLUSTERS, pl.DataFrame({"cluster": unseen}))
            self._clusters |= {n: ClusterRow(n, self._timezone, self._rates) for n in unseen}
            self._clusters |= {row[0]: ClusterRow(*row) for row in stored.rows()}
        return [self._clusters[name] for name in names]

    def _add(self, tallies: Iterable[pl.DataFrame]) -> None:
        for changes in tallies:
            self._outputs.note_totals(add_to_totals(self._db, changes))

"""Rankings for people: read from the store, with the figures behind each rank."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from pipeline.ranking.events import PLACEHOLDERS
from pipeline.ranking.jdl.job import JdlJob
from pipeline.ranking.jdl.parser import jobs_of
from pipeline.ranking.match.explain import explain, mistakes
from pipeline.ranking.results import RankedCe
from pipeline.ranking.settings import DEFAULT_PROFILE, RankConfig
from pipeline.ranking.state.ads import RESPONSE_TIME, Ce
from pipeline.ranking.state.records import VIEW, BatchStamp
from pipeline.ranking.state.view import CeView
from pipeline.ranking.waits.snapshot import JobSize
from pipeline.site.results import Row
from pipeline.site.units import format_duration
from streams.clock import SKEW_MS
from streams.errors import BadConfig
from streams.store.progress import Progress
from streams.store.state import ReadModel

_FIGURES = {
    "published_s": "PublishedResponseTime",
    "estimate_s": RESPONSE_TIME,
    "predicted_wait_s": "PredictedWaitSeconds",
    "wait_bound_s": "PredictedWaitBoundSeconds",
    "age_s": "DataAgeSeconds",
    "rtt_us": "LatencyMicroseconds",
    "bandwidth_bytes_per_s": "BandwidthBytesPerSecond",
}


class Ranker(ReadModel):
    """A view of the CEs that agrees with `ce.rankings`, and follows what the consumer stores."""

    def __init__(self, settings: Mapping[str, Any], db: sa.Connection, progress: Progress) -> None:
        self._config = RankConfig.model_validate(settings)
        self._view = CeView(self._config, db, VIEW, BatchStamp(progress.at_ms, progress.batch))

    def follow(self, db: sa.Connection, progress: Progress) -> bool:
        stamp = BatchStamp(progress.at_ms, progress.batch)
        if can := self._view.records.can_follow(db, stamp):
            self._view.follow(db, stamp)
        return can

    def standing(self, profile: str | None, vo: str | None) -> Sequence[JdlJob]:
        profiles = self._config.ranking.standing()
        if not (found := profiles.get(profile or DEFAULT_PROFILE)):
            raise BadConfig(f"no profile is called {profile}; they are {', '.join(profiles)}")
        return jobs_of(found.jdl, vo or found.vo)

    def rank(
        self,
        jobs: Sequence[JdlJob],
        now_ms: int,
        reasons: bool,
        wanted: slice,
        on_mistake: Callable[[str], None] | None,
    ) -> list[RankedCe]:
        """Each job's CEs in turn, best first. `reasons` adds those, and the other CEs."""
        view = self._view
        if now_ms < view.now_ms - SKEW_MS:
            view.rewind(now_ms)
        view.advance(max(now_ms, view.now_ms))
        rows: list[Row] = []
        for job in jobs:
            if wanted.stop is not None and len(rows) >= wanted.stop:
                break
            if on_mistake:
                _report_mistakes(view, job, on_mistake)
            node = {"node": job.name} if job.name else {}
            count = wanted.stop
            ranked = _explained(view, job, count) if reasons else view.matches(job).best(count)
            rows += [node | row for row in ranked]
        return list(map(RankedCe.model_validate, rows[wanted]))


def _report_mistakes(view: CeView, job: JdlJob, report: Callable[[str], None]) -> None:
    arguments = view.match_arguments(job, JobSize.of(job.cpus, job.wall_s))
    for mistake in mistakes(job, arguments["table"], arguments["columns"]) if view.ces else ():
        report(mistake)


def _explained(view: CeView, job: JdlJob, count: int | None) -> list[Row]:
    job_size = JobSize.of(job.cpus, job.wall_s)
    arguments = view.match_arguments(job, job_size)
    figures = view.index(job).figures(job_size, view.now_ms)
    columns = {key: figures[name]().tolist() for key, name in _FIGURES.items()}
    rows = []
    for one in explain(job, **arguments)[:count]:
        ce, ad = view.ces[one.ce], arguments["table"].ad(one.row)
        row: Row = {"ce": one.ce, "rank": one.rank, "reason": one.reason, "clause": one.clause}
        row |= {key: _known(column[one.row], key) for key, column in columns.items()}
        row |= _of_hosts(ce) | {
            "healthy_share": ad["healthyhostshare"],
            "failure_rate": ad["recentfailurerate"],
            "placement_delay_s": ad["placementdelayseconds"],
            "hints": list(one.hints),
        }
        rows.append(row | {"estimate": _estimate_in_words(row)})
    return rows


def _known(value: float, key: str) -> float | None:
    return None if math.isnan(value) else round(value) if key.endswith("_s") else value


def _of_hosts(ce: Ce) -> Row:
    hosts, down, degraded, *_ = ce.host_counts
    counts = {"hosts": hosts, "hosts_down": down, "hosts_degraded": degraded}
    return {"cluster": ce.cluster, "queue": ce.queue} | (counts if hosts else dict.fromkeys(counts))


def _estimate_in_words(row: Row) -> str:
    """How the estimated response time came about."""
    base_s = row["published_s"]
    if base_s is not None and base_s not in PLACEHOLDERS:
        parts = [f"published {format_duration(base_s)}"]
    elif row["predicted_wait_s"] is not None:
        base_s = row["predicted_wait_s"]
        parts = [f"predicted {format_duration(base_s)}"]
    elif base_s is None:
        return "it publishes no response time, and there is nothing to predict one from"
    else:
        parts = ["it publishes a placeholder, and there is nothing to predict from"]
    if faults_s := row["estimate_s"] - base_s - row["placement_delay_s"]:
        counts = [
            f"{row[f'hosts_{how}']:,} {how}" for how in ("down", "degraded") if row[f"hosts_{how}"]
        ]
        parts.append(
            f"{format_duration(faults_s)} for {' and '.join(counts)} of {row['hosts']:,} hosts"
        )
    if row["placement_delay_s"]:
        parts.append(f"{format_duration(row['placement_delay_s'])} for our recent placements")
    return " + ".join(parts)

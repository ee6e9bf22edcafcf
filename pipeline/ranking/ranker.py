"""Rankings for people: read from the store, with the figures behind each rank."""

import math
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from pipeline.ranking.events import PLACEHOLDERS
from pipeline.ranking.jdl.job import JdlJob
from pipeline.ranking.match.explain import explain, mistakes
from pipeline.ranking.settings import RankConfig, RankingSettings
from pipeline.ranking.state.ads import RESPONSE_TIME, Ce
from pipeline.ranking.state.records import VIEW, BatchStamp
from pipeline.ranking.state.view import CeView
from pipeline.ranking.waits.snapshot import JobSize
from pipeline.site.rows import Row
from pipeline.site.units import format_duration
from streams.store.progress import PROGRESS, Progress

_FIGURES = {
    "published_s": "PublishedResponseTime",
    "estimate_s": RESPONSE_TIME,
    "predicted_wait_s": "PredictedWaitSeconds",
    "wait_bound_s": "PredictedWaitBoundSeconds",
    "age_s": "DataAgeSeconds",
    "rtt_us": "LatencyMicroseconds",
    "bandwidth_bytes_per_s": "BandwidthBytesPerSecond",
}


class Ranker:
    """Keeps a view between queries, and reads only what the consumer has stored since.

    It uses the settings that the consumer ran with, so that it agrees with `ce.rankings`.
    """

    def __init__(self, before_first_batch: Mapping[str, Any]) -> None:
        self._first_settings = before_first_batch
        self._kept: tuple[Mapping[str, Any], RankConfig, CeView] | None = None
        self._lock = threading.Lock()

    def rank(
        self,
        db: sa.Connection,
        jobs_in: Callable[[RankingSettings], Sequence[JdlJob]],
        now_ms: int,
        reasons: bool,
        wanted: slice,
        on_mistake: Callable[[str], None] | None,
    ) -> list[Row]:
        """Each job's CEs in turn, best first. `reasons` adds those, and the other CEs."""
        with self._lock:
            config, view = self._current(db)
            view.advance(max(now_ms, view.now_ms))
            rows: list[Row] = []
            for job in jobs_in(config.ranking):
                if wanted.stop is not None and len(rows) >= wanted.stop:
                    break
                if on_mistake:
                    _report_mistakes(view, job, on_mistake)
                node = {"node": job.name} if job.name else {}
                found = (_explained if reasons else _plain)(view, job, wanted.stop)
                rows += [node | row for row in found]
            return rows[wanted]

    def _current(self, db: sa.Connection) -> tuple[RankConfig, CeView]:
        row = db.execute(sa.select(PROGRESS).where(PROGRESS.c.consumer == "rank")).first()
        progress = Progress.model_validate_json(row.progress if row else "{}")
        settings = row.settings if row else self._first_settings
        stamp = BatchStamp(progress.at_ms, progress.batch)
        kept, self._kept = self._kept, None  # a view that was half updated is not kept
        if kept and kept[0] == settings and kept[2].records.can_follow(stamp):
            _, config, view = kept
            view.follow(db, stamp)
        else:
            config = RankConfig.model_validate(settings)
            view = CeView(config, db, VIEW, stamp)
        self._kept = settings, config, view
        return config, view


def _report_mistakes(view: CeView, job: JdlJob, report: Callable[[str], None]) -> None:
    setting = view.setting(job, JobSize.of(job.cpus, job.wall_s))
    for mistake in mistakes(job, setting["table"], setting["columns"]) if view.ces else ():
        report(mistake)


def _plain(view: CeView, job: JdlJob, count: int | None) -> list[Row]:
    return [{"ce": one.ce, "rank": one.rank} for one in view.matches(job)[:count]]


def _explained(view: CeView, job: JdlJob, count: int | None) -> list[Row]:
    job_size = JobSize.of(job.cpus, job.wall_s)
    setting = view.setting(job, job_size)
    figures = view.index(job).figures(job_size, view.now_ms)
    columns = {key: figures[name]().tolist() for key, name in _FIGURES.items()}
    rows = []
    for one in explain(job, **setting)[:count]:
        ce, ad = view.ces[one.ce], setting["table"].ad(one.row)
        row: Row = {"ce": one.ce, "rank": one.rank, "reason": one.reason, "clause": one.clause}
        row |= {key: _known(column[one.row], key) for key, column in columns.items()}
        row |= _of_hosts(ce) | {
            "healthy_share": ad["healthyhostshare"],
            "failure_rate": ad["recentfailurerate"],
            "placement_delay_s": ad["placementdelayseconds"],
            "hints": list(one.hints),
        }
        rows.append(row | {"estimate": _story(row)})
    return rows


def _known(value: float, key: str) -> float | None:
    return None if math.isnan(value) else round(value) if key.endswith("_s") else value


def _of_hosts(ce: Ce) -> Row:
    hosts, down, degraded, *_ = ce.pool.tally if ce.pool else (0, 0, 0)
    counts = {"hosts": hosts, "hosts_down": down, "hosts_degraded": degraded}
    return {"cluster": ce.cluster, "queue": ce.queue} | (counts if hosts else dict.fromkeys(counts))


def _story(row: Row) -> str:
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

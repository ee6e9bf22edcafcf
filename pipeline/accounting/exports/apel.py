"""A month's APEL messages.

APEL's loader rejects a whole message for one value that its database cannot hold, and lets a
record replace an earlier one with the same key, whatever the case of its letters.
"""

import heapq
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from datetime import date
from itertools import groupby, islice
from operator import itemgetter
from typing import Any, BinaryIO

import orjson
import sqlalchemy as sa

from pipeline.accounting.exports.apel_values import MAX_INT, is_null, service_level, text
from pipeline.accounting.usage.queries import STARTED_MS, WALL_S, Selection, cluster_zones, stream
from pipeline.accounting.usage.results import ApelMessages
from pipeline.accounting.usage.settings import Apel, ApelCluster
from pipeline.accounting.usage.tables import JOB_TABLE
from pipeline.site.results import Row
from streams.clock import midnight_ms, next_month
from streams.errors import BadConfig

HEADERS = {
    "job": "APEL-individual-job-message: v0.3",
    "summary": "APEL-summary-job-message: v0.2",
    "sync": "APEL-sync-message: v0.1",
}
MESSAGE_RECORDS = 1000
MAX_QUEUE_CHARS = 100

_SUMMARY_KEYS = (
    *("Site", "SubmitHost", "VO", "VOGroup", "VORole", "InfrastructureType"),
    *("ServiceLevelType", "ServiceLevel", "NodeCount", "Processors"),
)
_NO_CPU = "The CPU time of {:,} jobs is unknown; APEL needs a number, and is given 0."
_CAPPED = (
    f"The CPU time of {{:,}} jobs is over the {MAX_INT:,} seconds that APEL takes for a job. Job "
    "messages give it that much; summaries give all of it."
)
_RENAMED = (
    "APEL would take {:,} jobs for others with the same id and end. Job messages add @CLUSTER to "
    "their ids."
)


def export_apel(
    db: sa.Connection, apel: Apel, month: date, kinds: Collection[str], folder: str, out: BinaryIO
) -> tuple[list[ApelMessages], list[str]]:
    """Write the kinds of message asked for, each as a JSON string on a line.

    Returns what was written, and notes on the jobs that were changed or left out.
    """
    counts = {name: _count(db, name, month) for name in cluster_zones(db)}
    listed = apel.clusters or dict.fromkeys(counts, ApelCluster())
    clusters = {name: its for name, its in sorted(listed.items()) if counts.get(name)}
    _check(apel, clusters, needs_score="job" in kinds or "summary" in kinds)
    summaries: dict[tuple[Any, ...], Row] = {}
    syncs: dict[str, Row] = {}
    period = {"Month": month.month, "Year": month.year}
    changed: Counter[str] = Counter()

    def jobs() -> Iterator[Row]:
        each = (_job_records(db, apel, name, its, month) for name, its in clusters.items())
        merged = heapq.merge(*each, key=itemgetter("EndTime"))
        for record in _with_distinct_ids(merged, changed) if "job" in kinds else merged:
            if record["CpuDuration"] is None:
                record["CpuDuration"] = 0
                changed[_NO_CPU] += 1
            _summarise(summaries, record)
            sync = {key: record[key] for key in ("Site", "SubmitHost")} | {"NumberOfJobs": 0}
            syncs.setdefault(record["SubmitHost"].lower(), sync)["NumberOfJobs"] += 1
            if record["CpuDuration"] > MAX_INT and "job" in kinds:
                record["CpuDuration"] = MAX_INT
                changed[_CAPPED] += 1
            yield record

    def write(kind: str, records: Iterable[Row]) -> Row:
        records, count, messages = iter(records), 0, 0
        while some := list(islice(records, MESSAGE_RECORDS)):
            count, messages = count + len(some), messages + 1
            if kind in kinds:
                message = "".join([HEADERS[kind], "\n", *map(_lines, some)])
                out.write(orjson.dumps(message, option=orjson.OPT_APPEND_NEWLINE))
        return {"kind": kind, "month": f"{month:%Y-%m}", "records": count, "messages": messages}

    written = [
        write("job", jobs()),
        write("summary", (summary | period for summary in summaries.values())),
        write("sync", (sync | period for sync in syncs.values())),
    ]
    shared = {"jobs": written[0]["records"], "jobs_without_cpu": changed[_NO_CPU], "folder": folder}
    notes = [note.format(count) for note, count in changed.items()] + [
        f"The {count:,} jobs of {name} are left out, since usage.apel.clusters does not list it."
        for name, count in counts.items()
        if count and name not in clusters
    ]
    asked = (row for row in written if row["kind"] in kinds and row["records"])
    return [ApelMessages(**row, **shared) for row in asked], notes


def _check(apel: Apel, clusters: dict[str, ApelCluster], *, needs_score: bool) -> None:
    """Here and not in the settings, which a site that never exports must be able to keep."""
    if is_null(apel.site):
        raise BadConfig(f"usage.apel.site: APEL reads {apel.site!r} as no name")
    unscored = [name for name, its in clusters.items() if service_level(its.score) is None]
    if needs_score and unscored:
        keys = ", ".join(f"usage.apel.clusters.{name}.score" for name in unscored)
        raise BadConfig(
            f"{keys}: APEL needs the benchmark's score for one core, from 0.001 to 9,999,999"
        )


def _of_month(cluster: str, month: date) -> list[sa.ColumnElement[bool]]:
    """A job belongs to the UTC month in which it ended."""
    since_ms, until_ms = midnight_ms(month, "UTC"), midnight_ms(next_month(month), "UTC")
    ended = Selection(cluster, since_ms=since_ms, until_ms=until_ms).conditions()
    return [*ended, JOB_TABLE.c.subjob.is_not(True)]


def _count(db: sa.Connection, cluster: str, month: date) -> int:
    query = sa.select(sa.func.count()).select_from(JOB_TABLE).where(*_of_month(cluster, month))
    return db.execute(query).scalar_one()


def _job_records(
    db: sa.Connection, apel: Apel, cluster: str, its: ApelCluster, month: date
) -> Iterator[Row]:
    job = JOB_TABLE.c
    query = sa.select(
        *job["job_id", "user", "account", "group", "queue", "cpu_s", "cpus", "nodes", "ended_ms"],
        WALL_S.label("wall_s"),
        STARTED_MS.label("started_ms"),
    )
    query = query.where(*_of_month(cluster, month)).order_by(job.ended_ms, job.job_id)
    vos = {name: _vo_fields(text(vo)) for name, vo in apel.vos.items()}
    shared = {
        "Site": text(apel.site),
        "SubmitHost": text(its.submit_host or cluster),
        "MachineName": text(cluster),
        "ServiceLevelType": its.benchmark,
        "ServiceLevel": service_level(its.score),
    }
    for run in stream(db, query):
        vo = vos.get(run["account"]) or vos.get(run["group"]) or {}
        yield {
            **shared,
            "Queue": run["queue"] and text(run["queue"], MAX_QUEUE_CHARS),
            "LocalJobId": text(run["job_id"]),
            "LocalUserId": run["user"] and text(run["user"]),
            **vo,
            "InfrastructureType": "grid" if vo else "local",
            "WallDuration": round(run["wall_s"] or 0),
            "CpuDuration": None if run["cpu_s"] is None else round(run["cpu_s"]),
            "Processors": run["cpus"] or 0,
            "NodeCount": run["nodes"] or 0,
            "StartTime": run["started_ms"] // 1000,
            "EndTime": run["ended_ms"] // 1000,
        }


def _with_distinct_ids(jobs: Iterable[Row], changed: Counter[str]) -> Iterator[Row]:
    """APEL knows a job by its site, id and end in seconds, and not by its cluster."""
    for _, together in groupby(jobs, itemgetter("EndTime")):
        taken: set[str] = set()
        for job in together:
            name = job["LocalJobId"]
            while name.lower() in taken or is_null(name):
                name = text(f"{name}@{job['MachineName']}")
            if name != job["LocalJobId"]:
                changed[_RENAMED] += 1
            taken.add(name.lower())
            yield job | {"LocalJobId": name}


def _vo_fields(vo: str) -> Row:
    """From a VO's name, or an FQAN such as `/atlas/de/Role=production`."""
    if not vo.startswith("/"):
        return {"VO": vo}
    parts = vo[1:].split("/")
    return {
        "FQAN": vo,
        "VO": parts[0],
        "VOGroup": "".join(f"/{part}" for part in parts if "=" not in part),
        "VORole": next((part for part in parts if part.lower().startswith("role=")), None),
    }


def _summarise(summaries: dict[tuple[Any, ...], Row], job: Row) -> None:
    key = tuple(str(job.get(name)).lower() for name in _SUMMARY_KEYS)
    if (summary := summaries.get(key)) is None:
        summary = summaries[key] = {name: job.get(name) for name in _SUMMARY_KEYS}
        summary |= dict.fromkeys(("EarliestEndTime", "LatestEndTime"), job["EndTime"])
        summary |= dict.fromkeys(("WallDuration", "CpuDuration", "NumberOfJobs"), 0)
    summary["EarliestEndTime"] = min(summary["EarliestEndTime"], job["EndTime"])
    summary["LatestEndTime"] = max(summary["LatestEndTime"], job["EndTime"])
    summary["WallDuration"] += job["WallDuration"]
    summary["CpuDuration"] += job["CpuDuration"]
    summary["NumberOfJobs"] += 1


def _lines(record: Row) -> str:
    lines = (f"{key}: {value}\n" for key, value in record.items() if value is not None)
    return "".join([*lines, "%%\n"])

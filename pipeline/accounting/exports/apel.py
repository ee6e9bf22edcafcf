"""A month's APEL messages."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from datetime import date
from itertools import islice
from typing import Any, BinaryIO

import orjson
import sqlalchemy as sa

from pipeline.accounting.usage.queries import STARTED_MS, WALL_S, Selection, cluster_zones, stream
from pipeline.accounting.usage.results import ApelMessages
from pipeline.accounting.usage.settings import Apel, ApelCluster
from pipeline.accounting.usage.tables import JOB_TABLE
from pipeline.site.results import Row
from streams.clock import midnight_ms, next_month

HEADERS = {
    "job": "APEL-individual-job-message: v0.3",
    "summary": "APEL-summary-job-message: v0.2",
    "sync": "APEL-sync-message: v0.1",
}
MESSAGE_RECORDS = 1000

_SUMMARY_KEYS = (
    *("Site", "SubmitHost", "VO", "VOGroup", "VORole", "InfrastructureType"),
    *("ServiceLevelType", "ServiceLevel", "NodeCount", "Processors"),
)
# A value must end neither its line nor its record.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f\x85\u2028\u2029]|(?<=%)%")


def export_apel(
    db: sa.Connection, apel: Apel, month: date, kinds: Collection[str], folder: str, out: BinaryIO
) -> list[ApelMessages]:
    """Write the kinds of message asked for, each as a JSON string on a line."""
    summaries: dict[tuple[Any, ...], Row] = {}
    hosts: Counter[str] = Counter()
    period = {"Month": month.month, "Year": month.year}
    without_cpu = 0

    def jobs() -> Iterator[Row]:
        nonlocal without_cpu
        for record in _job_records(db, apel, month):
            if record["CpuDuration"] is None:  # APEL insists on a number
                record["CpuDuration"] = 0
                without_cpu += 1
            _summarise(summaries, record)
            hosts[record["SubmitHost"]] += 1
            yield record

    def write(kind: str, records: Iterable[Row]) -> Row:
        records, count, messages = iter(records), 0, 0
        while some := list(islice(records, MESSAGE_RECORDS)):
            count, messages = count + len(some), messages + 1
            if kind in kinds:
                message = "".join([HEADERS[kind], "\n", *map(_text, some)])
                out.write(orjson.dumps(message, option=orjson.OPT_APPEND_NEWLINE))
        return {"kind": kind, "month": f"{month:%Y-%m}", "records": count, "messages": messages}

    written = [
        write("job", jobs()),
        write("summary", (summary | period for summary in summaries.values())),
        write(
            "sync",
            (
                {"Site": apel.site, "SubmitHost": host, "NumberOfJobs": count} | period
                for host, count in hosts.items()
            ),
        ),
    ]
    shared: Row = {"jobs": hosts.total(), "jobs_without_cpu": without_cpu, "folder": folder}
    return [
        ApelMessages(**row, **shared) for row in written if row["kind"] in kinds and row["records"]
    ]


def _job_records(db: sa.Connection, apel: Apel, month: date) -> Iterator[Row]:
    """A job belongs to the UTC month in which it ended."""
    job = JOB_TABLE.c
    since_ms, until_ms = midnight_ms(month, "UTC"), midnight_ms(next_month(month), "UTC")
    query = sa.select(
        *job["job_id", "user", "account", "group", "queue", "cpu_s", "cpus", "nodes", "ended_ms"],
        WALL_S.label("wall_s"),
        STARTED_MS.label("started_ms"),
    )
    query = query.where(job.subjob.is_not(True)).order_by(job.ended_ms, job.job_id)
    vos = {name: _vo_fields(vo) for name, vo in apel.vos.items()}
    for cluster in sorted(apel.clusters) or cluster_zones(db):
        its = apel.clusters.get(cluster, ApelCluster())
        shared = {
            "Site": apel.site,
            "SubmitHost": its.submit_host or cluster,
            "MachineName": cluster,
            "ServiceLevelType": its.benchmark if its.score else None,
            "ServiceLevel": its.score,
        }
        ended = Selection(cluster, since_ms=since_ms, until_ms=until_ms).conditions()
        for run in stream(db, query.where(*ended)):
            vo = vos.get(run["account"]) or vos.get(run["group"]) or {}
            yield {
                **shared,
                "Queue": run["queue"],
                "LocalJobId": run["job_id"],
                "LocalUserId": run["user"],
                **vo,
                "InfrastructureType": "grid" if vo else "local",
                "WallDuration": round(run["wall_s"] or 0),
                "CpuDuration": None if run["cpu_s"] is None else round(run["cpu_s"]),
                "Processors": run["cpus"],
                "NodeCount": run["nodes"],
                "StartTime": run["started_ms"] // 1000,
                "EndTime": run["ended_ms"] // 1000,
            }


def _vo_fields(vo: str) -> Row:
    """From a VO's name, or an FQAN such as `/atlas/de/Role=production`."""
    if not vo.startswith("/"):
        return {"VO": vo}
    parts = vo[1:].split("/")
    return {
        "FQAN": vo,
        "VO": parts[0],
        "VOGroup": "".join(f"/{part}" for part in parts if "=" not in part),
        "VORole": next((part for part in parts if part.startswith("Role=")), None),
    }


def _summarise(summaries: dict[tuple[Any, ...], Row], job: Row) -> None:
    key = tuple(map(job.get, _SUMMARY_KEYS))
    if (summary := summaries.get(key)) is None:
        summary = summaries[key] = dict(zip(_SUMMARY_KEYS, key, strict=True))
        summary |= dict.fromkeys(("EarliestEndTime", "LatestEndTime"), job["EndTime"])
        summary |= dict.fromkeys(("WallDuration", "CpuDuration", "NumberOfJobs"), 0)
    summary["EarliestEndTime"] = min(summary["EarliestEndTime"], job["EndTime"])
    summary["LatestEndTime"] = max(summary["LatestEndTime"], job["EndTime"])
    summary["WallDuration"] += job["WallDuration"]
    summary["CpuDuration"] += job["CpuDuration"]
    summary["NumberOfJobs"] += 1


def _text(record: Row) -> str:
    lines = (
        f"{key}: {_UNSAFE.sub('_', value) if isinstance(value, str) else value}\n"
        for key, value in record.items()
        if value is not None
    )
    return "".join([*lines, "%%\n"])

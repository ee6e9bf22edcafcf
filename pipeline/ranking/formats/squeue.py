"""Slurm's `squeue --json`, in the layouts of 21.08 and later."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from pydantic import TypeAdapter

from pipeline.ingest.uploads import Upload
from pipeline.ranking.events import JobListing, QueuedJob
from pipeline.ranking.formats.reports import remark, start_of
from pipeline.ranking.formats.slurm_json import is_json, list_in, read_list
from pipeline.site import slurm
from pipeline.site.hostlists import expand_hosts
from pipeline.site.slurm import MIB, job_id, json_at, json_number, json_words
from pipeline.site.units import MAX_DURATION_S
from streams.errors import BadInput
from streams.topic import Name

_TABLE = re.compile(r"(?m)^[ \t]*JOBID[ \t]+PARTITION\s.*NODELIST\(REASON\)")
_OWN_KEYS = re.compile(
    r'"(job_state|job_resources|accrue_time|batch_flag|last_backfill)"\s*:|:\s*"openapi\\?/v0'
)
"""None is in `sacct --json`, which has a list of jobs too."""
_RUNNING = {"RUNNING", "CONFIGURING", "SUSPENDED", "STOPPED", "SIGNALING", "RESIZING"}
_FOR_ROOM = (
    "none",
    "priority",
    "resources",
    "reqnodenotavail",
    "nodedown",
    "nodes ",
    "partitiondown",
)


def recognise(head: str) -> bool:
    if is_json(head):
        return list_in(head) == "jobs" and bool(_OWN_KEYS.search(head))
    return bool(_TABLE.search(head))


def reports(upload: Upload) -> Iterator[JobListing]:
    if not is_json(start := start_of(upload)) and _TABLE.search(start):
        raise BadInput("squeue's table gives neither cores nor times; save `squeue --json`")
    jobs: defaultdict[str, list[QueuedJob]] = defaultdict(list)
    check_name = TypeAdapter(Name).validate_python
    latest_s = 0.0

    def take(item: dict[str, Any], cluster: str | None) -> None:
        nonlocal latest_s
        listed = jobs[check_name(upload.cluster_for(remark(item.get("cluster")) or cluster))]
        if job := _job(item):
            listed.append(job)
        else:
            upload.passed_over["jobs that have ended"] += 1
        past = ["submit_time", "last_sched_evaluation"]
        past += ["start_time"] if job and job.started_ms else []
        latest_s = max(latest_s, *(json_number(item.get(key)) or 0 for key in past))

    own = read_list(upload, "jobs", take)
    # The list has no time of its own, but was made after all that it tells of.
    at_ms = round(min(latest_s * 1000, upload.now_ms)) or None
    for cluster, listed in (jobs or {upload.cluster_for(own): []}).items():
        yield JobListing(cluster=cluster, at_ms=at_ms, jobs=[]).model_copy(update={"jobs": listed})


def _job(item: dict[str, Any]) -> QueuedJob | None:
    def number(key: str) -> float | None:
        return json_number(item.get(key))

    def text(key: str) -> str | None:
        return remark(item.get(key))

    def time_ms(key: str) -> int | None:
        return round((number(key) or 0) * 1000) or None

    if not (words := json_words(item.get("job_state"))):
        raise ValueError("the job has no job_state")
    running = words[0] in _RUNNING
    if not running and words[0] != "PENDING":
        return None
    task, tasks = number("array_task_id"), text("array_task_string")
    het = number("het_job_id"), number("het_job_offset")
    id_ = job_id(number("job_id"), number("array_job_id"), tasks[:200] if tasks else task, het)
    tres = slurm.parse_tres(text("tres_req_str") or "") if not running else {}
    tres |= slurm.parse_tres(text("tres_alloc_str") or "")
    cpus = int(tres.get("cpu") or number("cpus") or 1)
    ram_mib = (number("memory_per_node") or 0) * (number("node_count") or 1)
    ram_mib = ram_mib or (number("memory_per_cpu") or 0) * cpus
    for_room = (text("state_reason") or "none").lower().startswith(_FOR_ROOM)
    hosts = item.get("nodes") or None if running else None
    return QueuedJob.model_validate(
        {
            "job_id": id_,
            "state": "running" if running else "waiting" if for_room else "held",
            "name": text("name"),
            "user": text("user_name"),
            "account": text("account"),
            "queue": text("partition"),
            "submitted_ms": time_ms("eligible_time") or time_ms("submit_time"),
            "started_ms": time_ms("start_time") if running else None,
            "requested_wall_s": min((number("time_limit") or 0) * 60, MAX_DURATION_S) or None,
            "tasks": sum(map(len, slurm.array_tasks(tasks or "") or ())) or 1,
            "cpus": cpus,
            "ram_bytes": tres.get("mem") or round(ram_mib * MIB) or None,
            "gpus": slurm.tres_gpus(tres) or None,
            "hosts": hosts,
            "host_cpus": _uneven(item.get("job_resources"), hosts, cpus),
            "allocation_id": slurm.allocation_in(text("comment")),
        }
    )


def _uneven(resources: Any, hosts: Any, cpus: int) -> dict[str, float]:
    """Its cores on each host, unless all have the same. Both lists are in Slurm's order."""
    nodes = json_at(resources, "nodes", "allocation") or json_at(resources, "allocated_nodes")
    nodes = list(nodes.values()) if isinstance(nodes, dict) else nodes
    if not isinstance(nodes, list) or not isinstance(hosts, str):
        return {}
    weights = list(map(_cores, nodes))
    if len(set(weights)) < 2 or len(names := expand_hosts(hosts)) != len(nodes):
        return {}
    total = sum(weights)
    return {
        remark(json_at(node, "name") or json_at(node, "nodename")) or name: cpus * weight / total
        for node, name, weight in zip(nodes, names, weights, strict=True)
    }


def _cores(node: Any) -> float:
    if count := json_number(json_at(node, "cpus", "count")) or json_number(json_at(node, "cpus")):
        return count
    sockets = json_at(node, "sockets")
    cores = [json_at(one, "cores") for one in sockets.values()] if isinstance(sockets, dict) else []
    return sum(len(one) for one in cores if isinstance(one, dict))

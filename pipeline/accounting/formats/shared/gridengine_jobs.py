"""A Grid Engine job, from fields with the names of sge_accounting(5)."""

import re
from collections.abc import Mapping
from functools import lru_cache

from pipeline.accounting.formats.shared.lines import extra
from pipeline.accounting.formats.shared.values import clock_s, positive, size_bytes
from pipeline.ingest.uploads import RawRecord

_RESCHEDULED = ("24", "25")
_REQUEST = re.compile(r"(?i)(?<![^ ,])(h_rt|(?:n|num_)?gpus?|gpu_cards?)=([\d:.]+)")


def job_record(fields: Mapping[str, str]) -> RawRecord:
    def named(key: str, *unset: str) -> str | None:
        value = fields.get(key)
        return None if value in ("", *unset) else value

    if fields.get("end_time") == "0":
        return {"skip": "attempts that failed to start"}
    failed, status, wall = fields.get("failed", "0"), named("exit_status"), named("ru_wallclock")
    limit, gpus = _requests(fields.get("category", ""))
    job_id, task = named("job_number"), named("task_number", "0", "undefined")
    if job_id and task:
        job_id += f".{task}"
    # A parallel job's tasks may have rows too, whose slots its own row has counted already.
    if (pe_task := named("pe_taskid", "NONE")) and job_id:
        job_id += f"/{pe_task}"
    if gpus and gpus % 1:  # a share of a GPU for each slot
        gpus = round(gpus * (positive(fields.get("slots")) or 1)) or 1
    peak = positive(fields.get("maxvmem")) or size_bytes(fields.get("maxvmem"))
    return {
        "job_id": job_id,
        "subjob": bool(pe_task) or None,
        "name": fields.get("job_name"),
        "user": fields.get("owner"),
        "group": fields.get("group"),
        "account": named("project", "NONE") or fields.get("account"),
        "queue": fields.get("qname"),
        "state": status and _state(failed, status, wall, limit),
        "exit_code": status,
        "submitted": fields.get("submission_time"),
        "started": fields.get("start_time"),
        "ended": fields.get("end_time"),
        "wall_s": wall,
        "cpu_s": named("cpu") or process_cpu_s(fields),
        "requested_wall_s": limit,
        "cpus": fields.get("slots"),
        "gpus": gpus,
        "ram_bytes": peak and round(peak),
        "hosts": named("hostname", "UNKNOWN"),
        "extra": extra(failed=None if failed == "0" else failed),
    }


def process_cpu_s(fields: Mapping[str, str]) -> float | None:
    """The CPU time that getrusage(2) gave at the job's end."""
    return sum(positive(fields.get(key)) or 0 for key in ("ru_utime", "ru_stime")) or None


def _state(failed: str, status: str, wall: str | None, limit: float | None) -> str:
    if failed == status == "0":
        return "completed"
    if limit and (positive(wall) or 0) >= limit:
        return "timeout"
    return "requeued" if failed in _RESCHEDULED else "failed"


@lru_cache(maxsize=4096)
def _requests(category: str) -> tuple[float | None, float | None]:
    """The run-time limit and the GPUs in `-l h_rt=3600,gpu=1`."""
    asked = dict(_REQUEST.findall(category))
    limit = clock_s(asked.pop("h_rt", None))
    return limit, next((positive(count) or 0 for count in asked.values()), None)

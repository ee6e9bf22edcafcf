"""Slurm's `sacct --json`, in the layouts of 21.08 and later."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

import polars as pl

from pipeline.accounting.formats.shared.lines import extra, record_frames
from pipeline.accounting.formats.shared.normaliser import job_format
from pipeline.accounting.formats.shared.slurm_jobs import STATES, slurm_frames
from pipeline.ingest.json_items import item_records
from pipeline.ingest.uploads import RawRecord, Upload, text_pieces
from pipeline.site.slurm import MIB, job_id, json_at, json_number, json_tres, json_words

_JOBS = r'"jobs"\s*:\s*\['


def recognise(head: str) -> bool:
    """squeue's JSON has a list of jobs too, but none of them has `allocation_nodes`."""
    if not (head.lstrip().startswith("{") and re.search(_JOBS, head)):
        return False
    return bool(re.search(r'"(allocation_nodes|kill_request_user|sacct)"|/sacct"|/dbv0', head))


def frames(upload: Upload) -> Iterator[pl.DataFrame]:
    for frame in record_frames(item_records(text_pieces(upload), _JOBS, _record)):
        yield from slurm_frames(frame)


def _number(value: Any, *path: str) -> float | None:
    return json_number(json_at(value, *path))


def _record(job: dict[str, Any]) -> RawRecord:
    number = partial(_number, job)
    words = json_words(json_at(job, "state", "current"))
    # Flags follow the state, and REQUEUED or RESIZING among them is what ended this run.
    state = next((word for word in reversed(words) if word in STATES), words[0] if words else None)
    allocated = json_tres(json_at(job, "tres", "allocated"))
    requested = json_tres(json_at(job, "tres", "requested"))
    steps = job["steps"] if isinstance(job.get("steps"), list) else []
    peaks = (json_tres(json_at(step, "tres", "requested", "max")).get("mem", 0) for step in steps)
    task = number("array", "task_id")
    tasks = json_at(job, "array", "task")
    limit = number("time", "limit")
    return {
        "job_id": job_id(
            number("job_id"),
            number("array", "job_id"),
            tasks if task is None and tasks and isinstance(tasks, str) else task,
            (number("het", "job_id"), number("het", "job_offset")),
        ),
        "cluster": job.get("cluster"),
        "name": job.get("name"),
        "user": job.get("user"),
        "group": job.get("group"),
        "account": job.get("account"),
        "queue": job.get("partition"),
        "state": state,
        "exit_code": _exit_code(job.get("exit_code"), state),
        "submitted": number("time", "submission"),
        "started": number("time", "start") or None,
        "ended": number("time", "end") or None,
        "wall_s": number("time", "elapsed"),
        "cpu_s": (_cpu_us(job) or sum(map(_cpu_us, steps))) // 1000 / 1000 or None,
        "requested_wall_s": limit * 60 if limit else None,
        "nodes": number("allocation_nodes") or requested.get("node"),
        "cpus": allocated.get("cpu") or number("required", "CPUs"),
        "energy_j": allocated.pop("energy", None) or None,
        "hosts": job.get("nodes"),
        "comment": json_at(job, "comment", "job"),
        "alloc_tres": ",".join(
            f"{k}={n // MIB if k == 'mem' else n}" for k, n in allocated.items()
        ),
        "req_mem": requested.get("mem", 0) // MIB,
        # A step's memory is in bytes, where a job's is in MiB.
        "extra": extra(max_rss_bytes=max(peaks, default=0) // MIB or None),
    }


def _cpu_us(part: Any) -> float:
    total = json_at(part, "time", "total")
    return (_number(total, "seconds") or 0) * 10**6 + (_number(total, "microseconds") or 0)


def _exit_code(code: Any, state: str | None) -> str | None:
    if signal := _number(code, "signal", "id") or _number(code, "signal", "signal_id"):
        return f"0:{signal:.0f}"
    status = _number(code, "return_code")
    # Older versions report 0 for any job that exited by itself.
    return f"{status:.0f}" if status or (status == 0 and state == "COMPLETED") else None


FORMAT = job_format("sacct-json", recognise, frames, record_end=None)

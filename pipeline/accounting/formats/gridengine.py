"""The `accounting` file of Grid Engine: Sun's, Son of Grid Engine, and Univa's or Altair's."""

import re
from functools import lru_cache, partial

from pipeline.accounting.formats.shared.lines import extra, parsed_lines
from pipeline.accounting.formats.shared.normaliser import job_format
from pipeline.accounting.formats.shared.values import clock_s, positive
from pipeline.ingest.uploads import RawRecord

# A job's name may hold colons, so the three times after it show where it ends.
_LINE = re.compile(
    r"([^:]*):([^:]*):([^:]*):([^:]*):(.{0,1024}?):(\d+):([^:]*):-?\d+"
    r":(\d{9,13}|0):(\d{9,13}|0):(\d{9,13}|0):(\d+):(-?\d+):([^:]*):(?:[^:]*:){17}"
    r"([^:]*):[^:]*:[^:]*:(\d+):(\w*):([^:]*):[^:]*:[^:]*"
    r":(.{0,8192}?):[\d.]+:(NONE|\d+\.[^:]*|):([\d.]+)(?::|\s*$)"
)
_RESCHEDULED = ("24", "25")


def recognise(head: str) -> bool:
    lines = (line for line in head.strip().split("\n", 20)[:20] if not line.startswith("#"))
    return any(map(_LINE.match, lines))


def _record(line: str, is_open: bool) -> RawRecord:
    if not (match := _LINE.match(line)):
        raise ValueError("it is not a Grid Engine record of 43 or more fields split by colons")
    queue, host, group, user, name, number, account, submit, start, end, *rest = match.groups()
    failed, status, wall, project, slots, task, cpu, category, pe_task, peak = rest
    if end == "0":
        return {"skip": "attempts that failed to start"}
    limit, gpus = _requests(category)
    job_id = number if task in ("0", "", "undefined") else f"{number}.{task}"
    is_part = pe_task not in ("NONE", "")
    size = positive(peak)
    return {
        # A parallel job's tasks may have rows too, whose slots its own row has counted already.
        "job_id": f"{job_id}/{pe_task}" if is_part else job_id,
        "subjob": is_part or None,
        "name": name,
        "user": user,
        "group": group,
        "account": account if project in ("NONE", "") else project,
        "queue": queue,
        "state": _state(failed, status, wall, limit),
        "exit_code": status,
        "submitted": submit,
        "started": start,
        "ended": end,
        "wall_s": wall,
        "cpu_s": cpu,
        "requested_wall_s": limit,
        "cpus": slots,
        "gpus": gpus,
        "ram_bytes": size and round(size),
        "hosts": None if host == "UNKNOWN" else host,
        "extra": extra(failed=None if failed == "0" else failed),
    }


def _state(failed: str, status: str, wall: str, limit: float | None) -> str:
    if failed == status == "0":
        return "completed"
    if limit and (positive(wall) or 0) >= limit:
        return "timeout"
    return "requeued" if failed in _RESCHEDULED else "failed"


@lru_cache(maxsize=4096)
def _requests(category: str) -> tuple[float | None, str | None]:
    """The run-time limit and the GPUs in `-l h_rt=3600,gpu=1`."""
    asked = dict(re.findall(r"(?<=[ ,])(h_rt|n?gpus?)=([\d:.]+)", category))
    limit = clock_s(asked.pop("h_rt", None))
    return limit, next(iter(asked.values()), None)


FORMAT = job_format("gridengine", recognise, partial(parsed_lines, parse=_record))

"""The accounting logs of PBS Pro, OpenPBS and Torque."""

import re
from functools import partial

from pipeline.accounting.formats.shared.asides import first_lines
from pipeline.accounting.formats.shared.lines import extra, parsed_lines
from pipeline.accounting.formats.shared.normaliser import job_format
from pipeline.accounting.formats.shared.pbs_resources import resources
from pipeline.accounting.formats.shared.values import clock_s, size_bytes
from pipeline.ingest.uploads import CUT_SHORT, RawRecord

_LINE = re.compile(r"\s*\d\d/\d\d/\d{4} \d\d:\d\d:\d\d;(\w);([^;]*);")
_PAIR = re.compile(r"""([^\s=]++)=(?:"([^"]*)"(?!\S)|'([^']*)'(?!\S)|(\S*))|\S+""")
_OUT_OF_MEMORY = ("-26", "-27")
_TERMINATED = "271"


def recognise(head: str) -> bool:
    return any(map(_LINE.match, first_lines(head)))


def _record(line: str, is_open: bool) -> RawRecord:
    if not (start := _LINE.match(line)):
        raise ValueError(
            "it is not a PBS record, which starts like 03/01/2026 11:00:00;E;7.server;"
        )
    kind, job_id = start[1], start[2].partition(".")[0]
    if kind not in "ER":
        return {"skip": "records of other events than a job's end"}
    fields = {key: a or b or c for key, a, b, c in _PAIR.findall(line, start.end())}
    status, wall = fields.get("Exit_status"), fields.get("resources_used.walltime")
    if is_open and "start" in fields and not re.fullmatch(r"\d+:\d\d:\d\d", wall or ""):
        raise ValueError(CUT_SHORT)
    if job_id.endswith("[]"):
        return {"skip": "summaries of arrays, whose tasks are counted"}
    if kind == "R" and "end" not in fields:
        return {"skip": "reruns that carry no usage"}
    held, limit = resources(fields), fields.get("Resource_List.walltime")
    peak = size_bytes(fields.get("resources_used.mem"))
    project = fields.get("project", "").removeprefix("_pbs_project_default")
    return {
        "job_id": job_id,
        "name": fields.get("jobname"),
        "user": fields.get("user"),
        "group": fields.get("group"),
        "account": fields.get("account") or project,
        "queue": fields.get("queue"),
        "state": "requeued" if kind == "R" else _state(status, wall, limit),
        "exit_code": status,
        "submitted": fields.get("ctime") or fields.get("qtime"),
        "started": fields.get("start"),
        "ended": fields.get("end"),
        "wall_s": wall,
        "cpu_s": fields.get("resources_used.cput"),
        "requested_wall_s": limit,
        **held,
        "ram_bytes": held["ram_bytes"] or peak,
        "comment": fields.get("comment"),
        "extra": extra(max_rss_bytes=peak),
    }


def _state(status: str | None, wall: str | None, limit: str | None) -> str | None:
    if status is None or status == "0":
        return status and "completed"
    if 0 < (clock_s(limit) or 0) <= (clock_s(wall) or 0):
        return "timeout"
    if status in _OUT_OF_MEMORY:
        return "out_of_memory"
    return "cancelled" if status == _TERMINATED else "failed"


FORMAT = job_format("pbs", recognise, partial(parsed_lines, parse=_record))

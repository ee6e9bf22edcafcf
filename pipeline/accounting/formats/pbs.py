"""The accounting logs of PBS Pro, OpenPBS and Torque."""

import re
from functools import lru_cache, partial

from pipeline.accounting.formats.shared.lines import extra, parsed_lines
from pipeline.accounting.formats.shared.normaliser import job_format
from pipeline.accounting.formats.shared.values import clock_s, host_list, size_bytes
from pipeline.ingest.uploads import CUT_SHORT, RawRecord

_LINE = re.compile(r"\s*\d\d/\d\d/\d{4} \d\d:\d\d:\d\d;(\w);([^;]*);")
_PAIR = re.compile(r"""([^\s=]++)=(?:"([^"]*)"(?!\S)|'([^']*)'(?!\S)|(\S*))|\S+""")
_SLOTS = re.compile(r"(\d{1,9})(?:-(\d{1,9}))?(?:\*(\d{1,9}))?")
_OUT_OF_MEMORY = ("-26", "-27")
_TERMINATED = "271"


def recognise(head: str) -> bool:
    return any(map(_LINE.match, head.strip().split("\n", 10)[:10]))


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

    def asked(name: str) -> str | None:
        return fields.get(f"Resource_List.{name}")

    hosts, nodes, slots = _placement(fields.get("exec_host", ""))
    asked_cpus, asked_gpus = _node_request(asked("nodes") or asked("nodect") or "")
    peak = size_bytes(fields.get("resources_used.mem"))
    project = fields.get("project", "").removeprefix("_pbs_project_default")
    return {
        "job_id": job_id,
        "name": fields.get("jobname"),
        "user": fields.get("user"),
        "group": fields.get("group"),
        "account": fields.get("account") or project,
        "queue": fields.get("queue"),
        "state": "requeued" if kind == "R" else _state(status, wall, asked("walltime")),
        "exit_code": status,
        "submitted": fields.get("ctime") or fields.get("qtime"),
        "started": fields.get("start"),
        "ended": fields.get("end"),
        "wall_s": wall,
        "cpu_s": fields.get("resources_used.cput"),
        "requested_wall_s": asked("walltime"),
        "nodes": nodes or (asked("nodect") or "").partition(":")[0],
        "cpus": slots or asked("ncpus") or asked_cpus,
        "gpus": asked("ngpus") or asked("gpus") or asked("gpu") or asked_gpus,
        "ram_bytes": size_bytes(asked("mem")) or peak,
        "hosts": hosts,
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


def _placement(exec_host: str) -> tuple[str, int, int]:
    """The hosts, their number and the cores in `n1/0+n1/1`, `n1/0-3,5` or `n1/0*8`."""
    pairs = [part.partition("/") for part in exec_host.split("+") if part]
    hosts = dict.fromkeys(host for host, _, _ in pairs)
    return host_list(hosts), len(hosts), sum(_cores(slots) for _, _, slots in pairs)


@lru_cache(maxsize=4096)
def _cores(slots: str) -> int:
    spans = _SLOTS.findall(slots)
    return sum(
        (int(last or first) - int(first) + 1) * int(times or 1) for first, last, times in spans
    )


@lru_cache(maxsize=4096)
def _node_request(text: str) -> tuple[int | None, int | None]:
    """The cores and GPUs in Torque's `2:ppn=8:gpus=1+bignode:ppn=4`."""
    totals = {"ppn": 0, "gpus?": 0}
    for part in text.split("+"):
        nodes = re.match(r"\d{1,9}(?=:|$)", part)
        for name in totals:
            if each := re.search(rf":{name}=(\d{{1,9}})", part):
                totals[name] += int(each[1]) * (int(nodes[0]) if nodes else 1)
    return totals["ppn"] or None, totals["gpus?"] or None


FORMAT = job_format("pbs", recognise, partial(parsed_lines, parse=_record))

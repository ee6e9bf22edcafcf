"""LSF's `lsb.acct`."""

import csv
import re
from contextlib import suppress
from functools import lru_cache, partial

from pipeline.accounting.formats.shared.asides import first_lines
from pipeline.accounting.formats.shared.lines import extra, parsed_lines
from pipeline.accounting.formats.shared.normaliser import job_format
from pipeline.accounting.formats.shared.values import host_list, positive
from pipeline.ingest.uploads import CUT_SHORT, RawRecord

DONE = "64"
EXIT_REASONS = {
    str(reason): state
    for state, reasons in {
        "preempted": (1, 2),
        "timeout": (5, 6, 12),
        "cancelled": (8, 9, 14, 15, 23),
        "requeued": (10, 11),
        "out_of_memory": (16, 20),
        "node_failed": (19,),
    }.items()
    for reason in reasons
}
"""By the `TERM_` numbers of `lsbatch.h`."""

_EVENT = re.compile(r'\s*"([A-Z_0-9]+)" "\d[\d.]*" \d+ ')
_AFFINITY = re.compile(r"affinity\[(?:core|thread)\((\d{1,6})[^:\]*]{0,200}(?:\*(\d{1,6}))?")
_GPUS = re.compile(
    r"[\[,:]ngpus_(?:physical|excl_[pt]|shared)=(\d{1,6})(?:\.0*)?(?:/(\w+))?(?![=\d])"
)


def recognise(head: str) -> bool:
    return any(map(_EVENT.match, first_lines(head)))


def _record(line: str, is_open: bool) -> RawRecord:
    if not (event := _EVENT.match(line)):
        raise ValueError('it is not an LSF record, which starts like "JOB_FINISH" "10.1"')
    if event[1] != "JOB_FINISH":
        return {"skip": "records of other events than a job's end"}
    try:
        fields = next(csv.reader([line.strip()], delimiter=" ", strict=True))
        record = _job(fields)
    except (csv.Error, IndexError, ValueError):
        raise ValueError("its fields are too few, or its counted lists do not add up") from None
    if is_open and record["started"] != "0" and not record.pop("whole"):
        raise ValueError(CUT_SHORT)
    return record


def _after(fields: list[str], at: int, width: int = 1) -> int:
    """Where the fields go on after the list whose count stands at `at`."""
    return at + 1 + max(int(fields[at]), 0) * width


def _job(fields: list[str]) -> RawRecord:
    end, number, _, _, asked, submit, _, _, start, user, queue = fields[2:13]
    hosts_at = _after(fields, 22)
    rest = fields[_after(fields, hosts_at) :]
    slots = [host.rpartition("*") for host in fields[hosts_at + 1 : _after(fields, hosts_at)]]
    hosts = dict.fromkeys(host for _, _, host in slots)
    status, _, name, _, user_s, system_s = rest[:6]
    project, wait_status, index, peak_kb = rest[24], int(rest[25]), int(rest[29]), rest[30]
    later = _later(rest)
    span = int(end) - int(start) if start != "0" else 0
    run_s = positive(later.get("run_s"))
    peak = round((positive(peak_kb) or 0) * 1024) or None
    cores_each, gpus_each, gpus_per = _requirements(later.get("effective") or fields[13])
    # A job that asked for a range of processors may have been given more than its least.
    tasks = max(int(asked), sum(int(count or 1) for count, _, _ in slots))
    return {
        "job_id": f"{number}[{index}]" if index > 0 else number,
        "name": name,
        "user": user,
        "account": project,
        "queue": queue,
        "state": "completed"
        if status == DONE
        else EXIT_REASONS.get(later.get("why", ""), "failed"),
        "exit_code": 128 + wait_status % 128 if wait_status % 128 else wait_status >> 8,
        "submitted": submit,
        "started": start,
        "ended": end,
        "wall_s": run_s if run_s and run_s <= span else None if span else 0,
        "cpu_s": None if float(user_s) < 0 else round(float(user_s) + max(float(system_s), 0), 6),
        "requested_wall_s": positive(later.get("limit_s")),
        "nodes": len(hosts) or None,
        "cpus": max(tasks, int(asked) * cores_each),
        "gpus": gpus_each * {"job": 1, "task": tasks}.get(gpus_per, len(hosts)) or None,
        "ram_bytes": peak,
        "hosts": host_list(hosts),
        "comment": later.get("description"),
        "extra": extra(max_rss_bytes=peak),
        "whole": "run_s" in later or ("why" in later and int(fields[1].partition(".")[0]) < 9),
    }


@lru_cache(maxsize=4096)
def _requirements(text: str) -> tuple[int, int, str]:
    """The cores of a task, the GPUs, and what those are counted for."""
    cores, gpus = _AFFINITY.search(text), _GPUS.search(text)
    each = int(cores[1]) * int(cores[2] or 1) if cores else 1
    return each, int(gpus[1]) if gpus else 0, (gpus and gpus[2]) or "host"


def _later(rest: list[str]) -> dict[str, str]:
    """The fields that versions have added at the end, as far as the record has them."""
    found = {}
    with suppress(IndexError, ValueError):
        found["why"] = rest[38]
        found["description"] = rest[52]
        at = _after(rest, 53, 2)
        hosts, at = int(rest[at]), at + 1
        for _ in range(hosts):
            at = _after(rest, at + 5, 2)
        found["limit_s"] = rest[at]
        found["effective"] = rest[at + 3]
        found["run_s"], _ = rest[at + 13], rest[at + 14]
    return found


FORMAT = job_format("lsf", recognise, partial(parsed_lines, parse=_record))

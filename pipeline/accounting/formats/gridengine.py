"""Grid Engine's `accounting` and `reporting` files: split by colons, or from version 9 as JSON.

A file that was kept through an upgrade has lines of both kinds.
"""

import re
from functools import partial
from typing import Any

from pipeline.accounting.formats.shared.asides import first_lines
from pipeline.accounting.formats.shared.gridengine_jobs import job_record, process_cpu_s
from pipeline.accounting.formats.shared.lines import parsed_lines
from pipeline.accounting.formats.shared.normaliser import UNFINISHED, job_format
from pipeline.accounting.formats.shared.values import positive
from pipeline.ingest.json_items import object_in
from pipeline.ingest.uploads import RawRecord

# A job's name may hold colons, so the three times after it show where it ends.
_LINE = re.compile(
    r"(?P<qname>[^:]*):(?P<hostname>[^:]*):(?P<group>[^:]*):(?P<owner>[^:]*)"
    r":(?P<job_name>.{0,1024}?):(?P<job_number>\d+):(?P<account>[^:]*):-?\d+"
    r":(?P<submission_time>\d{9,16}|0):(?P<start_time>\d{9,16}|0):(?P<end_time>\d{9,16}|0)"
    r":(?P<failed>\d+):(?P<exit_status>-?\d+):(?P<ru_wallclock>[^:]*)"
    r":(?P<ru_utime>[^:]*):(?P<ru_stime>[^:]*):(?:[^:]*:){15}"
    r"(?P<project>[^:]*):[^:]*:[^:]*:(?P<slots>\d+):(?P<task_number>\w*):(?P<cpu>[^:]*):[^:]*:[^:]*"
    r":(?P<category>.{0,8192}?):[\d.]+:(?P<pe_taskid>NONE|\d+\.[^:]*|):(?P<maxvmem>[\d.]+)(?::|\s*$)"
)
_TYPES = (
    "acct|new_job|job_log|job_done|(?:queue|host)(?:_consumable)?|sharelog|new_ar|ar_attribute"
    "|ar_log|ar_acct"
)
_REPORT = re.compile(r"\s*\d{9,16}:([a-z_]+):")
_MARKS = re.compile(
    rf'\s*\d{{9,16}}:(?:{_TYPES}):|\s*\{{(?=.*"job_number")(?=.*"qname")'
    rf'|\s*\{{\s*"time": ?\d+, ?"type": ?"(?:{_TYPES})"'
)
_TIMES = ("submission_time", "start_time", "end_time")
_STILL_RUNNING = ("-1", str(2**32 - 1), str(2**64 - 1))
_OTHER_EVENTS = "records of other events than a job's end"


def recognise(head: str) -> bool:
    return any(_MARKS.match(line) or _LINE.match(line) for line in first_lines(head))


def _record(line: str, is_open: bool) -> RawRecord:
    if line.lstrip().startswith("{"):
        fields = _flat(object_in(line))
        kind = fields.get("type")
    else:
        report = _REPORT.match(line)
        kind = report[1] if report else None
        match = _LINE.match(line, report.end() if report else 0)
        fields = match.groupdict() if match else {}
    if kind not in (None, "acct"):
        return {"skip": _OTHER_EVENTS}
    if not fields:
        raise ValueError("it is not a Grid Engine record of 43 or more fields split by colons")
    for key in _TIMES:
        # The end is part of a run's identity, and version 9's colon form has only its seconds.
        if len(time := fields.get(key, "")) == 16 and time.isdecimal():
            fields[key] = time[:10]
    if kind and fields.get("exit_status") in _STILL_RUNNING:
        return {"skip": UNFINISHED}
    return job_record(_whole_run(fields) if kind else fields)


def _flat(record: dict[str, Any]) -> dict[str, str]:
    """Usage stands in groups: `rusage`, and `eusage`, which was `usage` before 9.0.6."""
    usage = record.get("usage")
    groups = (
        [usage.get(key) for key in ("rusage", "usage", "eusage")] if type(usage) is dict else []
    )
    return {
        key: value if isinstance(value, str) else str(value).removesuffix(".0")
        for group in (*groups, record)
        if isinstance(group, dict)
        for key, value in group.items()
        if isinstance(value, str | int | float)
    }


def _whole_run(fields: dict[str, str]) -> dict[str, str]:
    """`reporting` has a record each night of a run. The last starts where the one before ended.

    Only its `ru_` figures are of the whole run.
    """
    start, end, wall = (positive(fields.get(key)) for key in (*_TIMES[1:], "ru_wallclock"))
    if not (start and end and wall):
        return fields
    per_second = 1000 if end >= 10**11 else 1
    first_start = round(end - wall * per_second)
    if first_start >= start - per_second:
        return fields
    cpu_s = max(positive(fields.get("cpu")) or 0, process_cpu_s(fields) or 0)
    return fields | {"start_time": str(first_start), "cpu": str(cpu_s)}


FORMAT = job_format("gridengine", recognise, partial(parsed_lines, parse=_record))

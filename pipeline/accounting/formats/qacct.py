"""The output of Grid Engine's `qacct -j`: a block of names and values for each job."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime

import polars as pl

from pipeline.accounting.formats.shared.gridengine_jobs import job_record
from pipeline.accounting.formats.shared.lines import CutCheck, record_frames
from pipeline.accounting.formats.shared.normaliser import job_format
from pipeline.ingest.asides import is_prompt
from pipeline.ingest.uploads import CUT_SHORT, RawRecord, Upload

_NUMBERS = ("slots", "failed", "exit_status", "ru_wallclock", "ru_utime", "ru_stime", "cpu")
_TEXTS = ("qname", "hostname", "group", "owner", "project", "account", "granted_pe", "pe_taskid")
FIELDS = {name: name for name in (*_NUMBERS, *_TEXTS, "start_time", "end_time", "maxvmem")} | {
    "jobname": "job_name",
    "jobnumber": "job_number",
    "taskid": "task_number",
    "qsub_time": "submission_time",
    "category": "category",
    "hard_resources": "category",
}
"""The names of sge_accounting(5), by those that qacct prints."""

_REQUIRED = {"job_number", "end_time", "slots"}
_LEADING_NUMBER = re.compile(r"^(-?[\d.]+)(?:s|\s.*)?$")
_MAYBE_CUT = re.compile(rf"maxvmem [\d.]*|(?:{'|'.join(_NUMBERS)}) \d*(?:\.\d{{0,2}})?")
_SPELLINGS = ("%a %b %d %H:%M:%S %Y", "%m/%d/%Y %H:%M:%S.%f", "%m/%d/%Y %H:%M:%S")


def recognise(head: str) -> bool:
    return all(re.search(rf"(?m)^[ \t]*{name}[ \t]+\S", head) for name in ("jobnumber", "end_time"))


def frames(upload: Upload) -> Iterator[pl.DataFrame]:
    return record_frames(_records(upload))


def _records(upload: Upload) -> Iterator[RawRecord]:
    check = CutCheck(upload)
    for line, fields, closed in _blocks(upload):
        lacking = ", ".join(sorted(_REQUIRED - fields.keys()))
        if check.is_cut(fields, closed=closed) or (lacking and not closed):
            record: RawRecord = {"fault": CUT_SHORT}
        else:
            record = {"fault": f"it has no {lacking}"} if lacking else _record(fields)
        yield record | {"line": line, "raw": repr(fields)}


def _blocks(upload: Upload) -> Iterator[tuple[int, dict[str, str], bool]]:
    """Each job's first line, its fields, and whether something follows it."""
    fields: dict[str, str] = {}
    start = rule = 0
    for number, line in upload.lines():
        key, value = [*line.split(None, 1), "", ""][:2]
        name = FIELDS.get(key)
        ends = key == "qname" if name else key.startswith("=") or is_prompt(line)
        if key.startswith("="):
            rule = number
        elif key and (line.endswith("\n") or key[0].isdigit()):  # totals follow the last rule
            rule = 0
        if ends and fields:
            yield start, fields, True
            fields = {}
        if name and (line.endswith("\n") or not _MAYBE_CUT.fullmatch(f"{key} {value}")):
            start = start if fields else number
            fields.setdefault(name, value.strip())
    if fields or rule:
        yield start if fields else rule, fields, False


def _record(fields: dict[str, str]) -> RawRecord:
    # As in `3600s`, `100 : assumedly after job` and `137 (Killed)`.
    numbers = {key: _LEADING_NUMBER.sub(r"\1", fields[key]) for key in _NUMBERS if key in fields}
    times = {key: _time(text) for key, text in fields.items() if key.endswith("_time")}
    is_parallel = fields.get("granted_pe", "NONE") != "NONE"
    has_no_submission = times.get("submission_time") == "0" != times["end_time"]
    if is_parallel and has_no_submission and "pe_taskid" not in fields:
        return {"skip": "tasks of a parallel job, whose slots its own record counts"}
    return job_record(fields | numbers | times)


def _time(text: str) -> str:
    """A local time in ISO 8601, as exact as the `accounting` file gives it, or 0 if it is unset."""
    if text == "-/-" or re.search(r"\b19(?:69|70)\b", text):
        return "0"
    for spelling in _SPELLINGS:
        with suppress(ValueError):
            return datetime.strptime(text, spelling).isoformat()  # noqa: DTZ007
    return re.sub(r"\.\d{6}$", "", text)


FORMAT = job_format("qacct", recognise, frames, record_end=None)

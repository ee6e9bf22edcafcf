"""The log of Slurm's jobcomp/filetxt plugin: a line of unquoted `Key=value` for each run."""

import re
from collections.abc import Iterator

import polars as pl

from pipeline.accounting.formats.jobcomp import message_record
from pipeline.accounting.formats.shared.lines import line_blocks, record_frames
from pipeline.accounting.formats.shared.normaliser import job_format
from pipeline.accounting.formats.shared.slurm_jobs import slurm_frames
from pipeline.ingest.asides import is_aside
from pipeline.ingest.uploads import CUT_SHORT, RawRecord, Upload, text_pieces
from pipeline.site.slurm import amount, parse_tres, tres_gpus

MAX_RECORD_CHARS = 50_000
"""Of a record that line breaks have split."""

_START = re.compile(r"^ *JobId=\d+\s+UserId=", re.MULTILINE)
_NAME = re.compile(r"\sName=(.*)\sJobState=", re.DOTALL)
_FOLDER = re.compile(r"\sWorkDir=.*\sReservationName=", re.DOTALL)
_KEY = re.compile(r"(?:^|\s)([A-Z][A-Za-z]+)=")
_END = re.compile(r"\sExitCode=\d+:\d+\s")
_TEXTS = {
    "state": "JobState",
    "partition": "Partition",
    "@submit": "SubmitTime",
    "@start": "StartTime",
    "nodes": "NodeList",
    "tres_req": "Tres",
    "account": "Account",
    "cluster": "Cluster",
    "exit_code": "ExitCode",
}
_NUMBERS = {
    "jobid": "JobId",
    "array_job_id": "ArrayJobId",
    "array_task_id": "ArrayTaskId",
    "het_job_id": "HetJobId",
    "het_job_offset": "HetJobOffset",
    "total_nodes": "NodeCnt",
    "total_cpus": "ProcCnt",
}


def recognise(head: str) -> bool:
    return _START.search(head) is not None and " JobState=" in head


def frames(upload: Upload) -> Iterator[pl.DataFrame]:
    records = (
        {"line": line, "raw": text} | _record(text, is_open)
        for line, text, is_open in _joined_lines(upload)
    )
    for frame in record_frames(records):
        yield from slurm_frames(frame)


def _joined_lines(upload: Upload) -> Iterator[tuple[int, str, bool]]:
    """A job's name and its folder may hold line breaks."""
    held: tuple[int, str, bool] | None = None
    for block in line_blocks(upload, text_pieces(upload)):
        for line, text, is_open, _ in block.iter_rows():
            if held and not _START.match(text) and _goes_on(held[1], text):
                held = held[0], f"{held[1]}\n{text}", is_open
            elif not is_aside(text):
                if held:
                    yield held
                held = line, text, is_open
        if held and _END.search(held[1]):
            yield held
            held = None
    if held:
        yield held


def _goes_on(record: str, text: str) -> bool:
    if len(record) > MAX_RECORD_CHARS or not _START.match(record):
        return False
    return " JobState=" not in record or ("ReservationName=" in text and not _END.search(record))


def _record(text: str, is_open: bool) -> RawRecord:
    if not _START.match(text):
        return {"fault": CUT_SHORT if is_open else "it does not start with JobId= and UserId="}
    state_at = text.rfind("JobState=")
    name = _NAME.search(text, 0, state_at + len("JobState=")) if state_at > 0 else None
    if name is None:
        return {"fault": CUT_SHORT if is_open else "it has no Name and JobState"}
    rest = text[state_at:]
    # Older versions end with the folder. Newer ones end with the exit code and a space.
    recent = " ReservationName=" in rest
    if (is_open or recent) and not _END.search(rest if is_open else f"{rest} "):
        return {"fault": CUT_SHORT if is_open else "it ends before its ExitCode"}
    rest = _FOLDER.sub(" ReservationName=", rest) if recent else rest.partition(" WorkDir=")[0]
    _, *parts = _KEY.split(f"{text[: name.start()]} {rest}")
    fields = dict(zip(parts[::2], map(str.strip, parts[1::2]), strict=True))
    known = {key: value for key, value in fields.items() if value not in ("(null)", "unknown")}
    if not known.get("EndTime"):
        return {"fault": "it has no end time"}
    record = message_record(
        {ours: known.get(theirs) for ours, theirs in _TEXTS.items()}
        | {ours: amount(known.get(theirs, "")) for ours, theirs in _NUMBERS.items()}
        | {
            "@end": known["EndTime"],
            "job_name": name[1],
            "username": _without_id(known.get("UserId", "")),
            "groupname": _without_id(known.get("GroupId", "")),
            "time_limit": amount(known.get("TimeLimit", ""), 60),
        }
    )
    gpus = tres_gpus(parse_tres(known.get("Tres", ""))) if known.get("NodeList") else 0
    return record | {"gpus": f"gpu:{gpus}" if gpus else None}


def _without_id(text: str) -> str:
    """Of `alice(1000)`."""
    return text.rpartition("(")[0] or text


FORMAT = job_format("jobcomp-filetxt", recognise, frames)

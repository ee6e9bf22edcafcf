"""The messages of Slurm's jobcomp/kafka plugin, one to a line as `kcat` prints them."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial
from typing import Any

import polars as pl

from pipeline.accounting.formats.shared.lines import line_blocks, parsed_block, record_frames
from pipeline.accounting.formats.shared.normaliser import UNFINISHED, job_format
from pipeline.accounting.formats.shared.slurm_jobs import slurm_frames
from pipeline.ingest.json_items import ANY_OBJECTS, in_lines, item_records, object_in
from pipeline.ingest.uploads import RawRecord, Upload, head_and_pieces
from pipeline.site.slurm import COMMENT_PREFIX, MIB, NO_VAL, job_id, json_number, parse_tres

MAYBE_ARRAYS = "jobs that never started and may be whole arrays; sacct tells them apart"
_PER_TASK = re.compile(rf"%\d*[aA]|{NO_VAL}")
"""In the name of an output file, the place of a task's number."""


def recognise(head: str) -> bool:
    marks = ('"@submit"', '"@start"', '"@end"')
    return head.lstrip()[:1] in ("{", "[") and '"jobid"' in head and any(m in head for m in marks)


def frames(upload: Upload, *, lines_only: bool = False) -> Iterator[pl.DataFrame]:
    head, pieces = head_and_pieces(upload)
    found: Iterator[pl.DataFrame]
    if lines_only or in_lines(head):
        found = map(_parsed, line_blocks(upload, pieces))
    else:
        found = record_frames(item_records(pieces, ANY_OBJECTS, message_record))
    for frame in found:
        yield from slurm_frames(_without_arrays(frame).with_columns(zone=pl.lit("UTC")))


def _parsed(block: pl.DataFrame) -> pl.DataFrame:
    frame = parsed_block(block, lambda line, is_open: message_record(object_in(line)))
    if "fault" not in frame:
        return frame
    # In a line that is not JSON, nothing tells which part is a batch script.
    return frame.with_columns(raw=pl.when(pl.col("fault").is_null()).then("raw"))


def message_record(message: dict[str, Any]) -> RawRecord:
    def number(key: str) -> float | None:
        return json_number(message.get(key))

    if "jobid" in message and not message.get("@end"):
        return {"skip": UNFINISHED}
    placed = bool(message.get("nodes", True))
    if number("array_task_id") is None and _may_be_an_array(message, placed):
        return {"skip": MAYBE_ARRAYS}
    started, wall_s = _start_and_length(message) if placed else (None, message.get("elapsed"))
    limit = number("time_limit")
    return {
        "job_id": job_id(
            number("jobid"),
            number("array_job_id"),
            number("array_task_id"),
            (number("het_job_id"), number("het_job_offset")),
        ),
        "cluster": message.get("cluster"),
        "name": message.get("job_name"),
        "user": message.get("username"),
        "group": message.get("groupname"),
        "account": message.get("account"),
        "queue": message.get("partition"),
        # Slurm reports a requeued run by the state that its job went back to.
        "state": "REQUEUED"
        if started and message.get("state") == "PENDING"
        else message.get("state"),
        "exit_code": message.get("exit_code"),
        "submitted": message.get("@submit"),
        "started": started,
        "ended": message.get("@end"),
        "wall_s": wall_s,
        "requested_wall_s": limit if limit and limit < NO_VAL // 2 else None,
        "nodes": message.get("total_nodes") or None,
        "cpus": message.get("total_cpus") or None,
        "hosts": message.get("nodes"),
        "comment": message.get("comment"),
        "alloc_tres": message.get("tres_alloc"),
        "req_mem": parse_tres(str(message.get("tres_req"))).get("mem", 0) // MIB,
    }


def _may_be_an_array(message: dict[str, Any], placed: bool) -> bool:
    """An array's waiting tasks end in one message, which looks much like an ordinary job's."""
    if json_number(message.get("array_job_id")):
        return True
    ends_an_allocation = COMMENT_PREFIX in str(message.get("comment"))
    if placed or json_number(message.get("het_job_id")) or ends_an_allocation:
        return False
    # sacct lists a job that never started only if it became eligible.
    eligible, files = message.get("@eligible"), f"{message.get('std_out')}{message.get('std_err')}"
    return not eligible or str(eligible) > str(message["@end"]) or bool(_PER_TASK.search(files))


def _without_arrays(frame: pl.DataFrame) -> pl.DataFrame:
    """A job that never started is an array's rest if some tasks have its id."""
    if "job_id" not in frame:
        return frame
    arrays = frame["job_id"].str.extract(r"^(\d+)_").drop_nulls()
    is_rest = pl.col("job_id").is_in(arrays.implode()) & pl.col("started").is_null()
    skip = frame.get_column("skip", default=pl.Series([None] * frame.height, dtype=pl.String))
    return frame.with_columns(skip=pl.when(is_rest).then(pl.lit(MAYBE_ARRAYS)).otherwise(skip))


def _start_and_length(message: dict[str, Any]) -> tuple[Any, Any]:
    if message.get("state") == "RESIZING":  # its `@start` is its end, and `elapsed` its limit
        return _first_start(message), None
    started, elapsed = message.get("@start"), message.get("elapsed")
    # With a start, `elapsed` adds nothing and includes suspension, so sacct's figure must win.
    return started, None if started and elapsed else elapsed


def _first_start(message: dict[str, Any]) -> str | None:
    """When the job began, if this is its first run. Each later one has a new `sluid`."""
    if message.get("sluid") and message["sluid"] == message.get("original_sluid"):
        with suppress(KeyError, TypeError, ValueError, OverflowError):
            wait = timedelta(seconds=message["@queue_wait"])
            return (datetime.fromisoformat(message["@eligible"]) + wait).isoformat()
    return None


FORMAT = job_format("jobcomp", recognise, frames)
MESSAGES = job_format("jobcomp", recognise, partial(frames, lines_only=True))

"""Our own job records: as JSON Lines, and as `gridtide jobs` prints them in JSON or CSV."""

import re
from collections.abc import Iterator
from typing import Any, get_args

import orjson
import polars as pl

from pipeline.accounting.events import JOBS, Job, State
from pipeline.accounting.formats.shared.layouts import TableKind, column_key, headed
from pipeline.accounting.formats.shared.lines import line_blocks, parsed_block, record_frames
from pipeline.accounting.formats.shared.normaliser import (
    UNFINISHED,
    fault_where,
    job_format,
    with_blanks,
)
from pipeline.accounting.formats.shared.spreadsheets import plain_numbers
from pipeline.accounting.formats.shared.tables import sections, table_frames
from pipeline.accounting.formats.shared.values import map_distinct, ungrouped
from pipeline.ingest.json_items import ANY_OBJECTS, JSON_START, in_lines, item_records, object_in
from pipeline.ingest.uploads import RawRecord, Upload, head_and_pieces
from streams.columns import ROW, decode, schema_of
from streams.errors import BadInput

_FIELDS = {column_key(name): name for name in Job.model_fields}
_SHAPES = {
    "state": re.compile("|".join(get_args(State))),
    "endedms": re.compile(r"\d{12,13}(?:\.0)?|\d(?:\D\d{3}){4}"),
}
_JOBS = TableKind(_FIELDS, keys=("endedms",), end="endedms", shapes=_SHAPES)
_WHOLE, _FRACTIONAL = (
    [name for name, dtype in schema_of(Job).items() if dtype == wanted]
    for wanted in (pl.Int64, pl.Float64)
)


def recognise_json(head: str) -> bool:
    starts = any(re.match(JSON_START, line) for line in head.strip().split("\n", 5)[:5])
    return starts and '"job_id"' in head and ('"ended_ms"' in head or '"cluster"' in head)


def json_frames(upload: Upload) -> Iterator[pl.DataFrame]:
    head, pieces = head_and_pieces(upload)
    if not in_lines(head):
        yield from map(_with_states, record_frames(item_records(pieces, ANY_OBJECTS, _record)))
        return
    for block in line_blocks(upload, pieces):
        # Lines that would pass as events need none of the leniency that a file is owed.
        decoded = decode(block["raw"].cast(pl.Binary).to_list(), JOBS, Job)
        rows = decoded.frame[ROW]
        sound = decoded.frame.drop(ROW).with_columns(block[rows].select("line", "raw"))
        if sound.height == block.height:
            yield sound
        else:
            yield _with_states(parsed_block(block, lambda line, _: _record(object_in(line))))


def _record(fields: dict[str, Any]) -> RawRecord:
    record = {name: fields.get(name) for name in Job.model_fields}
    if record["extra"] is not None:
        record["extra"] = _object_text(record["extra"])
    if type(record["job_id"]) not in (str, int, type(None)):
        record["fault"] = "job_id: must be text"
    return record


def _object_text(value: Any) -> str | None:
    try:
        value = orjson.loads(value) if isinstance(value, str) else value
        return orjson.dumps(value).decode() if isinstance(value, dict) else None
    except (orjson.JSONDecodeError, orjson.JSONEncodeError):
        return None


def _with_states(frame: pl.DataFrame) -> pl.DataFrame:
    if "state" not in frame:
        return frame
    state = pl.col("state").str.strip_chars().str.to_lowercase()
    ongoing = state.is_in(["pending", "running"])
    return frame.with_columns(state, skip=pl.when(ongoing).then(pl.lit(UNFINISHED)))


def recognise_csv(head: str) -> bool:
    layout = headed(head, _JOBS)
    return layout is not None and {"jobid", "endedms"} <= set(layout.columns)


def _header_of(head: str) -> tuple[str, ...]:
    layout = headed(head, _JOBS)
    return layout.header if layout else ()


def csv_frames(upload: Upload) -> Iterator[pl.DataFrame]:
    head, pieces = head_and_pieces(upload)
    first = headed(head, _JOBS)
    if first is None or not recognise_csv(head):
        raise BadInput("it has no header with the columns job_id and ended_ms")
    for layout, blocks in sections(upload, pieces, first):
        for frame in table_frames(upload, blocks, layout, _FIELDS):
            frame = with_blanks(frame.rename(_FIELDS, strict=False), "job_id")
            # `jobs` puts an apostrophe before what a spreadsheet would take for a formula.
            cells = pl.exclude("line", "raw", "fault", "last")
            frame = frame.with_columns(cells.str.replace(r"^'( *[=+\-@\t\r\n])", "$1"))
            if "extra" in frame:
                frame = frame.with_columns(map_distinct(frame["extra"], _object_text, pl.String))
            frame = plain_numbers(_with_plain_ids(frame), layout.separator, _WHOLE, _FRACTIONAL)
            yield _with_states(frame)


def _with_plain_ids(frame: pl.DataFrame) -> pl.DataFrame:
    """`7.0` and `1.234` are ids of their own, unless the end shows that numbers were rewritten."""
    job_id, digits = frame["job_id"], ungrouped(frame["job_id"])
    rewritten = frame["ended_ms"].str.contains(r"^\d+(?:\D\d{3})+$|^\d+[.,]0+$")
    dotted = job_id.str.contains(r"^\d+[.,]0+$|^\d{1,3}\.\d{3}$")
    pointed = frame["ended_ms"].str.contains(r"\.|,0$")
    reason = pl.format(
        "job_id: '{}' may have been rewritten as a number; save it as text", "job_id"
    )
    frame = frame.with_columns(fault_where(rewritten & dotted & pointed, reason))
    ungroup = rewritten & digits.is_not_null() & ~job_id.str.contains(r"^\d+\.\d+$")
    return frame.with_columns(job_id=digits.zip_with(ungroup.fill_null(False), job_id))


JSON_FORMAT = job_format("jsonl", recognise_json, json_frames)
CSV_FORMAT = job_format("csv", recognise_csv, csv_frames, header=_header_of)

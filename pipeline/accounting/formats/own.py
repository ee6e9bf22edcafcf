"""Our own job records: as JSON Lines, and as `gridtide jobs` prints them in JSON or CSV."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, get_args

import orjson
import polars as pl

from pipeline.accounting.events import JOBS, Job, State
from pipeline.accounting.formats.sacct import header_of
from pipeline.accounting.formats.shared.lines import line_blocks, parsed_block, record_frames
from pipeline.accounting.formats.shared.normaliser import UNFINISHED, job_format
from pipeline.accounting.formats.shared.tables import column_key, headed, table_frames
from pipeline.accounting.formats.shared.values import map_distinct
from pipeline.ingest.json_items import ANY_OBJECTS, in_lines, item_records, object_in
from pipeline.ingest.uploads import RawRecord, Upload, head_and_pieces
from streams.columns import ROW, decode
from streams.errors import BadInput

_FIELDS = {column_key(name): name for name in Job.model_fields}
_SHAPES = {"state": re.compile("|".join(get_args(State))), "endedms": re.compile(r"\d{12,13}")}


def recognise_json(head: str) -> bool:
    starts = any(line.lstrip()[:1] in ("{", "[") for line in head.strip().split("\n", 5)[:5])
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
    layout = headed(head, _FIELDS)
    return layout is not None and {"jobid", "endedms"} <= set(layout.columns)


def csv_frames(upload: Upload) -> Iterator[pl.DataFrame]:
    head, pieces = head_and_pieces(upload)
    layout = headed(head, _FIELDS)
    if layout is None or not recognise_csv(head):
        raise BadInput("it has no header with the columns job_id and ended_ms")
    for frame in table_frames(upload, pieces, replace(layout, shapes=_SHAPES), _FIELDS):
        frame = frame.rename(_FIELDS, strict=False)
        # `jobs` puts an apostrophe before what a spreadsheet would take for a formula.
        cells = pl.exclude("line", "raw", "fault", "last")
        frame = frame.with_columns(cells.str.replace(r"^'( *[=+\-@\t\r\n])", "$1"))
        if "extra" in frame:
            frame = frame.with_columns(map_distinct(frame["extra"], _object_text, pl.String))
        if layout.separator == ";":  # such spreadsheets write a decimal comma
            frame = frame.with_columns(pl.col("^.*_[sj]$").str.replace(",", ".", literal=True))
        yield _with_states(frame)


JSON_FORMAT = job_format("jsonl", recognise_json, json_frames)
CSV_FORMAT = job_format("csv", recognise_csv, csv_frames, header=header_of)

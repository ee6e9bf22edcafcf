"""Text in blocks of lines, and records that were parsed one by one as frames."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import orjson
import polars as pl

from pipeline.accounting.formats.shared.asides import without_asides
from pipeline.ingest.uploads import CUT_SHORT, RawRecord, Upload, text_pieces
from streams.errors import BadInput

MAX_LINE_CHARS = 16 * 2**20
"""A line may name each core of a large job, or hold a batch script."""
BLOCK_LINES = 30_000
BLOCK_CHARS = 8 * 2**20
FRAME_RECORDS = 20_000


def line_blocks(upload: Upload, pieces: Iterable[str]) -> Iterator[pl.DataFrame]:
    """The lines that are not blank, as `line` and `raw`.

    `last` is true throughout the final block, and `open` for a final line that has no end.
    """
    held: list[pl.Series] = []
    number, count, size, rest = 1, 0, 0, ""

    def block() -> pl.DataFrame:
        raw = pl.concat(held, rechunk=True)
        lines = raw.to_frame("raw").with_row_index("line", number).cast({"line": pl.Int64})
        blank = pl.col("raw").str.strip_chars_start() == ""
        return lines.filter(~blank).with_columns(open=False, last=False)

    for piece in pieces:
        complete, end, rest = (rest + piece).rpartition("\n")
        if end:
            held.append(pl.Series([complete]).str.split("\n")[0])
            count, size = count + len(held[-1]), size + len(complete)
        if held and (count >= BLOCK_LINES or size >= BLOCK_CHARS or len(rest) > MAX_LINE_CHARS):
            yield block()
            held, number, count, size = [], number + count, 0, 0
        if len(rest) > MAX_LINE_CHARS:
            raise BadInput(f"the line is longer than {MAX_LINE_CHARS:,} characters", number)
    if rest and upload.damaged():
        upload.reject(number + count, CUT_SHORT)
    elif rest:
        held.append(pl.Series([rest]))
    if held:
        yield block().with_columns(open=pl.col("line") == number + count, last=True)


def parsed_lines(upload: Upload, parse: Callable[[str, bool], RawRecord]) -> Iterator[pl.DataFrame]:
    """Frames of what `parse` makes of each line that is no comment or prompt.

    It is told whether the line is open, and raises `ValueError` to reject it.
    """
    for block in line_blocks(upload, text_pieces(upload)):
        yield parsed_block(without_asides(block), parse)


def parsed_block(block: pl.DataFrame, parse: Callable[[str, bool], RawRecord]) -> pl.DataFrame:
    records = []
    for raw, is_open in zip(block["raw"].to_list(), block["open"].to_list(), strict=True):
        try:
            records.append(parse(raw, is_open))
        except ValueError as error:
            records.append({"fault": CUT_SHORT if is_open else str(error)})
    return block.select("line", "raw").with_columns(_text_frame(records))


class CutCheck:
    """Judges records of named values, of which a file's last may have nothing to close it."""

    def __init__(self, upload: Upload) -> None:
        self._upload = upload
        self._always: frozenset[str] | None = None

    def is_cut(self, names: Iterable[str], *, closed: bool) -> bool:
        """An open record is cut if it lacks a name that all before it had."""
        own = frozenset(names)
        always = own if self._always is None else self._always
        self._always = own & always
        return not closed and (self._upload.damaged() or not own >= always)


def record_frames(records: Iterable[RawRecord]) -> Iterator[pl.DataFrame]:
    """Frames of records that carry their `line` and `raw`. A refusal loses none before it."""
    held: list[RawRecord] = []
    size = 0
    try:
        for record in records:
            held.append(record)
            size += len(record["raw"])
            if len(held) == FRAME_RECORDS or size > BLOCK_CHARS:
                yield _text_frame(held).cast({"line": pl.Int64})
                held, size = [], 0
    except BadInput as error:
        held.append({"line": error.line, "raw": "", "fault": str(error)})
    if held:
        yield _text_frame(held).cast({"line": pl.Int64})


def _text_frame(records: list[RawRecord]) -> pl.DataFrame:
    """A row for each record, with every value read as text."""
    names = sorted(set().union(*records))
    return pl.DataFrame([_column(name, [r.get(name) for r in records]) for name in names])


def _column(name: str, cells: list[Any]) -> pl.Series:
    texts = [cell if cell is None else str(cell) for cell in cells]
    try:
        return pl.Series(name, texts, pl.String)
    except UnicodeEncodeError:  # JSON can spell half of a surrogate pair
        return pl.Series(name, [t and t.encode(errors="backslashreplace").decode() for t in texts])


def extra(**facts: Any) -> str | None:
    """The `extra` field, of the facts that are known."""
    known = {name: fact for name, fact in facts.items() if fact is not None}
    return orjson.dumps(known).decode() if known else None

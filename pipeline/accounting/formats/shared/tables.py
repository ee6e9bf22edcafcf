"""The lines of a table as frames of text. Only the odd ones are read one by one."""

import re
from collections.abc import Collection, Iterable, Iterator
from itertools import groupby, takewhile

import polars as pl

from pipeline.accounting.formats.shared.doubts import NearbyNames, settled
from pipeline.accounting.formats.shared.layouts import (
    TableLayout,
    header_layout,
    is_remark,
    is_whole_header,
)
from pipeline.accounting.formats.shared.lines import line_blocks
from pipeline.accounting.formats.shared.normaliser import note
from pipeline.accounting.formats.shared.rows import TableRow
from pipeline.accounting.formats.shared.values import all_integers
from pipeline.ingest.uploads import Upload

MAX_LINES_IN_RECORD = 1000
MAX_RECORD_CHARS = 50_000
"""Of a record that line breaks have split."""
SCRIPT = "submitline"
"""The one text that often has both line breaks and separators."""

Blocks = Iterator[pl.DataFrame]


def sections(
    upload: Upload, pieces: Iterable[str], layout: TableLayout
) -> Iterator[tuple[TableLayout, Blocks]]:
    """The blocks of lines under each header. Joined files may differ in their columns."""
    for its, group in groupby(_laid_out(upload, pieces, layout), key=lambda pair: pair[0]):
        yield its, (block for _, block in group)


def _laid_out(
    upload: Upload, pieces: Iterable[str], layout: TableLayout
) -> Iterator[tuple[TableLayout, pl.DataFrame]]:
    with upload.until_refused():
        for block in line_blocks(upload, pieces):
            block = block.slice(block["line"].search_sorted(layout.first_line))
            lines, start = block["raw"], 0
            worded = ((lines < "0") | (lines >= ":")).arg_true()  # no header starts with a digit
            for at in worded.filter(lines.gather(worded).str.contains("(?i)job[ _]?id")):
                line = lines[at].removeprefix("\ufeff")
                if line in layout.header or is_remark(line):
                    continue
                below = lines[at + 1] if at + 1 < len(lines) else ""
                found = header_layout(line, below, block["line"][at], layout.kind)
                if found and is_whole_header(found):
                    yield layout, block[start:at].with_columns(last=True)
                    layout, start = found, at + 1
            yield layout, block.slice(start)


def table_frames(
    upload: Upload, blocks: Blocks, layout: TableLayout, wanted: Collection[str]
) -> Iterator[pl.DataFrame]:
    """Frames of `line`, `raw`, `fault`, `last` and the wanted columns that the table has."""
    places = {name: at for at, name in reversed(list(enumerate(layout.columns))) if name in wanted}
    schema = {"line": pl.Int64} | dict.fromkeys(("raw", "fault", *places), pl.String)
    joiner = _LineJoiner(upload, layout)
    nearby = NearbyNames({name: at for name, at in places.items() if name in layout.kind.names})

    def frame_from(rows: list[TableRow]) -> pl.DataFrame:
        for row in rows:
            if len(row.readings) == 1 and not row.fault:
                nearby.add_row(row.readings[0])
        resolved = ((row, None if row.fault else settled(upload, row, nearby)) for row in rows)
        found = [
            (row.line, row.text, row.fault, *(cells and cells[at] for at in places.values()))
            for row, cells in resolved
        ]
        return pl.DataFrame(found, schema, orient="row")

    for block in blocks:
        cells = block["raw"].str.split(layout.separator)
        odd = (cells.list.len() != len(layout.columns)) | block["open"] | layout.by_spaces
        taken = {
            at: cells.list.get(at, null_on_oob=True) for at in {layout.key_at, *places.values()}
        }
        if not all_integers(taken[layout.key_at]):
            odd |= ~taken[layout.key_at].str.contains(r"^ *[0-9]")
        if layout.key_at:
            odd |= block["raw"].str.starts_with("#")
        if layout.quoted:
            odd |= block["raw"].str.contains('"', literal=True)
        # An odd line may be one record with a neighbour, and so may a block's first and last.
        is_last = block["last"].any()
        odd |= odd.shift(-1, fill_value=not is_last) | odd.shift(1, fill_value=True)
        plain = block.select("line", "raw", fault=pl.lit(None, pl.String)).with_columns(
            taken[at].alias(name) for name, at in places.items()
        )
        rows = list(joiner.feed(block.filter(odd).drop("last").iter_rows()))
        rows += joiner.rest() if is_last or not odd[-1:].all() else []
        if rows and rows[-1].open and not rows[-1].fault:
            note(upload, "the last line has no end, so its last value may be cut", 1, rows[-1].line)
        nearby.add_block(clean := plain.filter(~odd))
        frame = pl.concat([frame_from(rows), clean], rechunk=False)
        frame = frame if frame["line"].is_sorted() else frame.sort("line")
        yield frame.with_columns(last=is_last)
    if rows := joiner.rest():
        yield frame_from(rows).with_columns(last=True)


class _LineJoiner:
    """Joins the lines of a record whose texts hold line breaks, and drops what is no record."""

    def __init__(self, upload: Upload, layout: TableLayout) -> None:
        self._upload = upload
        self._layout = layout
        self._texts = {at for at, name in enumerate(layout.columns) if name in layout.kind.texts}
        last_texts = takewhile(layout.kind.texts.__contains__, reversed(layout.columns))
        self._ends_with_script = SCRIPT in last_texts
        self._blank = re.compile(rf'(?:{re.escape(layout.separator)}|[\s":-])*+')
        self._parts: list[TableRow] = []
        self._held: TableRow | None = None

    def feed(self, lines: Iterable[tuple[int, str, bool]]) -> Iterator[TableRow]:
        for line in lines:
            row = TableRow(self._layout, *line)
            if self._held and (joined := self._joined(self._held, row)):
                self._held = joined
                self._parts.append(row)
            elif not self._is_noise(row):
                yield from self.rest()
                self._held, self._parts = row, [row]

    def rest(self) -> list[TableRow]:
        """Lines that make no record together may each be one."""
        held, self._held = self._held, None
        if held and held.cells is None and any(part.cells for part in self._parts):
            return [part for part in self._parts if not self._is_noise(part)]
        return [held] if held else []

    def _is_noise(self, row: TableRow) -> bool:
        if self._is_header(row) or self._blank.fullmatch(row.text):
            return True
        return is_remark(row.text) and not (0 in self._texts and row.is_record)

    def _is_header(self, row: TableRow) -> bool:
        return row.text.removeprefix("\ufeff") in self._layout.header

    def _joined(self, held: TableRow, row: TableRow) -> TableRow | None:
        """Both as one row, if the second goes on from the first."""
        layout = self._layout
        too_long = len(held.text) + len(row.text) > MAX_RECORD_CHARS
        if too_long or row.line - held.line >= MAX_LINES_IN_RECORD or self._is_header(row):
            return None
        both = TableRow(layout, held.line, f"{held.text}\n{row.text}", row.open)
        if layout.spans:
            within = len(both.text.encode()) <= layout.spans[-1].stop + 1
            apart = held.is_record or row.is_record
            return both if within and not apart and layout.aligned_cells(both.text) else None
        if held.in_quotes:
            whole = row.text.count(layout.separator) >= len(layout.columns) - 1
            return None if whole and row.is_record else both
        if layout.by_spaces or not self._texts:
            return None
        if held.surplus == row.surplus == 0 and not (self._ends_with_script and held.is_record):
            return None
        if held.is_record:
            return self._noted(both, row) if self._goes_on_from_a_record(row) else None
        if self._texts.isdisjoint(held.ends_in):
            return None
        has_key = self._starts_a_record(held)
        if row.is_record:
            return self._noted(both, held) if both.is_record and not has_key else None
        return None if has_key and self._starts_a_record(row) and not both.is_record else both

    def _goes_on_from_a_record(self, row: TableRow) -> bool:
        if len(self._layout.columns) - 1 not in self._texts or self._is_noise(row):
            return False
        if len(row.pieces) == 1:
            return not (row.open and row.ends_in and self._layout.key_at == 0)
        return self._ends_with_script and not self._starts_a_record(row)

    def _starts_a_record(self, row: TableRow) -> bool:
        return len(row.pieces) > 1 and any(at >= self._layout.key_at for at in row.ends_in)

    def _noted(self, both: TableRow, stray: TableRow) -> TableRow:
        note(self._upload, "a line that is no record was read as part of a text", 1, stray.line)
        return both

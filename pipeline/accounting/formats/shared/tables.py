"""Tables as programs print them and spreadsheets save them: separated, quoted or aligned."""

import csv
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import polars as pl

from pipeline.accounting.formats.shared.lines import line_blocks
from pipeline.accounting.formats.shared.normaliser import note
from pipeline.ingest.uploads import CUT_SHORT, Upload

SEPARATORS = ("|", "\x1f", "\t", ";", ",")
HEADER_WITHIN_LINES = 30
MAX_LINES_IN_RECORD = 100

_SEPARATOR = re.compile(r'(?<=[A-Za-z" ])(?:\t|[^\w" ]+)')
_RULE = re.compile(r" *-+( +-+)+ *")


@dataclass(frozen=True)
class TableLayout:
    columns: tuple[str, ...]
    """As `column_key` spells them."""
    separator: str = "|"
    quoted: bool = False
    spans: tuple[slice, ...] = ()
    """Where the columns of an aligned table stand, in bytes."""
    header: tuple[str, ...] = ()
    """The lines that name the columns, which joined files repeat."""
    first_line: int = 1
    free: tuple[str, ...] = ()
    """The columns of users' text, which may hold separators and line breaks, likeliest first."""
    shapes: Mapping[str, re.Pattern[str]] = field(default_factory=dict)
    """What other columns look like, to tell where a stray separator belongs."""

    def cells(self, text: str) -> list[str]:
        if self.spans:
            raw = text.encode()
            return [raw[span].decode(errors="replace").strip() for span in self.spans]
        if self.quoted and '"' in text:
            with suppress(csv.Error):  # a line break outside quotes: sacct's own, unquoted
                return next(csv.reader([text], delimiter=self.separator, skipinitialspace=True))
        return text.split(self.separator)

    def fits(self, cells: Sequence[str]) -> bool:
        named = zip(self.columns, cells, strict=False)
        return all(self.shapes[n].fullmatch(c.strip()) for n, c in named if n in self.shapes)


def column_key(name: str) -> str:
    """`Job ID`, `job_id` and `JobID%20` are all `jobid`, but `cpu_s` is not `cpus`."""
    return re.sub(r"%.*|\W|_(?!s$)", "", name.strip().lower().replace(" ", "_"))


def headed(head: str, known: Collection[str]) -> TableLayout | None:
    """The layout under the first line that names at least two of the known columns."""
    lines = head.split("\n", HEADER_WITHIN_LINES)[:HEADER_WITHIN_LINES]
    for number, (line, below) in enumerate(zip(lines, [*lines[1:], ""], strict=True), 1):
        if len(line) > 10_000:
            continue
        if _RULE.fullmatch(below):
            spans = tuple(slice(*dashes.span()) for dashes in re.finditer("-+", below))
            layouts = [TableLayout((), spans=spans, header=(line, below), first_line=number + 2)]
        else:
            layouts = [
                replace(_separated(separator, line), header=(line,), first_line=number + 1)
                for separator in dict.fromkeys(_SEPARATOR.findall(line)[:5])
            ]
        for layout in layouts:
            columns = tuple(map(column_key, layout.cells(line)))
            if len(set(columns).intersection(known)) >= 2:
                return replace(layout, columns=columns)
    return None


def headless(head: str, columns: Iterable[str]) -> TableLayout | None:
    """The layout by which most of the first lines have these columns, if any line has."""
    names = tuple(map(column_key, columns))
    lines = [line[:100_000] for line in head.split("\n", 20)[:20] if line.strip()]
    options = []
    for separator in SEPARATORS:
        layout = _separated(separator, "".join(lines[:1]))
        rows = [layout.cells(line) for line in lines]
        # `sacct -p` ends each line with one more separator.
        closed = len(rows) > 0 and all(len(r) != len(names) and not r[-1].strip() for r in rows)
        layout = replace(layout, columns=(*names, "") if closed else names)
        exact = sum(len(row) == len(layout.columns) for row in rows)
        options.append((exact, sum(len(row) >= len(layout.columns) for row in rows), layout))
    _, long_enough, best = max(options, key=lambda option: option[:2])
    return best if long_enough else None


def _separated(separator: str, line: str) -> TableLayout:
    quoted = len(separator) == 1 and (separator in "\t;," or line.startswith('"'))
    return TableLayout((), separator, quoted)


def table_frames(
    upload: Upload, pieces: Iterable[str], layout: TableLayout, wanted: Collection[str]
) -> Iterator[pl.DataFrame]:
    """Frames of `line`, `raw`, `fault`, `last` and the wanted columns that the table has."""
    places = {name: at for at, name in reversed(list(enumerate(layout.columns))) if name in wanted}
    schema = {"line": pl.Int64} | dict.fromkeys(("raw", "fault", *places), pl.String)
    joiner = _LineJoiner(upload, layout)

    def frame_from(rows: Iterable["_Row"]) -> pl.DataFrame:
        resolved = ((row, *_resolve(layout, row)) for row in rows)
        found = [
            (row.line, row.text, fault, *(None if fault else cells[at] for at in places.values()))
            for row, cells, fault in resolved
        ]
        return pl.DataFrame(found, schema, orient="row")

    for block in line_blocks(upload, pieces):
        block = _data_lines(block, layout)
        cells = block["raw"].str.split(layout.separator)
        odd = (cells.list.len() != len(layout.columns)) | block["open"] | bool(layout.spans)
        if layout.quoted:
            odd |= block["raw"].str.contains('"', literal=True)
        # An odd line may continue the one before it, and the next block may continue the last.
        is_last = block["last"].any()
        odd |= odd.shift(-1, fill_value=not is_last)
        plain = block.select("line", "raw", fault=pl.lit(None, pl.String)).with_columns(
            cells.list.get(at, null_on_oob=True).alias(name) for name, at in places.items()
        )
        rows = list(joiner.feed(block.filter(odd).drop("last").iter_rows()))
        rows += joiner.rest() if is_last else []
        if rows and rows[-1].open and not _resolve(layout, rows[-1])[1]:
            note(upload, "the last line has no end, so its last value may be cut", 1, rows[-1].line)
        frame = pl.concat([frame_from(rows), plain.filter(~odd)], rechunk=False)
        frame = frame if frame["line"].is_sorted() else frame.sort("line")
        yield frame.with_columns(last=is_last)
    if rows := joiner.rest():
        yield frame_from(rows).with_columns(last=True)


def _data_lines(block: pl.DataFrame, layout: TableLayout) -> pl.DataFrame:
    raw = pl.col("raw")
    empty = raw.str.contains(f'^(?:{pl.escape_regex(layout.separator)}|[ "])*$')
    headers = (raw == f"{mark}{line}" for line in layout.header for mark in ("", "\ufeff"))
    return block.filter(pl.col("line") >= layout.first_line, ~pl.any_horizontal(empty, *headers))


@dataclass
class _Row:
    line: int
    text: str
    open: bool


class _LineJoiner:
    """Joins the lines of a record in which a user's text holds line breaks."""

    def __init__(self, upload: Upload, layout: TableLayout) -> None:
        self._upload = upload
        self._layout = layout
        self._held: _Row | None = None

    def feed(self, lines: Iterable[tuple[int, str, bool]]) -> Iterator[_Row]:
        for line, text, is_open in lines:
            held = self._held
            if held and self._continues(held, line, text, is_open):
                self._held = _Row(held.line, f"{held.text}\n{text}", is_open)
                continue
            yield from self.rest()
            self._held = _Row(line, text, is_open)

    def rest(self) -> list[_Row]:
        held, self._held = self._held, None
        return [held] if held else []

    def _continues(self, held: _Row, line: int, text: str, is_open: bool) -> bool:
        layout, width = self._layout, len(self._layout.columns)
        if layout.spans or line - held.line >= MAX_LINES_IN_RECORD or len(held.text) > 50_000:
            return False
        if layout.quoted and _in_quotes(layout, held.text):
            return len(text) < 50_000 and text.count(layout.separator) < width - 1
        if text.count(layout.separator) >= width - 1:
            return False
        before, after = layout.cells(held.text), text.split(layout.separator)
        broken = layout.columns[len(before) - 1] if len(before) <= width else None
        if broken not in layout.free or len(before) + len(after) - 1 > width:
            return False
        if is_open and layout.columns[0] in layout.shapes and layout.fits(after[:1]):
            return False
        if len(after) == 1:
            note(self._upload, "a line without separators was read as part of a name", 1, line)
        return True


def _in_quotes(layout: TableLayout, text: str) -> bool:
    closed = re.sub(rf'(?:^|(?<={re.escape(layout.separator)})) *"(?:[^"]|"")*+"', "", text)
    return any(cell.lstrip().startswith('"') for cell in closed.split(layout.separator))


def _resolve(layout: TableLayout, row: _Row) -> tuple[list[str], str | None]:
    """A row's cells, or why it has none."""
    cells = layout.cells(row.text)
    surplus = len(cells) - len(layout.columns)
    if row.open and (surplus < 0 or _cut(layout, row.text, cells)):
        return [], CUT_SHORT
    if surplus == 0:
        return cells, None
    # With commas, TRES and host lists have strays too. Very many are two records run together.
    if 0 < surplus <= max(4, len(layout.columns) - 2) and layout.separator != ",":
        readings = [
            [
                *cells[:at],
                layout.separator.join(cells[at:][: surplus + 1]),
                *cells[at:][surplus + 1 :],
            ]
            for at in (layout.columns.index(n) for n in layout.free if n in layout.columns)
        ]
        readings = [reading for reading in readings if layout.fits(reading)]
        fixed = [at for at, name in enumerate(layout.columns) if name not in layout.free]
        if len({tuple(reading[at] for at in fixed) for reading in readings}) == 1:
            return readings[0], None
    return [], f"it has {len(cells)} fields where the columns call for {len(layout.columns)}"


def _cut(layout: TableLayout, text: str, cells: list[str]) -> bool:
    if layout.spans:
        return bool(len(text.encode()) < layout.spans[-1].stop)
    shape = layout.shapes.get(layout.columns[-1])
    spoilt = shape is not None and not (cells[-1] and shape.fullmatch(cells[-1].strip()))
    return spoilt or (layout.quoted and _in_quotes(layout, text))

"""How a table is laid out: separated, quoted, aligned, or padded with spaces."""

import csv
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import accumulate, islice, pairwise

from pipeline.ingest.asides import is_prompt

SEPARATORS = ("|", "\x1f", "\t", ";", ",")
HEADER_WITHIN_LINES = 30
MAX_COMMENT_LINES = 500
"""Above a header."""

_SEPARATOR = re.compile(r'(?<=[A-Za-z" ])(?:\t|[^\w" ]+)')
_RULE = re.compile(r" *-+( +-+)+ *")
_REMARK = re.compile(r"#|```|[%>] ")


@dataclass(frozen=True, eq=False)
class TableKind:
    """What is known of a program's columns. All are named as `column_key` spells them."""

    known: Collection[str]
    """Those that are read."""
    keys: tuple[str, ...]
    """Those that start with a digit in every record, best first."""
    end: str
    shapes: Mapping[str, re.Pattern[str]]
    """What values look like, to tell where a stray separator belongs."""
    texts: Mapping[str, re.Pattern[str]] = field(default_factory=dict)
    """Users' text, which may hold separators and line breaks: likeliest first, as it mostly is."""
    barred: tuple[str, ...] = ()
    """The texts in which a bar is usual, most usual first."""
    names: tuple[str, ...] = ()
    """The columns whose values recur, and so tell a right reading of a row from a wrong one."""
    lists: Mapping[str, re.Pattern[str]] = field(default_factory=dict)
    """What other values look like when they hold commas or spaces."""
    widths: Mapping[str, int] = field(default_factory=dict)
    """In the program's aligned output."""

    def spelt_out(self, name: str) -> str:
        """The first column whose name starts so."""
        key = column_key(name)
        if not key or key in self.widths:
            return key
        return next((column for column in self.widths if column.startswith(key)), key)


@dataclass(frozen=True)
class TableLayout:
    kind: TableKind
    columns: tuple[str, ...] = ()
    separator: str = "|"
    quoted: bool = False
    spans: tuple[slice, ...] = ()
    """Where the columns of an aligned table stand, in bytes."""
    header: tuple[str, ...] = ()
    """The lines that name the columns, which joined files repeat."""
    first_line: int = 1

    @property
    def by_spaces(self) -> bool:
        return self.separator[0] == " "

    @property
    def key_at(self) -> int:
        return next((self.columns.index(key) for key in self.kind.keys if key in self.columns), 0)

    def cells(self, text: str) -> list[str]:
        if self.spans and (aligned := self.aligned_cells(text)):
            return aligned
        if self.by_spaces or (self.separator == "\t" and "\t" not in text):
            for cells in _spaced_cells(text, "".join(self.header[:1])):
                if len(cells) == len(self.columns) and self.fits(cells):
                    return cells
        if self.quoted and '"' in text and (unquoted := self.unquoted_cells(text)):
            return unquoted
        return text.split(self.separator)

    def aligned_cells(self, text: str) -> list[str] | None:
        raw = text.encode()
        if any(raw[span.stop : span.stop + 1].strip() for span in self.spans):
            return None
        return [raw[span].decode(errors="replace").strip() for span in self.spans]

    def unquoted_cells(self, text: str) -> list[str] | None:
        if len(self.separator) == 1:
            with suppress(csv.Error):  # a line break outside quotes: sacct's own, unquoted
                return next(csv.reader([text], delimiter=self.separator, skipinitialspace=True))
        return None

    def fits(self, cells: Sequence[str], start: int = 0) -> bool:
        shapes, named = self.kind.shapes, zip(self.columns[start:], cells, strict=False)
        return all(shapes[n].fullmatch(cell.strip()) for n, cell in named if n in shapes)


def _spaced_cells(text: str, header: str) -> Iterator[list[str]]:
    """The ways to split a line that was padded, or whose tabs became spaces."""
    yield text.split("\t")
    yield re.split("  +", text.strip())
    starts = [name.start() for name in re.finditer(r"\S+", header)]
    if not any(text[start - 1 : start].strip() for start in starts[1:]):
        yield [text[start:stop].strip() for start, stop in pairwise([0, *starts[1:], len(text)])]
    for tab_stop in (8, 4):
        cells = _with_tabs(text, tab_stop).split("\t")
        yield cells + [""] * (len(starts) - len(cells))
    yield text.split()


def _with_tabs(text: str, stop: int) -> str:
    def tabs(gap: re.Match[str]) -> str:
        return gap[0] if gap.end() % stop else "\t" * (gap.end() // stop - gap.start() // stop)

    return re.sub(" +", tabs, text)


def column_key(name: str) -> str:
    """`Job ID`, `job_id` and `JobID%20` are all `jobid`, but `cpu_s` is not `cpus`."""
    return re.sub(r"%.*|\W|_(?!s$)", "", name.strip().lower().replace(" ", "_"))


def is_remark(line: str) -> bool:
    """Whether it looks like a comment, a shell's prompt, or a fence around code."""
    return bool(_REMARK.match(line) or is_prompt(line))


def first_lines(head: str) -> list[str]:
    """Those that may be records."""
    lines = (found[0][:100_000] for found in re.finditer(".+", head))
    return list(islice((line for line in lines if line.strip() and not is_remark(line)), 20))


def headed(head: str, kind: TableKind) -> TableLayout | None:
    """The layout under the first line that names at least two of the known columns.

    A comment does only if it stands directly above records that fit it.
    """
    lines = head.split("\n", MAX_COMMENT_LINES)[:MAX_COMMENT_LINES]
    tried = 0
    for number, (line, below) in enumerate(pairwise([*lines, ""]), 1):
        if not is_remark(line):
            if layout := header_layout(line, below[:100_000], number, kind):
                return layout
            if (tried := tried + 1) == HEADER_WITHIN_LINES:
                break
        elif line[0] == "#" and len(below) < 100_000 and not is_remark(below):
            layout = header_layout(line[1:].lstrip(), below, number, kind)
            if layout and is_whole_header(layout) and _fitting(layout, [below]):
                return replace(layout, header=(line,))
    return None


def header_layout(line: str, below: str, number: int, kind: TableKind) -> TableLayout | None:
    """The layout under this line, if it is a header."""
    if len(line) > 10_000:
        return None
    plain = TableLayout(kind, header=(line,), first_line=number + 1)
    if _RULE.fullmatch(below):
        spans = tuple(slice(*dashes.span()) for dashes in re.finditer("-+", below))
        layout = replace(plain, separator=" ", spans=spans, header=(line, below))
        columns = tuple(map(kind.spelt_out, layout.aligned_cells(line) or ()))
        if len(set(columns).intersection(kind.known)) >= 2:
            return replace(layout, columns=columns)
    for separator in dict.fromkeys(_SEPARATOR.findall(line)[:5]):
        layout = _separated(plain, separator, line)
        names = (layout.quoted and layout.unquoted_cells(line)) or line.split(separator)
        layout = replace(layout, columns=tuple(map(column_key, names)))
        if len(set(layout.columns).intersection(kind.known)) >= 2:
            return _quoted_if_need_be(layout, below)
    gap = min(re.findall(" +", line.strip()), default=" ")
    layout = replace(plain, separator=gap, columns=tuple(map(column_key, line.split())))
    return layout if is_whole_header(layout) else None


def is_whole_header(layout: TableLayout) -> bool:
    """Whether it is too much like a header to be a title, a command or a user's text."""
    kind, columns = layout.kind, layout.columns
    starts_well = not columns[:1] or columns[0] in ("", *kind.known, *kind.widths)
    return starts_well and kind.end in columns and any(key in columns for key in kind.keys)


def headless(head: str, names: Iterable[str], kind: TableKind) -> TableLayout | None:
    """The layout by which most of the first lines have these columns, if any line has."""
    names = list(names)
    plain, lines = TableLayout(kind, tuple(map(kind.spelt_out, names))), first_lines(head)
    options = []
    for separator in SEPARATORS:
        layout = _separated(plain, separator, "".join(lines[:1]))
        # `sacct -p` ends each line with one more separator.
        closed = [line for line in lines if line.rstrip(" ").endswith(separator)]
        options += [(replace(layout, columns=(*layout.columns, "")), closed), (layout, lines)]
    scored = [(_score(layout, its), layout) for layout, its in options]
    spaced = replace(plain, separator=" ")
    for layout in (replace(spaced, spans=_spans(names, kind)), spaced):
        scored.append(((_fitting(layout, lines), 0, 0), layout))
    score, best = max(scored, key=lambda option: option[0])
    return _quoted_if_need_be(best, lines[0]) if any(score) else None


def _spans(names: list[str], kind: TableKind) -> tuple[slice, ...]:
    """Each column has its usual width, or the one after `%`, and then a space."""
    asked = (re.search(r"%-?(\d{1,5})", name) for name in names)
    widths = [
        int(width[1]) if width else kind.widths.get(kind.spelt_out(name), 10)
        for name, width in zip(names, asked, strict=True)
    ]
    ends = accumulate(width + 1 for width in widths)
    return tuple(slice(end - 1 - width, end - 1) for end, width in zip(ends, widths, strict=True))


def _score(layout: TableLayout, lines: list[str]) -> tuple[int, int, int]:
    width = len(layout.columns)
    lines = [line for line in lines if layout.separator in line]
    counts = [len(layout.cells(line)) for line in lines]
    return _fitting(layout, lines), counts.count(width), sum(count >= width for count in counts)


def _fitting(layout: TableLayout, lines: list[str]) -> int:
    rows = map(layout.aligned_cells if layout.spans else layout.cells, lines)
    return sum(len(row) == len(layout.columns) and layout.fits(row) for row in rows if row)


def _separated(layout: TableLayout, separator: str, line: str) -> TableLayout:
    quoted = len(separator) == 1 and (separator in "\t;," or line.startswith('"'))
    return replace(layout, separator=separator, quoted=quoted)


def _quoted_if_need_be(layout: TableLayout, line: str) -> TableLayout:
    """Quotes around a time or a state are not the user's."""
    named = zip(layout.columns, line.split(layout.separator), strict=False)
    quoted = any(re.fullmatch('".+"', cell) for name, cell in named if name in layout.kind.shapes)
    return replace(layout, quoted=True) if quoted and len(layout.separator) == 1 else layout

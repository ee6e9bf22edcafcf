"""A table's row and its cells, where users' unquoted text holds separators and line breaks."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

from pipeline.accounting.formats.shared.layouts import TableLayout
from pipeline.ingest.uploads import CUT_SHORT

MAX_STRAY_SEPARATORS = 200
MAX_READINGS = 32
"""Of one row. The likeliest are kept."""


class _Reading(NamedTuple):
    """One way to give a row's first pieces to its first columns."""

    oddities: int
    """Texts that do not look as they mostly do."""
    cost: int
    bounds: tuple[int, ...]


_Ties = dict[tuple[str, ...], _Reading]
"""Equally odd readings, by the values that they give, users' texts aside."""


@dataclass
class TableRow:
    layout: TableLayout
    line: int
    text: str
    open: bool

    @cached_property
    def pieces(self) -> list[str]:
        return self.layout.cells(self.text)

    @property
    def surplus(self) -> int:
        return len(self.pieces) - len(self.layout.columns)

    @property
    def cells(self) -> list[str] | None:
        """One for each column, in the likeliest reading."""
        return self.readings[0] if self.readings else None

    @cached_property
    def readings(self) -> list[list[str]]:
        """The ways to give each column a cell. Several differ only in names and users' texts."""
        layout, width = self.layout, len(self.layout.columns)
        if not self.surplus and "\n" not in self.text:
            in_doubt = layout.by_spaces and not layout.spans and not layout.fits(self.pieces)
            return [] if in_doubt else [self.pieces]
        unquoted = layout.unquoted_cells(self.text) if '"' in self.text else None
        if unquoted and len(unquoted) == width and layout.fits(unquoted):
            return [unquoted]
        if not self.surplus:
            return [self.pieces]
        if not 0 < self.surplus <= MAX_STRAY_SEPARATORS or layout.spans or self._run_together():
            return []
        if not self._may_end_well():
            return []
        *_, last = self._readings(whole=True)
        found = [
            [layout.separator.join(self.pieces[a:b]) for a, b in pairwise(reading.bounds)]
            for reading in sorted(last.get(len(self.pieces), {}).values())
        ]
        kind = layout.kind
        named = zip(layout.columns, *found, strict=False)
        in_doubt_at = {name for name, *cells in named if len(set(cells)) > 1 and name in kind.known}
        return [] if in_doubt_at.difference(kind.names, kind.texts) else found

    @cached_property
    def is_record(self) -> bool:
        return self.cells is not None and self.layout.fits(self.cells)

    @cached_property
    def ends_in(self) -> list[int]:
        """The columns in which it may end, if it is the start of a record."""
        if self.surplus > MAX_STRAY_SEPARATORS:
            return []
        found = enumerate(self._readings(whole=False))
        return [at for at, readings in found if len(self.pieces) in readings]

    @property
    def in_quotes(self) -> bool:
        if not (self.layout.quoted and self.text.count('"') % 2):
            return False
        separator = self.layout.separator
        closed = re.sub(rf'(?:^|(?<={re.escape(separator)})) *"(?:[^"]|"")*+"', "", self.text)
        return any(cell.lstrip().startswith('"') for cell in closed.split(separator))

    @cached_property
    def fault(self) -> str | None:
        if self.open and (self.surplus < 0 or self._cut()):
            return CUT_SHORT
        if self.cells is not None:
            return None
        width = len(self.layout.columns)
        if self.layout.by_spaces:
            return f"its spaces do not show {width} columns; save it with a separator"
        return f"it has {len(self.pieces)} fields where the columns call for {width}"

    def _cut(self) -> bool:
        layout = self.layout
        if layout.spans:
            return bool(len(self.text.encode()) < layout.spans[-1].stop)
        return not layout.fits(self.pieces[-1:], len(layout.columns) - 1) or self.in_quotes

    def _may_end_well(self) -> bool:
        """A quick refusal: the last piece must suit the last column, unless that is a list."""
        layout, last = self.layout, len(self.layout.columns) - 1
        may_be_a_list = layout.columns[last] in layout.kind.lists and layout.separator in ", "
        return may_be_a_list or layout.fits(self.pieces[-1:], last)

    def _run_together(self) -> bool:
        """Two records, of which the first has lost its line end."""
        layout, rest = self.layout, len(self.layout.columns) - 1
        if self.surplus < rest or not any(n in layout.kind.shapes for n in layout.columns[1:-1]):
            return False
        if layout.fits(["word"] * (rest - 1), 1):  # only the last column can tell
            joint = self.pieces[rest][:100]
            if not any(layout.fits([joint[:stop]], rest) for stop in range(len(joint) + 1)):
                return False
        return layout.fits(self.pieces[:rest]) and layout.fits(self.pieces[-rest:], 1)

    def _readings(self, *, whole: bool) -> Iterator[dict[int, _Ties]]:
        """After each column, the best readings for each number of pieces used up."""
        layout, kind, pieces = self.layout, self.layout.kind, self.pieces
        text, gap = layout.separator.join(pieces), len(layout.separator)
        offsets = [0, *accumulate(len(piece) + gap for piece in pieces)]
        readings: dict[int, _Ties] = {0: {(): _Reading(0, 0, (0,))}}
        for at, name in enumerate(layout.columns):
            usual = kind.texts.get(name)
            stray_cost = list(kind.texts).index(name) + 1 if usual else 0
            limit = at + 1 + self.surplus if whole else len(pieces)
            before, readings = readings, {}
            if usual and not whole:  # from its first start, a text reaches all that it can
                before = dict(sorted(before.items())[:1])
            is_fact = whole and not usual and name in kind.known
            for start, ties in before.items():
                for stop in range(start + 1, limit + 1) if usual else self._stops(at, start, limit):
                    place = offsets[start], offsets[stop] - gap
                    is_odd = bool(usual and not usual.fullmatch(text, *place))
                    fact = (text[slice(*place)],) if is_fact else ()
                    strays = (stop - start - 1) * stray_cost
                    for facts, (oddities, cost, bounds) in ties.items():
                        new = _Reading(oddities + is_odd, cost + strays, (*bounds, stop))
                        _offer(readings.setdefault(stop, {}), facts + fact, new)
            yield readings

    def _stops(self, at: int, start: int, limit: int) -> Iterator[int]:
        """Where a column that is no user's text may end, if it starts at this piece."""
        layout, pieces = self.layout, self.pieces
        if start < limit and "\n" not in pieces[start] and layout.fits([pieces[start]], at):
            yield start + 1
        if (listed := layout.kind.lists.get(layout.columns[at])) and layout.separator in ", ":
            for stop in range(start + 2, limit + 1):
                if listed.fullmatch(layout.separator.join(pieces[start:stop])):
                    yield stop
                elif stop > start + 2:  # `CANCELLED by 0` is the one with a start that is no value
                    break


def _offer(ties: _Ties, facts: tuple[str, ...], new: _Reading) -> None:
    fewest = next(iter(ties.values()), new).oddities
    if new.oddities > fewest:
        return
    if new.oddities < fewest:
        ties.clear()
    if facts not in ties or new.cost < ties[facts].cost:
        ties[facts] = new
    if len(ties) > MAX_READINGS:
        del ties[max(ties, key=ties.__getitem__)]

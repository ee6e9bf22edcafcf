"""Choose among the readings of a row whose stray separators may belong to several texts."""

from collections.abc import Callable, Sequence

import polars as pl

from pipeline.accounting.formats.shared.normaliser import note
from pipeline.accounting.formats.shared.rows import TableRow
from pipeline.ingest.uploads import Upload


class NearbyNames:
    """The users, accounts and so on of rows that are beyond doubt. They are gathered on demand."""

    def __init__(self, places: dict[str, int]) -> None:
        self._places = places
        self._names: dict[str, set[str]] = {name: set() for name in places}
        self._unread: list[pl.DataFrame] = []

    def add_block(self, clean: pl.DataFrame) -> None:
        """Only the latest two blocks wait to be read."""
        self._unread = [*self._unread[-1:], clean]

    def add_row(self, cells: list[str]) -> None:
        for name, at in self._places.items():
            self._names[name].add(cells[at])

    def count_in(self, cells: list[str]) -> tuple[int]:
        while self._unread:
            clean = self._unread.pop()
            for name, known in self._names.items():
                known.update(clean[name].unique())
        named = ((cells[at], self._names[name]) for name, at in self._places.items())
        return (sum(bool(cell.strip()) and cell in known for cell, known in named),)


def settled(upload: Upload, row: TableRow, nearby: NearbyNames) -> Sequence[str | None]:
    """The row's cells. Those that stay in doubt are None, and the user hears of every choice."""
    layout, readings = row.layout, row.readings
    if len(readings) == 1:
        return readings[0]
    if len(readings := _best(readings, nearby.count_in)) == 1:
        how = "it was read to suit the names in other rows"
    elif len(readings := _best(readings, lambda cells: _usual_bars(row, cells))) == 1:
        how = "it was given to the text that usually has one, so check the user and account"
    else:
        how = "the values that depend on it were left empty"
    note(upload, f"a stray {layout.separator!r} suits several columns; {how}", 1, row.line)
    return [same[0] if len(set(same)) == 1 else None for same in zip(*readings, strict=True)]


def _best(
    readings: list[list[str]], score: Callable[[list[str]], tuple[int, ...]]
) -> list[list[str]]:
    top = max(map(score, readings))
    return [cells for cells in readings if score(cells) == top]


def _usual_bars(row: TableRow, cells: list[str]) -> tuple[int, ...]:
    named = dict(zip(row.layout.columns, cells, strict=True))
    return tuple(named.get(name, "").count("|") for name in row.layout.kind.barred)

"""Many ads, kept as columns and updated in place."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.classad.columns import ALL_UNDEFINED, Column, MutableColumn, to_floats
from pipeline.classad.values import from_plain, is_all_strings

_MAX_COLUMNS = 512
_MAX_SPELLINGS = 100_000


class RowOrder(NamedTuple):
    """A table's rows, sorted by key."""

    rows: NDArray[np.intp]
    owners: NDArray[np.intp]
    """For each of those rows, its key's place in `keys`."""
    keys: NDArray[np.object_]


class AdTable:
    """Ads by key. A key may have several ads, and each ad is a row.

    A column is built when an expression first reads it, and kept up to date from then on.
    Row numbers depend on the order of past changes, so no result may depend on them.
    """

    def __init__(self) -> None:
        self.keys: list[str] = []
        """The key of each row."""
        self.layout = 0
        """Changes whenever rows are added, moved or removed."""
        self._ads: list[dict[str, Any]] = []
        self._rows: dict[str, list[int]] = {}
        self._cells: dict[str, MutableColumn] = {}
        self._spellings: dict[str, str] = {}
        self._order: RowOrder | None = None

    def __len__(self) -> int:
        return len(self._ads)

    def rows_of(self, key: str) -> list[int]:
        """In the order in which the ads were put."""
        return self._rows.get(key, [])

    def put(self, key: str, ads: Sequence[Mapping[str, Any]]) -> None:
        """Replace the key's ads. Their values are JSON's, or formulas, and must not change."""
        rows = self._rows.setdefault(key, [])
        while len(rows) > len(ads):
            self._drop(rows.pop())
        while len(rows) < len(ads):
            rows.append(len(self._ads))
            self._ads.append({})
            self.keys.append(key)
            self._resized()
        for row, ad in zip(rows, ads, strict=True):
            self._write(row, self._lowered(ad))
        if not rows:
            del self._rows[key]

    def update(self, key: str, attributes: Mapping[str, Any]) -> None:
        """Change some attributes in all of the key's ads."""
        changes = self._lowered(attributes)
        for row in self.rows_of(key):
            self._ads[row].update(changes)
            for name, value in changes.items():
                if cells := self._cells.get(name):
                    cells.put(row, from_plain(value))

    def remove(self, key: str) -> None:
        self.put(key, [])

    def ad(self, row: int) -> Mapping[str, Any]:
        """As it was put, by lower-case name."""
        return self._ads[row]

    def names(self) -> list[str]:
        """Of the attributes that any ad has, as they were spelt."""
        present = set().union(*self._ads)
        spelt = {name: spelling for spelling, name in sorted(self._spellings.items())[::-1]}
        return [spelt.get(name, name) for name in sorted(present)]

    def numbers(self, name: str) -> NDArray[np.float64]:
        return to_floats(self.column(name.lower()), len(self))

    def column(self, name: str) -> Column:
        """By lower-case name. It is good until the table next changes."""
        if not self._ads:
            return ALL_UNDEFINED
        cells = self._cells.get(name)
        if cells is None or (cells.pools and self._mostly_stale(cells)):
            if len(self._cells) >= _MAX_COLUMNS:
                self._cells.clear()
            cells = self._cells[name] = MutableColumn(lasting=True)
            cells.extend([from_plain(ad.get(name)) for ad in self._ads])
        return cells.column()

    def order(self) -> RowOrder:
        if self._order is None:
            keys = sorted(self._rows)
            groups = [self._rows[key] for key in keys]
            rows = np.array([row for group in groups for row in group], np.intp)
            owners = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
            self._order = RowOrder(rows, owners, np.array(keys, object))
        return self._order

    def _mostly_stale(self, cells: MutableColumn) -> bool:
        """A pool never forgets a value, so one that outgrows the table is started afresh."""
        return sum([len(pool.values) for pool in cells.pools.values()]) > 2 * len(self._ads) + 64

    def _lowered(self, ad: Mapping[str, Any]) -> dict[str, Any]:
        lower = self._spellings
        try:
            return {lower[name]: value for name, value in ad.items()}
        except KeyError:
            if len(lower) > _MAX_SPELLINGS:
                lower.clear()
            lower.update({name: name.lower() for name in ad})
            return self._lowered(ad)

    def _write(self, row: int, ad: dict[str, Any]) -> None:
        old, self._ads[row] = self._ads[row], ad
        for name, cells in self._cells.items():
            value: Any = ad.get(name)
            before = old.get(name)
            # Python holds 1 and 1.0 equal, and [1] and [1.0], which the language does not.
            if value is before or (
                value == before
                and (kind := type(value)) is type(before)
                and (kind is int or kind is str or (kind is list and is_all_strings(value)))
            ):
                continue
            cells.put(row, from_plain(value))

    def _drop(self, row: int) -> None:
        """Fill the gap with the last row."""
        ad, key = self._ads.pop(), self.keys.pop()
        if row < len(self._ads):
            moved = self._rows[key]
            moved[moved.index(len(self._ads))] = row
            self.keys[row] = key
            self._write(row, ad)
        self._resized()

    def _resized(self) -> None:
        self.layout += 1
        self._order = None
        for cells in self._cells.values():
            cells.resize(len(self._ads))

"""A value for each of many ads, split by type so that an operator works on whole arrays.

A column is a tuple of parts, at most one of each kind, which together cover each row once.
An array of length one stands for every row, so a constant is a column too.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pipeline.classad.costs import size_of
from pipeline.classad.values import (
    ERROR,
    AbsTime,
    Error,
    Record,
    RelTime,
    Value,
    fold,
    is_all_strings,
)

Array: TypeAlias = NDArray[Any]
Mask: TypeAlias = NDArray[np.bool_]

UNDEFINED, FAULT, BOOLEAN, INTEGER, REAL = range(5)
STRING, LIST, RECORD, ABSTIME, RELTIME, PENDING = range(5, 11)
NUMERIC = (BOOLEAN, INTEGER, REAL)
KINDS: dict[type, int] = {
    type(None): UNDEFINED,
    Error: FAULT,
    bool: BOOLEAN,
    int: INTEGER,
    float: REAL,
    str: STRING,
    tuple: LIST,
    Record: RECORD,
    AbsTime: ABSTIME,
    RelTime: RELTIME,
}
"""Anything else is PENDING: an expression that has yet to be evaluated."""

_DTYPES: dict[int, type] = {BOOLEAN: np.bool_, REAL: np.float64}
_MAX_REMEMBERED_TESTS = 256
_ZERO = np.zeros(1, np.int64)
_NO_OBJECTS: Array = np.zeros(0, object)


class ValuePool:
    """The distinct values that a part's codes stand for. It only grows."""

    def __init__(self, values: list[Value], *, lasting: bool = False) -> None:
        self.values = values
        self.lasting = lasting
        """Whether it is a table's, so that what is worked out of its values serves again."""
        self._sizes = _ZERO[:0]
        self._codes: dict[Hashable, int] = {}
        self._sort_keys = _NO_OBJECTS
        self._tests: dict[Hashable, MutableColumn] = {}

    def code(self, value: Value) -> int:
        # Python holds (1,), (1.0,) and (True,) equal, and the language does not.
        mixed = type(value) is tuple and not is_all_strings(value)
        code = self._codes.setdefault(id(value) if mixed else value, len(self.values))
        if code == len(self.values):
            self.values.append(value)
        return code

    def sort_keys(self) -> Array:
        """What each string, or each time, is compared by."""
        if new := self.values[len(self._sort_keys) :]:
            keys = [fold(value) if type(value) is str else value.seconds for value in new]
            self._sort_keys = np.concatenate([self._sort_keys, np.array(keys, object)])
        return self._sort_keys

    def sizes(self) -> Array:
        if new := self.values[len(self._sizes) :]:
            self._sizes = np.concatenate([self._sizes, np.array(list(map(size_of, new)))])
        return self._sizes

    def tested(self, key: Hashable, test: Callable[[Value], Value]) -> "Column":
        """The test's result for each value. Only values new since the last time are tested."""
        results = self._tests.pop(key, None) or MutableColumn()
        if results.size < len(self.values):
            results.extend([test(value) for value in self.values[results.size :]])
        self._tests[key] = results
        if len(self._tests) > _MAX_REMEMBERED_TESTS:
            del self._tests[next(iter(self._tests))]
        return results.column()


@dataclass(slots=True)
class ColumnPart:
    """The rows of a column that hold one kind of value. Never changed once made."""

    kind: int
    data: Array
    """Numbers, or codes into the pool. Outside `where` they are harmless and mean nothing."""
    where: Mask | None = None
    """None when the part is the whole column."""
    pool: ValuePool | None = None

    def decode(self, data: Array) -> list[Value]:
        if self.pool:
            return list(map(self.pool.values.__getitem__, data.tolist()))
        if self.kind in NUMERIC:
            return list(data.tolist())
        return [None if self.kind == UNDEFINED else ERROR] * len(data)


Column: TypeAlias = tuple[ColumnPart, ...]

ALL_UNDEFINED: Column = (ColumnPart(UNDEFINED, _ZERO),)
ALL_ERROR: Column = (ColumnPart(FAULT, _ZERO),)


class MutableColumn:
    """A column that is written in place. What `column` returns is good until the next write."""

    def __init__(self, *, lasting: bool = False) -> None:
        self.size = 0
        self._lasting = lasting
        self.pools: dict[int, ValuePool] = {}
        self._kinds = np.zeros(0, np.uint8)
        self._data: dict[int, Array] = {}
        self._column: Column | None = None

    def resize(self, size: int) -> None:
        """New rows are undefined."""
        if size > len(self._kinds):
            room = max(size, 2 * len(self._kinds))
            self._kinds = np.resize(self._kinds, room)
            self._data = {kind: np.resize(data, room) for kind, data in self._data.items()}
        self._kinds[self.size : size] = UNDEFINED
        self.size, self._column = size, None

    def put(self, row: int, value: Value) -> None:
        kind = KINDS.get(type(value), PENDING)
        if self._kinds.item(row) != kind:
            self._kinds[row], self._column = kind, None
        if kind >= BOOLEAN:
            data = self._data[kind] if kind in self._data else self._array(kind)
            data[row] = self.pools[kind].code(value) if kind >= STRING else value

    def extend(self, values: Sequence[Value]) -> None:
        start = self.size
        self.resize(start + len(values))
        kinds = [KINDS.get(type(value), PENDING) for value in values]
        self._kinds[start : self.size] = kinds
        for kind in set(kinds) - {UNDEFINED, FAULT}:
            data = self._array(kind)[start : self.size]
            own = [value for value, its in zip(values, kinds, strict=True) if its == kind]
            where = self._kinds[start : self.size] == kind
            data[where] = list(map(self.pools[kind].code, own)) if kind >= STRING else own

    def _array(self, kind: int) -> Array:
        if kind not in self._data:
            self._data[kind] = np.zeros(len(self._kinds), _DTYPES.get(kind, np.int64))
            if kind >= STRING:
                self.pools[kind] = ValuePool([], lasting=self._lasting)
        return self._data[kind]

    def column(self) -> Column:
        if self._column is None:
            kinds = self._kinds[: self.size]
            self._column = merge(
                ColumnPart(kind, self._data.get(kind, _ZERO)[: self.size], kinds == kind, pool)
                for kind in sorted({UNDEFINED, FAULT, *self._data})
                for pool in [self.pools.get(kind)]
            )
        return self._column


def constant(value: Value) -> Column:
    kind = KINDS.get(type(value), PENDING)
    if kind >= STRING:
        return (ColumnPart(kind, _ZERO, None, ValuePool([value])),)
    return (ColumnPart(kind, np.array([value]) if kind in NUMERIC else _ZERO),)


def from_values(values: Sequence[Value]) -> Column:
    cells = MutableColumn()
    cells.extend(values)
    return cells.column()


def numbers(values: Array, integer: bool = False) -> Column:
    """A column from an array of floats, in which NaN is undefined."""
    unknown = np.isnan(values)
    if integer:
        values = np.rint(np.fmin(np.fmax(values, -(2.0**62)), 2.0**62)).astype(np.int64)
    return unless((ColumnPart(INTEGER if integer else REAL, values),), unknown, ALL_UNDEFINED)


def to_floats(column: Column, size: int) -> NDArray[np.float64]:
    """A new array, with NaN wherever the value is not a number or a boolean."""
    floats = np.full(size, np.nan)
    for part in column:
        if part.kind in NUMERIC:
            np.copyto(floats, part.data, where=True if part.where is None else part.where)
    return floats


def to_values(column: Column, size: int) -> list[Value]:
    values: list[Value] = [None] * size
    for part in column:
        data = np.broadcast_to(part.data, size)
        if part.where is None or len(column) == 1:
            return part.decode(data)
        rows = part.where.nonzero()[0]
        for row, value in zip(rows.tolist(), part.decode(data[rows]), strict=True):
            values[row] = value
    return values


def is_constant(column: Column) -> bool:
    return len(column) == 1 and len(column[0].data) == 1


def only_value(column: Column) -> Value:
    """The value of a constant."""
    part = column[0]
    return part.pool.values[part.data.item()] if part.pool else part.decode(part.data)[0]


def take(column: Column, rows: Array) -> Column:
    return merge(
        ColumnPart(
            part.kind,
            part.data if part.kind < BOOLEAN else part.data.take(rows, mode="clip"),
            None if part.where is None else part.where.take(rows),
            part.pool,
        )
        for part in column
    )


def both(one: Mask | None, other: Mask | None) -> Mask | None:
    return other if one is None else one if other is None else one & other


def within(column: Column, where: Mask | None) -> Iterable[ColumnPart]:
    """The column's parts, cut down to some rows, to be merged with parts for the others."""
    if where is None:
        return column
    return [ColumnPart(part.kind, part.data, both(part.where, where), part.pool) for part in column]


def by_part(column: Column, change: Callable[[ColumnPart], Column]) -> Column:
    """Replace each part by a column that is right for that part's rows."""
    if len(column) == 1:
        return change(column[0])
    return merge([new for old in column for new in within(change(old), old.where)])


def unless(column: Column, where: Mask, instead: Column) -> Column:
    if not np.count_nonzero(where):
        return column
    if len(where) == 1:
        return instead
    return merge([*within(column, ~where), *within(instead, where)])


def merge(parts: Iterable[ColumnPart]) -> Column:
    """Make a column of parts that cover each row once."""
    kept: dict[int, ColumnPart] = {}
    for part in parts:
        if part.where is None:
            return (part,)
        if np.count_nonzero(part.where):
            kept[part.kind] = _join(kept[part.kind], part) if part.kind in kept else part
    if len(kept) == 1:
        (part,) = kept.values()
        return (ColumnPart(part.kind, part.data, None, part.pool),)
    return tuple(kept.values()) or ALL_UNDEFINED


def _join(one: ColumnPart, other: ColumnPart) -> ColumnPart:
    assert one.where is not None and other.where is not None
    data, pool = other.data, one.pool
    if pool and other.pool and pool is not other.pool:
        data, pool = data + len(pool.values), ValuePool(pool.values + other.pool.values)
    if one.kind >= BOOLEAN:
        data = np.where(one.where, one.data, data)
    return ColumnPart(one.kind, data, one.where | other.where, pool)

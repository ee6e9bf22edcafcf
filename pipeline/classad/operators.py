"""What each operator does to columns."""

import operator
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from pipeline.classad import columns as c
from pipeline.classad.columns import Array, Column, ColumnPart, Mask
from pipeline.classad.costs import USUAL
from pipeline.classad.lifting import lift
from pipeline.classad.limits import StepBudget
from pipeline.classad.times import time_arithmetic
from pipeline.classad.values import MAX_INTEGER, MIN_INTEGER

COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_ARITHMETIC = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}
_TIMES = (c.ABSTIME, c.RELTIME)
_COMPARISONS_PER_STEP = 200
_NO, _YES = np.array([False]), np.array([True])


class Truth(NamedTuple):
    """A column read as conditions. None stands for no row."""

    true: Mask
    undefined: Mask | None
    error: Mask | None


def truth(column: Column) -> Truth:
    """A number is true unless it is zero; a string or a list is an error."""
    true = undefined = error = None
    for part in column:
        if part.kind in c.NUMERIC:
            true = _either(true, c.both(part.data.astype(np.bool_, copy=False), part.where))
        elif part.kind == c.UNDEFINED:
            undefined = _YES if part.where is None else part.where
        else:
            error = _either(error, _YES if part.where is None else part.where)
    return Truth(_NO if true is None else true, undefined, error)


def _either(one: Mask | None, other: Mask | None) -> Mask | None:
    return other if one is None else one if other is None else one | other


def _booleans(data: Array) -> Column:
    return (ColumnPart(c.BOOLEAN, data),)


def _apart_from(column: Column, undefined: Mask | None, error: Mask | None) -> Column:
    if undefined is not None:
        column = c.unless(column, undefined, c.ALL_UNDEFINED)
    return column if error is None else c.unless(column, error, c.ALL_ERROR)


def logical(symbol: str, operands: Iterable[Column]) -> Column:
    """`a && b && ...` or `a || b || ...`. Operands are drawn only while a row is undecided."""
    undecided, undefined, error = _YES, None, None
    for operand in operands:
        now = truth(operand)
        goes_on = now.true if symbol == "&&" else ~now.true
        if now.undefined is not None:
            goes_on, undefined = goes_on | now.undefined, _either(undefined, now.undefined)
        if now.error is not None:
            goes_on, error = goes_on & ~now.error, _either(error, undecided & now.error)
        undecided = goes_on if undecided is _YES else undecided & goes_on
        if not np.count_nonzero(undecided):
            break
    result = _booleans(undecided if symbol == "&&" else ~undecided)
    return _apart_from(result, None if undefined is None else undefined & undecided, error)


def choose(
    condition: Column, then: Callable[[], Column], otherwise: Callable[[], Column]
) -> Column:
    """A branch that no row takes is not evaluated."""
    true, undefined, error = truth(condition)
    neither = _either(undefined, error)
    false = ~true if neither is None else ~(true | neither)
    if not np.count_nonzero(true):
        result = otherwise() if np.count_nonzero(false) else c.ALL_UNDEFINED
    else:
        result = c.unless(then(), false, otherwise()) if np.count_nonzero(false) else then()
    return _apart_from(result, undefined, error)


def or_else(column: Column, fallback: Callable[[], Column]) -> Column:
    """`a ?: b`"""
    undefined = truth(column).undefined
    return column if undefined is None else c.unless(column, undefined, fallback())


def unary(symbol: str, operand: Column) -> Column:
    if symbol == "!":
        true, undefined, error = truth(operand)
        return _apart_from(_booleans(~true), undefined, error)
    return c.by_part(operand, lambda part: _signed(symbol, part))


def _signed(symbol: str, part: ColumnPart) -> Column:
    if part.kind == c.UNDEFINED:
        return c.ALL_UNDEFINED
    if symbol == "~":
        return (ColumnPart(c.INTEGER, ~part.data),) if part.kind == c.INTEGER else c.ALL_ERROR
    if part.kind in (c.INTEGER, c.REAL):
        return (ColumnPart(part.kind, -part.data if symbol == "-" else part.data),)
    if part.kind in _TIMES and symbol == "+":
        return (part,)
    if part.kind == c.RELTIME and part.pool:
        negated = [time_arithmetic("*", value, -1) for value in part.pool.values]
        return (ColumnPart(c.RELTIME, part.data, None, c.ValuePool(negated)),)
    return c.ALL_ERROR


def binary(symbol: str, left: Column, right: Column, work: StepBudget) -> Column:
    """Any operator that always evaluates both sides."""
    work.spend(len(left) * len(right) - 1)
    return c.by_part(left, lambda a: c.by_part(right, lambda b: _of_parts(symbol, a, b, work)))


def _of_parts(symbol: str, left: ColumnPart, right: ColumnPart, work: StepBudget) -> Column:
    if symbol in ("=?=", "=!="):
        same = _identical(left, right, work)
        return same if symbol == "=?=" else unary("!", same)
    kinds = (left.kind, right.kind)
    if left.kind in c.NUMERIC and right.kind in c.NUMERIC:
        return _of_numbers(symbol, left, right)
    if c.FAULT in kinds:
        return c.ALL_ERROR
    if c.UNDEFINED in kinds:
        return c.ALL_UNDEFINED
    if symbol in COMPARISONS and left.kind == right.kind and left.kind in (c.STRING, *_TIMES):
        return _booleans(_compared(COMPARISONS[symbol], left, right, work))
    if symbol in _ARITHMETIC and (left.kind in _TIMES or right.kind in _TIMES):
        return lift(lambda a, b: time_arithmetic(symbol, a, b), [(left,), (right,)], work)
    return c.ALL_ERROR


def _compared(
    compare: Callable[[Any, Any], Any], left: ColumnPart, right: ColumnPart, work: StepBudget
) -> Any:
    """Strings or times. Against a constant, each distinct value is compared once."""
    assert left.pool and right.pool
    a, b = left.pool.sort_keys(), right.pool.sort_keys()
    work.spend(max(len(left.data), len(right.data)) / _COMPARISONS_PER_STEP)
    if len(right.data) == 1:
        return compare(a, b.take(right.data)).take(left.data)
    if len(left.data) == 1:
        return compare(a.take(left.data), b).take(right.data)
    return compare(a.take(left.data), b.take(right.data))


def _identical(left: ColumnPart, right: ColumnPart, work: StepBudget) -> Column:
    if left.kind != right.kind:
        return _booleans(_NO)
    if left.kind in c.NUMERIC:
        return _booleans(left.data == right.data)
    if left.kind in (c.UNDEFINED, c.FAULT):
        return _booleans(_YES)
    if left.kind in (c.LIST, c.RECORD):
        return c.ALL_ERROR
    return lift(operator.eq, [(left,), (right,)], work, USUAL, test=True)


def _of_numbers(symbol: str, left: ColumnPart, right: ColumnPart) -> Column:
    a, b = left.data, right.data
    if symbol in COMPARISONS:
        return _booleans(COMPARISONS[symbol](a, b))
    if c.REAL in (left.kind, right.kind):
        if symbol not in _ARITHMETIC:
            return c.ALL_ERROR
        reals = _ARITHMETIC[symbol](a, b)
        # As in HTCondor, minus infinity is a result and plus infinity is an overflow.
        return c.unless((ColumnPart(c.REAL, reals),), reals == np.inf, c.ALL_ERROR)
    if symbol in ("/", "%"):
        return _divided(symbol, a.astype(np.int64, copy=False), b.astype(np.int64, copy=False))
    if symbol in _ARITHMETIC:
        return (ColumnPart(c.INTEGER, _ARITHMETIC[symbol](a, b, dtype=np.int64)),)
    if c.BOOLEAN in (left.kind, right.kind):
        return c.ALL_ERROR
    return (ColumnPart(c.INTEGER, _BITWISE[symbol](a, b)),)


def _divided(symbol: str, a: Array, b: Array) -> Column:
    """Toward zero, as in C."""
    result = a // b
    result += (result * b != a) & ((a < 0) != (b < 0))
    if symbol == "%":
        result = a - result * b
    else:
        result[(a == MIN_INTEGER) & (b == -1)] = MAX_INTEGER
    return c.unless((ColumnPart(c.INTEGER, result),), b == 0, c.ALL_ERROR)


_BITWISE: dict[str, Callable[[Array, Array], Array]] = {
    "&": np.bitwise_and,
    "|": np.bitwise_or,
    "^": np.bitwise_xor,
    "<<": lambda a, b: a << (b & 63),
    ">>": lambda a, b: a >> np.where(a < 0, b.clip(0, 63), b & 63),
    ">>>": lambda a, b: np.where(a < 0, (a >> 1 & MAX_INTEGER) >> (b - 1 & 63), a >> (b & 63)),
}

"""Conversions and arithmetic functions, which are common in a Rank and so work on whole arrays."""

import re
from collections.abc import Callable
from functools import partial

import numpy as np

from pipeline.classad import columns as c
from pipeline.classad.columns import Array, Column, ColumnPart
from pipeline.classad.costs import USUAL
from pipeline.classad.functions.signature import function
from pipeline.classad.lifting import lift
from pipeline.classad.limits import StepBudget
from pipeline.classad.times import interval
from pipeline.classad.values import ERROR, MIN_INTEGER, AbsTime, RelTime, Value, fold

_LEADING_NUMBER = re.compile(
    r"\s*([-+]?(?:(0x[0-9a-f]{1,200})|(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|inf|nan))", re.I | re.A
)


def number_in(value: Value) -> Value:
    """As C reads it: the number that a string starts with."""
    if isinstance(value, str) and (found := _LEADING_NUMBER.match(value)):
        return float.fromhex(found[1]) if found[2] else float(found[1])
    return float(value.seconds) if isinstance(value, AbsTime | RelTime) else ERROR


def _as_numbers(column: Column, work: StepBudget, undefined: Column = c.ALL_ERROR) -> Column:
    """Integers, reals, and errors."""

    def convert(part: ColumnPart) -> Column:
        if part.kind == c.BOOLEAN:
            return (ColumnPart(c.REAL, part.data.astype(np.float64)),)
        if part.kind == c.UNDEFINED:
            return undefined
        return lift(number_in, [(part,)], work, USUAL, test=True) if part.pool else (part,)

    return c.by_part(column, convert)


def _integers(reals: Array) -> Column:
    """A real that does not fit becomes the smallest integer, as it does in HTCondor on x86."""
    return (
        ColumnPart(c.INTEGER, np.where(abs(reals) < 2.0**63, reals, MIN_INTEGER).astype(np.int64)),
    )


def _rounded(
    how: Callable[[Array], Array], undefined: Column, work: StepBudget, of: Column
) -> Column:
    return c.by_part(
        _as_numbers(of, work, undefined),
        lambda part: _integers(how(part.data)) if part.kind == c.REAL else (part,),
    )


def _real(work: StepBudget, of: Column) -> Column:
    return c.by_part(
        _as_numbers(of, work, c.ALL_UNDEFINED),
        lambda part: (ColumnPart(c.REAL, part.data * 1.0) if part.kind == c.INTEGER else part,),
    )


def _pow(work: StepBudget, base: Column, exponent: Column) -> Column:
    def power(a: ColumnPart, b: ColumnPart) -> Column:
        if c.FAULT in (a.kind, b.kind):
            return c.ALL_ERROR
        # Not `power`, whose last bit depends on the processor's vector instructions.
        reals = np.float_power(a.data, b.data)
        if c.REAL in (a.kind, b.kind):
            return (ColumnPart(c.REAL, reals),)
        return c.unless((ColumnPart(c.REAL, reals),), b.data >= 0, _integers(reals))

    exponents = _as_numbers(exponent, work)
    return c.by_part(_as_numbers(base, work), lambda a: c.by_part(exponents, partial(power, a)))


def _is_kind(kind: int, work: StepBudget, of: Column) -> Column:
    return c.by_part(of, lambda part: c.constant(part.kind == kind))


_KIND_TESTS = {
    "isUndefined": c.UNDEFINED,
    "isError": c.FAULT,
    "isBoolean": c.BOOLEAN,
    "isInteger": c.INTEGER,
    "isReal": c.REAL,
    "isString": c.STRING,
    "isList": c.LIST,
    "isClassAd": c.RECORD,
    "isAbsTime": c.ABSTIME,
    "isRelTime": c.RELTIME,
}

OF_COLUMNS: dict[str, tuple[int, Callable[..., Column]]] = {
    "int": (1, partial(_rounded, np.trunc, c.ALL_UNDEFINED)),
    "floor": (1, partial(_rounded, np.floor, c.ALL_ERROR)),
    "ceiling": (1, partial(_rounded, np.ceil, c.ALL_ERROR)),
    "ceil": (1, partial(_rounded, np.ceil, c.ALL_ERROR)),
    "round": (1, partial(_rounded, np.rint, c.ALL_ERROR)),
    "real": (1, _real),
    "pow": (2, _pow),
    "debug": (1, lambda work, of: of),
    **{name: (1, partial(_is_kind, kind)) for name, kind in _KIND_TESTS.items()},
}
"""Each with the number of its arguments."""


@function("bool", "any", test=True)
def _bool(value: Value) -> Value:
    if isinstance(value, str):
        return {"true": True, "false": False}.get(fold(value))
    number = value if isinstance(value, int | float) else number_in(value)
    return ERROR if number is ERROR else number != 0


@function("interval", "any", undefined="error")
def _interval(seconds: Value) -> str:
    return interval(int(seconds if isinstance(seconds, int | float) else number_in(seconds)))

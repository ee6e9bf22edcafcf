"""Applies a function of single values to columns, once for each distinct value."""

from collections.abc import Callable, Sequence

import numpy as np

from pipeline.classad import columns as c
from pipeline.classad.columns import Column, ColumnPart
from pipeline.classad.limits import StepBudget
from pipeline.classad.values import Value

_CALLS_PER_STEP = 5
_ITEMS_PER_STEP = 200


def lift(
    function: Callable[..., Value],
    arguments: Sequence[Column],
    work: StepBudget,
    test: bool = False,
) -> Column:
    """A `test` gives small results from its arguments alone, so they are kept for next time."""

    def call(*values: Value) -> Value:
        result = function(*values)
        if type(result) in (str, tuple):
            work.spend(len(result) / _ITEMS_PER_STEP)
        return result

    varying = [at for at, column in enumerate(arguments) if not c.is_constant(column)]
    fixed: list[Value] = [
        None if at in varying else c.only_value(each) for at, each in enumerate(arguments)
    ]
    items = sum([len(value) for value in fixed if isinstance(value, (str, tuple))])
    if not varying:
        work.spend(items / _ITEMS_PER_STEP)
        return c.constant(call(*fixed))

    first = arguments[varying[0]][0]
    size = len(first.data if first.where is None else first.where)
    work.spend(size * (len(varying) + items / _ITEMS_PER_STEP) / _CALLS_PER_STEP)
    if len(varying) > 1:
        rows = zip(*(c.to_values(column, size) for column in arguments), strict=True)
        return c.from_values([call(*row) for row in rows])

    before, after = fixed[: varying[0]], fixed[varying[0] + 1 :]

    def of_one(value: Value) -> Value:
        return call(*before, value, *after)

    def of_part(part: ColumnPart) -> Column:
        if len(part.data) == 1:
            return c.constant(of_one(c.only_value((part,))))
        if test and part.pool:
            return c.take(part.pool.tested((function, repr((before, after))), of_one), part.data)
        return _of_distinct(of_one, part)

    return c.by_part(arguments[varying[0]], of_part)


def _of_distinct(function: Callable[[Value], Value], part: ColumnPart) -> Column:
    rows = slice(None) if part.where is None else part.where
    # By their bits, since 0.0 and -0.0 print differently.
    data = part.data.view(np.int64) if part.kind == c.REAL else part.data
    codes = np.zeros(len(data), np.int64)
    distinct, codes[rows] = np.unique(data[rows], return_inverse=True)
    results = [function(value) for value in part.decode(distinct.view(part.data.dtype))]
    return c.take(c.from_values(results), codes)

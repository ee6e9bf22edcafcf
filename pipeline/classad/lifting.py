"""Applies a function of single values to columns, once for each distinct value."""

from collections.abc import Callable, Sequence

import numpy as np

from pipeline.classad import columns as c
from pipeline.classad.columns import Column, ColumnPart
from pipeline.classad.costs import Cost, size_of
from pipeline.classad.limits import StepBudget
from pipeline.classad.values import Value

_CALLS_PER_STEP = 5
_ITEMS_PER_STEP = 200
_REMEMBERED_SHARE = 0.05
"""What is charged of a test of a table's values, which is seldom run, whether it is run or not."""


def lift(
    function: Callable[..., Value],
    arguments: Sequence[Column],
    work: StepBudget,
    cost: Cost | None = None,
    test: bool = False,
) -> Column:
    """A `test` gives small results from its arguments alone, so they are kept for next time.

    A function without a `cost` takes the same time however large its arguments are.
    """
    varying = [at for at, column in enumerate(arguments) if not c.is_constant(column)]
    fixed: list[Value] = [
        None if at in varying else c.only_value(each) for at, each in enumerate(arguments)
    ]
    sizes: list[float] = list(map(size_of, fixed)) if cost else []

    def call(*values: Value) -> Value:
        if cost:
            for at in varying:
                sizes[at] = size_of(values[at])
            work.spend(cost(values, sizes))
        result = function(*values)
        if type(result) in (str, tuple):
            work.spend(len(result) / _ITEMS_PER_STEP)
        return result

    if not varying:
        return c.constant(call(*fixed))

    first = arguments[varying[0]][0]
    size = len(first.data if first.where is None else first.where)
    calls = size * (len(varying) + len(arguments) // 8) / _CALLS_PER_STEP
    work.spend(calls)
    if len(varying) > 1:
        rows = zip(*(c.to_values(column, size) for column in arguments), strict=True)
        return c.from_values([call(*row) for row in rows])

    before, after = fixed[: varying[0]], fixed[varying[0] + 1 :]

    def of_one(value: Value) -> Value:
        return call(*before, value, *after)

    def of_part(part: ColumnPart) -> Column:
        if len(part.data) == 1:
            return c.constant(of_one(c.only_value((part,))))
        if not (test and part.pool and part.pool.lasting):
            return _of_distinct(of_one, part)
        if cost:
            held = np.zeros(len(part.pool.values), np.bool_)
            held[part.data if part.where is None else part.data[part.where]] = True
            count = int(np.count_nonzero(held))
            sizes[varying[0]] = int(part.pool.sizes() @ held) / count
            steps = cost(fixed, sizes)
            work.spend(max(steps, steps * count * _REMEMBERED_SHARE - calls))
        key = function, repr((before, after))
        return c.take(part.pool.tested(key, lambda one: function(*before, one, *after)), part.data)

    return c.by_part(arguments[varying[0]], of_part)


def _of_distinct(function: Callable[[Value], Value], part: ColumnPart) -> Column:
    rows = slice(None) if part.where is None else part.where
    # By their bits, since 0.0 and -0.0 print differently.
    data = part.data.view(np.int64) if part.kind == c.REAL else part.data
    codes = np.zeros(len(data), np.int64)
    distinct, codes[rows] = np.unique(data[rows], return_inverse=True)
    results = [function(value) for value in part.decode(distinct.view(part.data.dtype))]
    return c.take(c.from_values(results), codes)

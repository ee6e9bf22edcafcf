"""Evaluate expressions, with all of the language's functions."""

from collections.abc import Mapping
from typing import Any

from pipeline.classad import columns as c
from pipeline.classad import tree
from pipeline.classad.evaluator import Evaluator
from pipeline.classad.functions.calls import call
from pipeline.classad.limits import StepBudget, TooCostly
from pipeline.classad.table import AdTable
from pipeline.classad.tree import Expression
from pipeline.classad.values import ERROR, Formula, Record, Value, from_plain


class Evaluation(Evaluator):
    call_function = call


def evaluate(
    node: Expression, ad: Record, now_ms: int = 0, work: StepBudget | None = None
) -> Value:
    """The value of an expression in one ad, with no other ad to match."""
    nobody = AdTable()
    nobody.put("", [{}])
    evaluation = Evaluation(ad, nobody, now_ms)
    evaluation.work = work or evaluation.work
    return c.only_value(evaluation.column(node))


def value_of(name: str, attributes: Mapping[str, Any], now_ms: int = 0) -> Value:
    """An attribute of an ad with lower-case names. One that costs too much is an error."""
    value = attributes.get(name.lower())
    if not isinstance(value, Formula):
        return value
    try:
        return evaluate(tree.AttributeRef(name), from_plain(dict(attributes)), now_ms)
    except TooCostly:
        return ERROR

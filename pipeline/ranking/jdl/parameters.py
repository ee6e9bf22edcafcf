"""The parameters of a parametric job, and putting one job's in their places."""

import re
from collections.abc import Callable
from dataclasses import replace

from pipeline.classad import tree
from pipeline.classad.evaluate import evaluate
from pipeline.classad.tree import Expression, RecordOf
from pipeline.classad.unparse import unparse
from pipeline.classad.values import Record, Value
from streams.errors import BadInput

PLACEHOLDER = "_PARAM_"


def items_of(node: Expression | None) -> list[str] | None:
    """A list's items, which are often bare words."""
    if isinstance(node, tree.ListOf):
        return list(map(_text, node.operands))
    value = node.value if isinstance(node, tree.Literal) else None
    return list(map(_text, value)) if isinstance(value, tuple) else None


def glite_parameters(ad: RecordOf, most: int) -> list[str]:
    if items := items_of(ad.attributes.get("parameters")):
        return items
    record = Record(ad.attributes)
    bound, start, step = (
        evaluate(ad.attributes.get(name, tree.Literal(default)), record)
        for name, default in [("parameters", None), ("parameterstart", 0), ("parameterstep", 1)]
    )
    if isinstance(bound, tuple) and bound:
        return list(map(_text, bound))
    if {type(bound), type(start), type(step)} != {int} or step < 1 or start >= bound:
        raise BadInput(
            "Parameters must be a list, or an integer above ParameterStart with a ParameterStep "
            "of 1 or more",
            ad.lines.get("parameters"),
        )
    return [str(number) for number in range(start, bound, step)[:most]]


def _text(item: Expression | Value) -> str:
    item = item.value if isinstance(item, tree.Literal) else item
    return item if isinstance(item, str) else unparse(item)


def substituted(ad: RecordOf, fill: Callable[[str], str]) -> RecordOf:
    """`fill` is given each string, and a bare `_PARAM_`."""

    def value(item: Value) -> Value:
        if isinstance(item, tuple):
            return tuple(map(value, item))
        return fill(item) if isinstance(item, str) else item

    def node(old: Expression) -> Expression:
        match old:
            case tree.Literal(str() | tuple()):
                return tree.Literal(value(old.value))
            case tree.AttributeRef(name) if name == PLACEHOLDER or name.startswith("%"):
                number = re.fullmatch(r"-?[0-9]{1,18}", parameter := fill(name))
                return tree.Literal(int(parameter) if number else parameter)
            case tree.Select():
                return replace(old, base=node(old.base))
            case tree.Compound():
                return replace(old, operands=tuple(map(node, old.operands)))
            case RecordOf():
                return substituted(old, fill)
        return old

    return RecordOf({name: node(old) for name, old in ad.attributes.items()}, ad.lines)

"""Syntax trees and values as text."""

import math
from collections.abc import Callable

from pipeline.classad import tree
from pipeline.classad.times import time_text
from pipeline.classad.tree import Expression
from pipeline.classad.values import (
    ERROR,
    ESCAPES,
    KEYWORDS,
    AbsTime,
    Formula,
    Record,
    RelTime,
    Value,
)

_LETTERS = {char: letter for letter, char in ESCAPES.items()} | {'"': '"', "\\": "\\"}
_ESCAPED = {
    code: "\\" + _LETTERS.get(chr(code), f"{code:03o}")
    for code in (*range(0x20), *range(0x7F, 0xA0), *b'"\\')
}
_PREFIX, _POSTFIX = 20, 21


def long_real(real: float) -> str:
    """As HTCondor turns a real into a string."""
    return f"{real:.15E}" if real else repr(real)


def unparse(item: Expression | Value, real: Callable[[float], str] = repr) -> str:
    """Text that parses to the same meaning, with no more brackets than it needs."""

    def text(item: Expression | Value, at_least: int = 0) -> str:
        level, written = (
            _write(item, text) if isinstance(item, Expression) else (_POSTFIX, value(item))
        )
        return written if level >= at_least else f"({written})"

    def value(item: Value) -> str:
        match item:
            case str():
                return f'"{item.translate(_ESCAPED)}"'
            case float() if math.isfinite(item):
                return real(item)
            case float():
                return f'real("{"NaN" if math.isnan(item) else str(item).upper()}")'
            case tuple():
                return "{ " + ",".join(map(text, item)) + " }"
            case Record(attributes):
                pairs = [f"{_name(name)} = {text(attributes[name])}" for name in sorted(attributes)]
                return "[ " + "; ".join(pairs) + " ]"
            case AbsTime() | RelTime():
                return f'{"abs" if isinstance(item, AbsTime) else "rel"}Time("{time_text(item)}")'
            case Formula():
                return item.text
        return "undefined" if item is None else "error" if item is ERROR else str(item).lower()

    return text(item)


def _name(name: str) -> str:
    if name.isascii() and name.isidentifier() and name.lower() not in KEYWORDS:
        return name
    return "'" + unparse(name)[1:-1].replace("'", "\\'") + "'"


def _write(node: Expression, text: Callable[..., str]) -> tuple[int, str]:
    """How tightly the node binds, and its text."""
    match node:
        case tree.Literal(value):
            return _POSTFIX, text(value)
        case tree.AttributeRef(name):
            return _POSTFIX, _name(name)
        case tree.Select(base, name):
            return _POSTFIX, f"{text(base, _POSTFIX)}.{_name(name)}"
        case tree.Subscript((base, index)):
            return _POSTFIX, f"{text(base, _POSTFIX)}[{text(index)}]"
        case tree.Call(operands, name):
            return _POSTFIX, f"{name}({', '.join(map(text, operands))})"
        case tree.ListOf(operands):
            return _POSTFIX, text(operands)
        case tree.RecordOf(attributes):
            return _POSTFIX, text(Record(attributes))
        case tree.Unary((operand,), symbol):
            return _PREFIX, symbol + text(operand, _PREFIX)
        case tree.OrElse((first, fallback)):
            return _PREFIX, f"{text(first, _POSTFIX)} ?: {text(fallback, _PREFIX)}"
        case tree.Conditional((condition, then, otherwise)):
            return 0, f"{text(condition, 1)} ? {text(then)} : {text(otherwise)}"
    assert isinstance(node, tree.Chain)
    level = tree.PRECEDENCE[node.symbols[0]]
    head, *rest = (text(operand, level + 1) for operand in node.operands)
    return level, head + "".join(map(" {} {}".format, node.symbols, rest))

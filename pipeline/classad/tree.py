"""Parsed expressions. A node is equal only to itself."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from pipeline.classad.columns import Column, constant
from pipeline.classad.values import Value

PRECEDENCE = {
    symbol: level
    for level, symbols in enumerate(
        ["||", "&&", "|", "^", "&", "== != =?= =!=", "< <= > >=", "<< >> >>>", "+ -", "* / %"], 1
    )
    for symbol in symbols.split()
}


class Expression:
    def children(self) -> tuple["Expression", ...]:
        return ()

    def walk(self) -> Iterator["Expression"]:
        waiting: list[Expression] = [self]
        while waiting:
            node = waiting.pop()
            yield node
            waiting += reversed(node.children())


@dataclass(frozen=True, eq=False)
class Literal(Expression):
    value: Value

    @cached_property
    def column(self) -> Column:
        return constant(self.value)


@dataclass(frozen=True, eq=False)
class AttributeRef(Expression):
    name: str


@dataclass(frozen=True, eq=False)
class Select(Expression):
    """`base.name`"""

    base: Expression
    name: str

    def children(self) -> tuple[Expression, ...]:
        return (self.base,)


@dataclass(frozen=True, eq=False)
class Compound(Expression):
    operands: tuple[Expression, ...]

    def children(self) -> tuple[Expression, ...]:
        return self.operands


class Subscript(Compound):
    """`a[b]`"""


class Conditional(Compound):
    """`a ? b : c`"""


class OrElse(Compound):
    """`a ?: b`"""


class ListOf(Compound):
    """`{a, b}`"""


@dataclass(frozen=True, eq=False)
class Unary(Compound):
    symbol: str


@dataclass(frozen=True, eq=False)
class Chain(Compound):
    """Binary operators of one precedence, applied from the left. Its length is not nesting."""

    symbols: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Call(Compound):
    name: str
    test: Callable[..., Value] | None = None
    """What to call instead of the built-in function of that name."""


@dataclass(frozen=True, eq=False)
class RecordOf(Expression):
    """`[a = 1; b = 2]`"""

    attributes: Mapping[str, Expression]
    """By lower-case name."""
    lines: Mapping[str, int] = field(default_factory=dict)

    def children(self) -> tuple[Expression, ...]:
        return tuple(self.attributes.values())

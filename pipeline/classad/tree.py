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


class Node:
    def children(self) -> tuple["Node", ...]:
        return ()

    def walk(self) -> Iterator["Node"]:
        waiting: list[Node] = [self]
        while waiting:
            node = waiting.pop()
            yield node
            waiting += reversed(node.children())


@dataclass(frozen=True, eq=False)
class Literal(Node):
    value: Value

    @cached_property
    def column(self) -> Column:
        return constant(self.value)


@dataclass(frozen=True, eq=False)
class Name(Node):
    name: str


@dataclass(frozen=True, eq=False)
class Select(Node):
    """`base.name`"""

    base: Node
    name: str

    def children(self) -> tuple[Node, ...]:
        return (self.base,)


@dataclass(frozen=True, eq=False)
class Compound(Node):
    operands: tuple[Node, ...]

    def children(self) -> tuple[Node, ...]:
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
class RecordOf(Node):
    """`[a = 1; b = 2]`"""

    attributes: Mapping[str, Node]
    """By lower-case name."""
    lines: Mapping[str, int] = field(default_factory=dict)

    def children(self) -> tuple[Node, ...]:
        return tuple(self.attributes.values())

"""Evaluates one ad's expressions against every ad of a table at once."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

from pipeline.classad import columns as c
from pipeline.classad import limits, operators, tree
from pipeline.classad.columns import Array, Column
from pipeline.classad.costs import USUAL
from pipeline.classad.lifting import lift
from pipeline.classad.limits import StepBudget, TooCostly
from pipeline.classad.table import AdTable
from pipeline.classad.tree import Expression
from pipeline.classad.values import ERROR, Formula, Record, Value
from streams.errors import BadInput

Overlay: TypeAlias = Mapping[str, Column | Callable[[], Column]]

SCOPES = frozenset(["other", "target", "my", "root", "toplevel", "self", "parent"])
TABLE = Record({})
"""Stands for the table's ad, a different one in each row."""
TABLE_COLUMN = c.constant(TABLE)
_ROWS_PER_STEP = 2000


@dataclass(frozen=True, slots=True, eq=False)
class Bound:
    """An expression with the ad in which it stands, and the attribute's name if it is one."""

    expression: Expression | Formula
    scope: Record
    name: str | None = None


@lru_cache(maxsize=4096)
def parsed(text: str) -> Expression:
    """A formula that does not parse is an error."""
    from pipeline.classad.parser import parse_expression

    try:
        return parse_expression(text)
    except BadInput:
        return tree.Literal(ERROR)


class Evaluator(ABC):
    """The ad is `my` and each row is `other`; in the rows' own formulas it is the reverse."""

    def __init__(
        self, ad: Record, table: AdTable, now_ms: int = 0, overlay: Overlay | None = None
    ) -> None:
        self.ad, self.table, self.now_ms = ad, table, now_ms
        self.size = len(table)
        self.work = StepBudget(limits.MAX_STEPS + limits.MAX_STEPS_PER_ROW * self.size)
        self.read: dict[str, None] = {}
        """The table's attributes that were asked for, in order, as the expressions spell them."""
        self.rows: Array | None = None
        """The rows in hand, while a formula that only some of them have is evaluated."""
        self.target: Column | None = None
        """What `target` means in the ad, where that is not `other`."""
        self.depth = 0
        self._overlay = {name.lower(): column for name, column in (overlay or {}).items()}
        self._entered: set[tuple[int, str | int]] = set()

    @np.errstate(all="ignore")
    def column(self, node: Expression) -> Column:
        """Raises TooCostly. The result is good until the table next changes."""
        try:
            return self.of(node, self.ad)
        except RecursionError:  # A deep ad turned into text, at the end of a deep evaluation.
            raise TooCostly("the expression nests too deep") from None

    def of(self, node: Expression, scope: Record) -> Column:
        self.work.spend(1 + self.size / _ROWS_PER_STEP)
        if type(node) is tree.Literal:
            return node.column
        if self.depth >= limits.MAX_DEPTH:
            raise TooCostly("the expression and those it refers to nest too deep")
        self.depth += 1
        try:
            return _RULES[type(node)](self, node, scope)
        finally:
            self.depth -= 1

    @contextmanager
    def on(self, positions: Array) -> Iterator[None]:
        """Work on some of the rows in hand, each as often as it is named."""
        before = rows, _, target = self.rows, self.size, self.target
        self.rows, self.size = positions if rows is None else rows[positions], len(positions)
        self.target = target and c.take(target, positions)
        try:
            yield
        finally:
            self.rows, self.size, self.target = before

    def ads(self) -> list[Mapping[str, Any]]:
        """Of the rows in hand."""
        self.work.spend(self.size / 50)
        return list(map(self.table.ad, range(self.size) if self.rows is None else self.rows))

    def _name(self, node: tree.AttributeRef, scope: Record) -> Column:
        word = node.name.lower()
        if word not in SCOPES:
            return self._look_up(node.name, scope)
        if word in ("self", "parent"):
            return c.constant(scope if word == "self" else scope.outer)
        while scope.outer and (scope is not self.ad or word != "my"):
            scope = scope.outer
        if word not in ("other", "target"):
            return c.constant(scope)
        if scope is TABLE:
            return c.constant(self.ad)
        return self.target if self.target and word == "target" else TABLE_COLUMN

    def _look_up(self, name: str, scope: Record) -> Column:
        if scope is not TABLE:
            found = _attribute(scope, name)
            return self._bound(found) if type(found) is Bound else c.constant(found)
        self.read[name] = None
        key = name.lower()
        column = self._overlay.get(key) or self.table.column(key)
        if callable(column):
            column = self._overlay[key] = column()
        return self.settle(column if self.rows is None else c.take(column, self.rows), key)

    def _select(self, node: tree.Select, scope: Record) -> Column:
        base = self.of(node.base, scope)
        if base is TABLE_COLUMN:
            return self._look_up(node.name, TABLE)
        return self.settle(lift(lambda value: _selected(value, node.name), [base], self.work))

    def _subscript(self, node: tree.Subscript, scope: Record) -> Column:
        operands = [self.of(operand, scope) for operand in node.operands]
        return self.settle(lift(_subscripted, operands, self.work))

    def _chain(self, node: tree.Chain, scope: Record) -> Column:
        operands = (self.of(operand, scope) for operand in node.operands)
        if node.symbols[0] in ("&&", "||"):
            return operators.logical(node.symbols[0], operands)
        result = next(operands)
        for symbol in node.symbols:
            result = operators.binary(symbol, result, next(operands), self.work)
        return result

    def _unary(self, node: tree.Unary, scope: Record) -> Column:
        return operators.unary(node.symbol, self.of(node.operands[0], scope))

    def conditional(self, node: tree.Compound, scope: Record) -> Column:
        condition, then, otherwise = node.operands
        return operators.choose(
            self.of(condition, scope),
            lambda: self.of(then, scope),
            lambda: self.of(otherwise, scope),
        )

    def _or_else(self, node: tree.OrElse, scope: Record) -> Column:
        first, fallback = node.operands
        return operators.or_else(self.of(first, scope), lambda: self.of(fallback, scope))

    def _list(self, node: tree.ListOf, scope: Record) -> Column:
        items = [self.of(operand, scope) for operand in node.operands]
        return lift(lambda *values: values, items, self.work)

    def _record(self, node: tree.RecordOf, scope: Record) -> Column:
        return c.constant(Record(node.attributes, scope))

    def _call(self, node: tree.Call, scope: Record) -> Column:
        if node.test:
            arguments = [self.of(operand, scope) for operand in node.operands]
            return lift(node.test, arguments, self.work, USUAL, test=True)
        return self.call_function(node, scope)

    @abstractmethod
    def call_function(self, node: tree.Call, scope: Record) -> Column:
        """Functions evaluate their arguments through this class, so a subclass brings them."""

    def settle(self, column: Column, name: str | None = None) -> Column:
        """Evaluate the expressions in a column, each for the rows that hold it."""
        for pending in column:
            if pending.kind == c.PENDING:
                break
        else:
            return column
        if c.is_constant(column):
            return self._pending(c.only_value(column), name)
        values = c.to_values(column, self.size)
        groups: dict[Bound | Formula, list[int]] = {}
        where = pending.where
        for at in range(self.size) if where is None else where.nonzero()[0].tolist():
            groups.setdefault(values[at], []).append(at)
        for expression, group in groups.items():
            with self.on(np.array(group)):
                results = c.to_values(self._pending(expression, name), self.size)
            for at, result in zip(group, results, strict=True):
                values[at] = result
        self.work.spend(self.size / 50)
        return c.from_values(values)

    def _pending(self, expression: Bound | Formula, name: str | None) -> Column:
        if isinstance(expression, Bound):
            return self._bound(expression)
        whole = self.work
        allowed = min(whole.left, limits.MAX_FORMULA_STEPS + limits.MAX_STEPS_PER_ROW * self.size)
        self.work = StepBudget(allowed)
        try:
            return self._bound(Bound(expression, TABLE, name))
        except TooCostly:
            return c.ALL_ERROR
        finally:
            spent, self.work = allowed - self.work.left, whole
            whole.spend(spent)

    def _bound(self, bound: Bound) -> Column:
        """An attribute that needs its own value is undefined."""
        expression = bound.expression
        node = parsed(expression.text) if isinstance(expression, Formula) else expression
        key = (id(bound.scope.attributes), bound.name or id(bound))
        if key in self._entered:
            return c.ALL_UNDEFINED
        self._entered.add(key)
        self.depth += 1
        try:
            return self.of(node, bound.scope)
        finally:
            self.depth -= 1
            self._entered.remove(key)


_RULES: dict[type, Callable[[Evaluator, Any, Record], Column]] = {
    tree.AttributeRef: Evaluator._name,
    tree.Select: Evaluator._select,
    tree.Subscript: Evaluator._subscript,
    tree.Chain: Evaluator._chain,
    tree.Unary: Evaluator._unary,
    tree.Conditional: Evaluator.conditional,
    tree.OrElse: Evaluator._or_else,
    tree.ListOf: Evaluator._list,
    tree.RecordOf: Evaluator._record,
    tree.Call: Evaluator._call,
}


def _attribute(record: Record | None, name: str) -> Value | Bound:
    key = name.lower()
    while record is not None:
        if record is TABLE:
            return Bound(tree.AttributeRef(name), TABLE)
        if key in record.attributes:
            found = record.attributes[key]
            return Bound(found, record, key) if isinstance(found, Expression | Formula) else found
        record = record.outer
    return None


def _selected(base: Value, name: str) -> Value | Bound:
    if isinstance(base, Record):
        return _attribute(base, name)
    if isinstance(base, tuple):
        return Bound(tree.ListOf(tuple(tree.Select(tree.Literal(ad), name) for ad in base)), TABLE)
    return None if base is None else ERROR


def _subscripted(base: Value, index: Value) -> Value | Bound:
    if base is ERROR or index is ERROR:
        return ERROR
    if base is None or index is None:
        return None
    if isinstance(base, Record) and isinstance(index, str):
        own = base is TABLE or index.lower() in base.attributes
        return _attribute(base, index) if own else None
    if isinstance(base, tuple) and type(index) is int and 0 <= index < len(base):
        return base[index]
    return ERROR

"""Calls a function by name. Those that need more than their arguments' values are here too."""

from collections.abc import Callable
from functools import partial
from itertools import accumulate, compress, pairwise

import numpy as np

from pipeline.classad import columns as c
from pipeline.classad import operators, tree
from pipeline.classad.columns import Column
from pipeline.classad.costs import USUAL
from pipeline.classad.evaluator import TABLE, TABLE_COLUMN, Bound, Evaluator, parsed
from pipeline.classad.functions.numbers import OF_COLUMNS
from pipeline.classad.functions.patterns import WITH_PATTERN, spend_on_compiling
from pipeline.classad.functions.signature import FUNCTIONS
from pipeline.classad.functions.strings import string
from pipeline.classad.lifting import lift
from pipeline.classad.unparse import long_real, unparse
from pipeline.classad.values import ERROR, Record, Value, is_true

_PARSED_CHARS_PER_STEP = 4
_OPERATORS = {symbol: symbol for symbol in operators.COMPARISONS} | {"is": "=?=", "isnt": "=!="}
_OF_CLOCK = ("time", "abstime", "formattime")


def call(evaluation: Evaluator, node: tree.Call, scope: Record) -> Column:
    """An unknown function, or the wrong number of arguments, is an error."""
    name, count = node.name.lower(), len(node.operands)
    if name in _OF_CLOCK and not count:
        now = c.constant(evaluation.now_ms // 1000)
        return now if name == "time" else lift(FUNCTIONS[name], [now], evaluation.work)
    if name in _SPECIAL:
        wanted, special = _SPECIAL[name]
        return special(evaluation, node, scope) if count == wanted else c.ALL_ERROR
    if name not in FUNCTIONS and name not in _OF_COLUMNS:
        return c.ALL_ERROR
    arguments = [evaluation.of(operand, scope) for operand in node.operands]
    if name in _OF_COLUMNS:
        wanted, of_columns = _OF_COLUMNS[name]
        return of_columns(evaluation.work, *arguments) if count == wanted else c.ALL_ERROR
    function = FUNCTIONS[name]
    test = function.test
    if name in WITH_PATTERN and arguments:
        test &= c.is_constant(arguments[0])
        for pattern in c.to_values(
            arguments[0], 1 if c.is_constant(arguments[0]) else evaluation.size
        ):
            spend_on_compiling(pattern, evaluation.work)
    if name == "size" and count == 1 and arguments[0] is TABLE_COLUMN:
        return c.from_values([len(ad) for ad in evaluation.ads()])
    return lift(function, arguments, evaluation.work, function.cost, test)


def _eval(evaluation: Evaluator, node: tree.Call, scope: Record) -> Column:
    def bound(value: Value) -> Value | Bound:
        if value is None or value is ERROR:
            return ERROR
        text = string(value)
        evaluation.work.spend(len(text) / _PARSED_CHARS_PER_STEP)
        return Bound(parsed.__wrapped__(text), scope)

    texts = evaluation.of(node.operands[0], scope)
    return evaluation.settle(lift(bound, [texts], evaluation.work, USUAL))


def _unparse(evaluation: Evaluator, node: tree.Call, scope: Record) -> Column:
    (operand,) = node.operands
    if not isinstance(operand, tree.AttributeRef):
        return c.ALL_ERROR
    name = operand.name.lower()
    ads = evaluation.ads() if scope is TABLE else [scope.attributes]
    texts = [unparse(ad[name], long_real) if name in ad else "" for ad in ads]
    evaluation.work.spend(sum(map(len, texts)) / _PARSED_CHARS_PER_STEP)
    return c.from_values(texts)


def _over_items(
    evaluation: Evaluator,
    lists: Column,
    of_items: Callable[[Column], Column],
    summarise: Callable[[tuple[Value, ...], list[Value]], Value],
) -> Column:
    """Evaluate for all the lists' items at once, a row each, and sum up list by list."""
    values = c.to_values(lists, evaluation.size)
    lengths = [len(value) if isinstance(value, tuple) else 0 for value in values]
    evaluation.work.spend((len(values) + sum(lengths)) / 5)
    results: list[Value] = []
    if items := [item for value in compress(values, lengths) for item in value]:
        with evaluation.on(np.repeat(np.arange(len(values)), lengths)):
            results = c.to_values(of_items(c.from_values(items)), len(items))
    spans = pairwise(accumulate(lengths, initial=0))
    return c.from_values(
        [
            summarise(value, results[start:end])
            if isinstance(value, tuple)
            else (None if value is None else ERROR)
            for value, (start, end) in zip(values, spans, strict=True)
        ]
    )


def _gang_match(
    summarise: Callable[[tuple[Value, ...], list[bool]], Value],
    evaluation: Evaluator,
    node: tree.Call,
    scope: Record,
) -> Column:
    """gLite's tests of a list of ads, such as a CE's storage elements. Each in turn is `target`."""
    lists, condition = node.operands

    def of_items(items: Column) -> Column:
        evaluation.target = items
        return evaluation.of(condition, scope)

    return _over_items(
        evaluation,
        evaluation.of(lists, scope),
        of_items,
        lambda items, results: summarise(items, list(map(is_true, results))),
    )


def _in_each_ad(count: bool, evaluation: Evaluator, node: tree.Call, scope: Record) -> Column:
    expression, lists = node.operands
    if isinstance(expression, tree.AttributeRef):
        expression = scope.attributes.get(expression.name.lower(), expression)

    def bound(ad: Value) -> Value | Bound:
        return Bound(expression, ad) if isinstance(ad, Record) else None if ad is None else ERROR

    results = _over_items(
        evaluation,
        evaluation.of(lists, scope),
        lambda items: evaluation.settle(lift(bound, [items], evaluation.work)),
        lambda _, results: sum(result is True for result in results) if count else tuple(results),
    )
    return operators.or_else(results, lambda: c.constant(0)) if count else results


def _compare_each(every: bool, evaluation: Evaluator, node: tree.Call, scope: Record) -> Column:
    symbols, lists, other = node.operands

    def of_items(symbol: str, items: Column) -> Column:
        return operators.binary(symbol, items, evaluation.of(other, scope), evaluation.work)

    def summarise(_: tuple[Value, ...], results: list[Value]) -> Value:
        for result in results:
            if result is not every:
                return False if result is None else result
        return every

    words = evaluation.of(symbols, scope)
    result = operators.choose(words, lambda: c.ALL_ERROR, lambda: c.ALL_ERROR)
    for word, symbol in _OPERATORS.items():
        asked = operators.truth(operators.binary("=?=", words, c.constant(word), evaluation.work))
        if np.count_nonzero(asked.true):
            compare = partial(of_items, symbol)
            compared = _over_items(evaluation, evaluation.of(lists, scope), compare, summarise)
            result = c.unless(result, asked.true, compared)
    return result


_SPELT: dict[str, tuple[int, Callable[[Evaluator, tree.Call, Record], Column]]] = {
    "ifThenElse": (3, Evaluator.conditional),
    "eval": (1, _eval),
    "unparse": (1, _unparse),
    "anyCompare": (3, partial(_compare_each, False)),
    "allCompare": (3, partial(_compare_each, True)),
    "countMatches": (2, partial(_in_each_ad, True)),
    "evalInEachContext": (2, partial(_in_each_ad, False)),
    "anyMatch": (2, partial(_gang_match, lambda _, held: any(held))),
    "allMatch": (2, partial(_gang_match, lambda _, held: all(held))),
    "whichMatch": (2, partial(_gang_match, lambda ads, held: tuple(compress(ads, held)))),
}
_SPECIAL = {name.lower(): entry for name, entry in _SPELT.items()}
_OF_COLUMNS = {name.lower(): entry for name, entry in OF_COLUMNS.items()}

FUNCTION_NAMES = sorted(["time", *_SPELT, *OF_COLUMNS, *(each.name for each in FUNCTIONS.values())])

"""Functions of lists, and of strings that hold a list."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache, partial, reduce

from pipeline.classad.costs import linear
from pipeline.classad.fqans import covers
from pipeline.classad.functions.numbers import number_in
from pipeline.classad.functions.signature import function
from pipeline.classad.values import ERROR, AbsTime, Record, RelTime, Value, fold, wrap

_NUMBERS = (int, float, bool)
_SCANNING = linear(2000)
_SPLITTING = linear(50)


@function("size", "any", test=True, cost=_SCANNING)
def _size(value: Value) -> Value:
    if isinstance(value, Record):
        return len(value.attributes)
    return len(value.encode() if isinstance(value, str) else value)


@lru_cache(maxsize=64)
def _folded(items: tuple[Value, ...]) -> frozenset[str]:
    strings = [item for item in items if type(item) is str]
    return frozenset(map(str.lower if "".join(strings).isascii() else fold, strings))


@function("member", "any list", test=True, cost=_SCANNING)
def _member(wanted: Value, items: tuple[Value, ...]) -> Value:
    if type(wanted) is str:
        return fold(wanted) in _folded(items)
    if type(wanted) in _NUMBERS:
        return any(
            float(item) == float(wanted) if float in (type(item), type(wanted)) else item == wanted
            for item in items
            if type(item) in _NUMBERS
        )
    if isinstance(wanted, AbsTime | RelTime):
        return any(type(item) is type(wanted) and item.seconds == wanted.seconds for item in items)
    return ERROR


@function("identicalMember", "any list", undefined="passed", test=True, cost=_SCANNING)
def _identical_member(wanted: Value, items: tuple[Value, ...] | None) -> Value:
    if items is None:
        return None
    if isinstance(wanted, tuple | Record):
        return ERROR
    return any(type(item) is type(wanted) and item == wanted for item in items)


def _covering(_: Sequence[Value], sizes: Sequence[float]) -> float:
    """Each rule reads the whole FQAN."""
    return math.prod(200 + size for size in sizes[:2]) / 40_000


@function("fqanMember", "string list", test=True, cost=_covering)
def _fqan_member(fqan: str, rules: tuple[Value, ...]) -> bool:
    return any(isinstance(rule, str) and covers(rule, fqan) for rule in rules)


def _summary(summarise: Callable[[list[Value]], Value], items: tuple[Value, ...]) -> Value:
    """Undefined items are left out, and one real makes the result real."""
    numbers = [item for item in items if item is not None]
    if any(type(number) not in _NUMBERS for number in numbers):
        return ERROR
    return summarise(numbers)


def _add(left: Value, right: Value) -> Value:
    total = left + right
    if total == math.inf:
        raise OverflowError
    return total if isinstance(total, float) else wrap(total)


def _sum(numbers: list[Value]) -> Value:
    return reduce(_add, numbers) if numbers else 0


def _average(numbers: list[Value]) -> Value:
    mean = float(_sum(numbers)) / len(numbers) if numbers else 0
    return ERROR if mean == math.inf else mean


def _extreme(pick: Callable[[list[Value]], Value], numbers: list[Value]) -> Value:
    if len(numbers) < 2:
        return numbers[0] if numbers else None
    return (float if float in map(type, numbers) else int)(pick(numbers))


_SUMMARIES: dict[str, Callable[[list[Value]], Value]] = {
    "Sum": _sum,
    "Avg": _average,
    "Min": partial(_extreme, min),
    "Max": partial(_extreme, max),
}


def items_of(text: str | None, separators: str | None = None) -> tuple[str, ...]:
    """The items of a string list, without the space around them."""
    marks = dict.fromkeys(map(ord, ", " if separators is None else separators), "\0")
    return tuple(filter(None, map(str.strip, (text or "").translate(marks).split("\0"))))


def _string_summary(name: str, text: str, separators: str | None = None) -> Value:
    items = items_of(text, separators)
    if not items:
        return 0.0 if name in ("Sum", "Avg") else None
    result = _summary(_SUMMARIES[name], tuple(map(number_in, items)))
    return result if any(item.strip("+-0123456789") for item in items) else wrap(int(result))


for _name, _summarise in _SUMMARIES.items():
    function(_name.lower(), "list", test=True)(partial(_summary, _summarise))
    function(f"stringList{_name}", "string string?", "error", True, linear(10))(
        partial(_string_summary, _name)
    )

function("stringListSize", "string string?", "error", True, _SPLITTING)(
    lambda *given: len(items_of(*given))
)


def _contained(
    whole: bool, key: Callable[[str], str], wanted: Value, text: Value, separators: Value = None
) -> Value:
    """An undefined list is empty, unless both are undefined."""
    if wanted is None and text is None:
        return None
    needed = (wanted or "",) if whole else items_of(wanted, separators)
    return set(map(key, needed)) <= set(map(key, items_of(text, separators)))


_CASES: dict[str, Callable[[str], str]] = {"": str, "I": fold}
for _name, _whole in {"Member": True, "SubsetMatch": False}.items():
    for _case, _key in _CASES.items():
        _declare = function(
            f"stringList{_case}{_name}", "string string string?", "passed", True, _SPLITTING
        )
        _declare(partial(_contained, _whole, _key))


@function("stringListsIntersect", "string string string?", "yields", True, _SPLITTING)
def _intersect(one: str, other: str, separators: str | None = None) -> bool:
    return not set(items_of(one, separators)).isdisjoint(items_of(other, separators))


@function("quantize", "number any", undefined="error")
def _quantize(value: Value, steps: Value) -> Value:
    """The first of the steps that is large enough, or else the next multiple of the last."""
    step = 0
    for step in steps if isinstance(steps, tuple) else (steps,):
        if type(step) not in _NUMBERS:
            return ERROR
        if isinstance(steps, tuple) and step >= value:
            return step
    if abs(step) < 1e-8:
        return value
    multiple = math.ceil(value / step) * step
    return wrap(multiple) if type(value) is type(step) is int else float(multiple)

"""Functions of strings, of versions and of times."""

import operator
import re
from collections.abc import Iterable
from functools import partial
from itertools import dropwhile, takewhile

from pipeline.classad import times
from pipeline.classad.costs import linear
from pipeline.classad.functions.signature import function
from pipeline.classad.limits import MAX_TEXT_CHARS
from pipeline.classad.operators import COMPARISONS
from pipeline.classad.unparse import long_real, unparse
from pipeline.classad.values import ERROR, AbsTime, RelTime, Value, fold


@function("string", "any")
def string(value: Value) -> str:
    if isinstance(value, AbsTime | RelTime):
        return times.time_text(value)
    return value if isinstance(value, str) else unparse(value, long_real)


def joined(separator: str, pieces: Iterable[str]) -> str:
    """Stops before the result grows past the limit on text."""
    kept, size = [], 0
    for piece in pieces:
        kept.append(piece)
        size += len(piece) + len(separator)
        if size > MAX_TEXT_CHARS:
            raise OverflowError
    return separator.join(kept)


@function("strcat", "any*", undefined="passed")
def _strcat(*values: Value) -> Value:
    for value in values:
        if value is None or value is ERROR:
            return value
    return joined("", map(string, values))


@function("join", "any any*", undefined="passed")
def _join(*values: Value) -> Value:
    separator, items = (values[0], values[1:]) if len(values) > 1 else ("", values)
    if len(items) == 1 and isinstance(items[0], tuple):
        items = items[0]
    if separator is ERROR or ERROR in items:
        return ERROR
    defined = [item for item in items if item is not None]
    if items and not defined:
        return None
    pieces = dropwhile(operator.not_, map(string, defined))
    return joined("" if separator is None else string(separator), pieces)


function("toLower", "any")(lambda value: fold(string(value)))
function("toUpper", "any")(lambda value: string(value).encode().upper().decode())


@function("substr", "string integer integer?")
def _substr(text: str, offset: int, length: int | None = None) -> str:
    """Counted in bytes of UTF-8. A negative offset or length counts from the end."""
    return text.encode()[offset:][:length].decode(errors="replace")


def _order(left: Value, right: Value) -> int:
    return int(left > right) - int(left < right)


function("strcmp", "any any", test=True)(lambda a, b: _order(string(a), string(b)))
function("stricmp", "any any", test=True)(lambda a, b: _order(fold(string(a)), fold(string(b))))


@function("versioncmp", "any any", test=True)
def _versioncmp(left: Value, right: Value) -> int:
    """As text, but where they first differ the longer run of digits is the larger number."""
    a, b = string(left), string(right)
    same = a[: sum(takewhile(bool, map(operator.eq, a, b)))]
    start = len(same.rstrip("0123456789"))
    runs = [text[start:].removesuffix(text[start:].lstrip("0123456789")) for text in (a, b)]
    if not all(runs):
        return _order(a, b)
    if "0" in (runs[0][0], runs[1][0]):  # Leading zeros make a fraction: more of them, smaller.
        zeros = [len(run[:-1]) - len(run[:-1].lstrip("0")) for run in runs]
        if zeros[0] != zeros[1]:
            return _order(zeros[1], zeros[0])
        if zeros[0]:
            return _order(a, b)
    return _order((len(runs[0]), a), (len(runs[1]), b))


def _version_is(symbol: str, left: Value, right: Value) -> Value:
    return COMPARISONS[symbol](_versioncmp(left, right), 0)


for _name, _symbol in {"LT": "<", "LE": "<=", "EQ": "==", "GE": ">=", "GT": ">"}.items():
    function(f"version{_name}", "any any", test=True)(partial(_version_is, _symbol))


@function("version_in_range", "any any any", undefined="passed", test=True)
def _version_in_range(version: Value, least: Value, most: Value) -> Value:
    if least is None or most is None:
        return None
    if version is None or ERROR in (version, least, most):
        return ERROR
    return _versioncmp(least, version) <= 0 <= _versioncmp(most, version)


@function("split", "string string?", undefined="error", cost=linear(20))
def _split(text: str, separators: str = ", \t") -> tuple[str, ...]:
    """Only a repeat of one separator that is not a space leaves an empty item."""
    if not separators:
        return (text,) if text else ()
    pieces = re.split(f"([{re.escape(separators)}]+)", text.lstrip(separators))
    items: list[str] = []
    for at, piece in enumerate(pieces):
        if at % 2:
            marks = "".join(piece.split())
            items += [""] * sum(map(str.__eq__, marks, marks[1:]))
        elif piece:
            items.append(piece)
    return tuple(items)


@function("splitUserName", "string", undefined="error")
def _split_user_name(name: str) -> tuple[str, ...]:
    return name.partition("@")[::2]


@function("splitSlotName", "string", undefined="error")
def _split_slot_name(name: str) -> tuple[str, ...]:
    return name.partition("@")[::2] if "@" in name else ("", name)


function("absTime", "any number?", undefined="yields")(times.abs_time)
function("relTime", "any")(times.rel_time)
function("splitTime", "any", undefined="error")(times.split_time)
function("formatTime", "any string?", undefined="error", cost=linear(5))(times.format_time)

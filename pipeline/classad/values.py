"""The values of the language. Undefined is `None`, and a list is a tuple."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import Enum
from string import ascii_lowercase, ascii_uppercase
from typing import Any, Final, TypeAlias

MIN_INTEGER = -(2**63)
MAX_INTEGER = 2**63 - 1
_LOWER_CASE = str.maketrans(ascii_uppercase, ascii_lowercase)

Value: TypeAlias = Any
"""None, ERROR, a bool, int, float, str or tuple, a Record, an AbsTime or a RelTime."""


class Error(Enum):
    ERROR = "error"


ERROR: Final = Error.ERROR


@dataclass(frozen=True, slots=True)
class Formula:
    """An attribute that is an expression. Its text is parsed when it is first evaluated."""

    text: str


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Record:
    """An ad as a value. A name that it lacks is looked for in the ad around it."""

    attributes: Mapping[str, Any]
    """By lower-case name: values, formulas or syntax trees."""
    outer: "Record | None" = None


@dataclass(frozen=True, slots=True)
class AbsTime:
    seconds: int
    offset_s: int = 0


@dataclass(frozen=True, slots=True)
class RelTime:
    seconds: float


def fold(text: str) -> str:
    """Strings compare without regard to case, but only that of ASCII letters."""
    return text.lower() if text.isascii() else text.translate(_LOWER_CASE)


def is_all_strings(items: Iterable[Value]) -> bool:
    """Joining them is the quickest way to find out."""
    try:
        "".join(items)
    except TypeError:
        return False
    return True


def is_true(value: Value) -> bool:
    return isinstance(value, int | float) and value != 0


def wrap(integer: int) -> int:
    return (integer - MIN_INTEGER) % 2**64 + MIN_INTEGER


def from_plain(value: Any) -> Value:
    """Turn JSON's lists and objects into values. An integer beyond 64 bits is an error."""
    kind = type(value)
    if kind is int:
        return value if MIN_INTEGER <= value <= MAX_INTEGER else ERROR
    if kind is list or kind is tuple:
        return tuple(value if is_all_strings(value) else map(from_plain, value))
    if kind is dict:
        return Record({name.lower(): from_plain(item) for name, item in value.items()})
    return value


KEYWORDS: dict[str, Value] = {"true": True, "false": False, "undefined": None, "error": ERROR}
ESCAPES = {"a": "\a", "b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}
_ESCAPE = re.compile(r"\\(?:([0-3][0-7]{0,2}|[4-7][0-7]?)|(.))", re.DOTALL)


def read_number(text: str) -> int | float:
    """Raises ValueError for an integer beyond 64 bits, which HTCondor would read as 0."""
    if not text.isdigit():
        return float(text)
    if len(text.lstrip("0")) > 19 or int(text) > MAX_INTEGER:
        raise ValueError("the integer does not fit in 64 bits")
    return int(text)


def read_string(quoted: str) -> str:
    return _ESCAPE.sub(
        lambda found: chr(int(found[1], 8)) if found[1] else ESCAPES.get(found[2], found[2]),
        quoted[1:-1],
    )

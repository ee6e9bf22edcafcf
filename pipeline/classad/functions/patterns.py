"""Functions with regular expressions. RE2 matches in linear time, so it has no back-references."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from itertools import islice
from typing import Any

import re2

from pipeline.classad.costs import USUAL, Cost
from pipeline.classad.functions.lists import items_of
from pipeline.classad.functions.signature import function
from pipeline.classad.functions.strings import joined
from pipeline.classad.limits import StepBudget
from pipeline.classad.values import ERROR, Value

WITH_PATTERN = (
    "regexp",
    "regexpmember",
    "regexps",
    "replace",
    "replaceall",
    "stringlist_regexpmember",
)
"""The functions whose first argument is a pattern."""

MAX_PATTERN_CHARS = 20_000
MAX_REPLACEMENTS = 1000

_MOVES_PER_STEP = 1000
"""At worst, a search moves each instruction of a compiled pattern over each character."""
_FAULTY_INSTRUCTIONS = 10_000
"""A pattern that does not compile may have been given up only at its limit on memory."""

_OPTIONS = re2.Options()
_OPTIONS.log_errors = False
_OPTIONS.max_mem = 2**20


@lru_cache(maxsize=128)
def _compiled(pattern: str, options: str) -> Any:
    """The pattern, or what is wrong with it."""
    if len(pattern) > MAX_PATTERN_CHARS:
        return f"longer than {MAX_PATTERN_CHARS:,} characters"
    flags = "".join(flag for flag in "ims" if flag in options)
    try:
        return re2.compile((f"(?{flags}){pattern}" if flags else pattern).encode(), _OPTIONS)
    except re2.error as error:
        return str(error.args[0].decode(errors="replace"))


def pattern_fault(pattern: str) -> str | None:
    compiled = _compiled(pattern, "")
    return compiled if isinstance(compiled, str) else None


def _pattern(pattern: str, options: str) -> Any:
    compiled = _compiled(pattern, options)
    if isinstance(compiled, str):
        raise ValueError(compiled)
    return compiled


def _instructions(pattern: Value) -> int:
    compiled = _compiled(pattern, "") if isinstance(pattern, str) else ""
    return 0 if isinstance(compiled, str) else int(compiled.programsize)


def spend_on_compiling(pattern: Value, work: StepBudget) -> None:
    """What its text shows is spent first, since Unicode's classes are slow even to read."""
    if isinstance(pattern, str) and len(pattern) <= MAX_PATTERN_CHARS:
        work.spend(5 + len(pattern) / 8 + 50 * pattern.lower().count("\\p"))
        work.spend((_instructions(pattern) or _FAULTY_INSTRUCTIONS) / 20)


def _searching(chars_per_step: float) -> Cost:
    def cost(values: Sequence[Value], sizes: Sequence[float]) -> float:
        moves = _instructions(values[0]) * sizes[1] if len(values) > 1 else 0
        return sum(sizes[1:]) / chars_per_step + moves / _MOVES_PER_STEP

    return cost


def _replacing(always: str, values: Sequence[Value], sizes: Sequence[float]) -> float:
    """Each search may read to the end of the text, and each match fills in the template."""
    if len(values) < 3:
        return 0
    every = "g" in always or any("g" in one for one in values[3:] if isinstance(one, str))
    matches = min(sizes[1] + 1, MAX_REPLACEMENTS) if every else 1
    groups = values[2].count("\\") if isinstance(values[2], str) else 0
    searches = _instructions(values[0]) * sizes[1] / _MOVES_PER_STEP * (1 + matches / 20)
    return USUAL(values, sizes) + searches + matches * (0.1 + groups / 2)


@function("regexp", "string string string?", undefined="yields", test=True, cost=_searching(200))
def _regexp(pattern: str, text: str, options: str = "") -> bool:
    return _pattern(pattern, options).search(text.encode()) is not None


@function("regexpMember", "string list string?", "yields", True, _searching(200))
def _regexp_member(pattern: str, items: tuple[Value, ...], options: str = "") -> Value:
    """As in HTCondor, a pattern that is not valid matches nothing here."""
    for item in items:
        if item is not None and not isinstance(item, str):
            return ERROR
        if item is not None and not pattern_fault(pattern) and _regexp(pattern, item, options):
            return True
    return None if None in items else False


@function("stringList_regexpMember", "string string string? string?", "error", True, _searching(10))
def _in_string_list(pattern: str, text: str, separators: str = ", ", options: str = "") -> Value:
    _pattern(pattern, options)
    items = items_of(text, separators)
    return _regexp_member(pattern, items, options) if items else None


def _substitute(always: str, pattern: str, text: str, template: str, options: str = "") -> str:
    """Option f keeps the text around a match, and g goes on to every match."""
    options, source = always + options, text.encode()
    matches = _pattern(pattern, options).finditer(source)
    found = list(islice(matches, MAX_REPLACEMENTS + 1 if "g" in options else 1))
    parts = re.split(r"\\([0-9])", template)
    if len(found) > MAX_REPLACEMENTS or len(parts) > MAX_REPLACEMENTS:
        raise OverflowError

    def pieces() -> Iterator[str]:
        done = 0
        for match in found:
            if "f" in options:
                yield source[done : match.start()].decode()
            for at, part in enumerate(parts):
                if at % 2 and int(part) > match.re.groups:
                    raise ValueError("no such group")
                yield (match.group(int(part)) or b"").decode() if at % 2 else part
            done = match.end()
        if "f" in options:
            yield source[done:].decode()

    return joined("", pieces())


for _name, _always in {"regexps": "", "replace": "f", "replaceAll": "fg"}.items():
    _cost = partial(_replacing, _always)
    function(_name, "string string string string?", "yields", cost=_cost)(
        partial(_substitute, _always)
    )

"""Functions with regular expressions. RE2 matches in linear time, so it has no back-references."""

import re
from collections.abc import Iterator
from functools import lru_cache, partial
from itertools import islice
from typing import Any

import re2

from pipeline.classad.functions.lists import items_of
from pipeline.classad.functions.signature import function
from pipeline.classad.functions.strings import joined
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


@function("regexp", "string string string?", undefined="yields", test=True)
def _regexp(pattern: str, text: str, options: str = "") -> bool:
    return _pattern(pattern, options).search(text.encode()) is not None


@function("regexpMember", "string list string?", undefined="yields", test=True)
def _regexp_member(pattern: str, items: tuple[Value, ...], options: str = "") -> Value:
    """As in HTCondor, a pattern that is not valid matches nothing here."""
    for item in items:
        if item is not None and not isinstance(item, str):
            return ERROR
        if item is not None and not pattern_fault(pattern) and _regexp(pattern, item, options):
            return True
    return None if None in items else False


@function("stringList_regexpMember", "string string string? string?", undefined="error", test=True)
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
    function(_name, "string string string string?", "yields")(partial(_substitute, _always))

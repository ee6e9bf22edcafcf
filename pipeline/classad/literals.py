"""Reads the text of numbers and strings."""

import re

from pipeline.classad.values import ERROR, MAX_INTEGER, Value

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

"""Reads files of ads: HTCondor's long form, an attribute a line, and the bracketed form.

Nearly every value in such a file is a plain number or string, and is read as one. Any other stays
text, as a formula, since few are ever evaluated.
"""

import re
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain

from pipeline.classad.values import KEYWORDS, Formula, Value, read_number, read_string
from streams.errors import BadInput

MAX_AD_CHARS = 2**24

_NAME = r"[A-Za-z_][A-Za-z0-9_.]*"
_STRING = r'"[^"\\]*+(?:\\.[^"\\]*+)*+"'
_IS_NAME = re.compile(_NAME).fullmatch
_IS_STRING = re.compile(_STRING, re.DOTALL).fullmatch
_IS_NUMBER = re.compile(r"-?(?:[0-9]*+\.[0-9]++|[0-9]++)(?:[eE][-+]?[0-9]+)?").fullmatch
_IS_STRING_LIST = re.compile(rf"\{{\s*+(?:{_STRING}(?:\s*+,\s*+{_STRING})*+)?\s*+\}}").fullmatch
_PIECES = re.compile(rf'{_STRING}|".*|//.*|/\*.*?(?:\*/|$)|[][;]|[^][;"/]+|.', re.DOTALL).findall
_BETWEEN_ADS = ("***", "-- ")
_TOO_LARGE = f"the ad is longer than {MAX_AD_CHARS:,} characters"


@dataclass(frozen=True, slots=True)
class ParsedAd:
    line: int
    attributes: dict[str, Value]
    """By lower-case name."""
    closed: bool = True
    """False if the file ended before the ad's separator, so that it may have been cut short."""


def read_ads(
    lines: Iterable[tuple[int, str]], wanted: Container[str] | None = None
) -> Iterator[ParsedAd | BadInput]:
    """Each ad, with only the wanted lower-case names, or the reason why it cannot be read."""
    rest = iter(lines)
    for number, line in rest:
        if line.strip() and not line.lstrip().startswith(("#", "//", *_BETWEEN_ADS)):
            read = _bracketed if line.lstrip()[0] in "[{" else _long_form
            yield from read(chain([(number, line)], rest), wanted)


def _value(text: str) -> Value:
    if text[0] == '"':
        if "\\" not in text and text.find('"', 1) == len(text) - 1:
            return text[1:-1]
        if _IS_STRING(text):
            return read_string(text)
    elif _IS_NUMBER(text):
        try:
            return -read_number(text[1:]) if text[0] == "-" else read_number(text)
        except ValueError:
            return Formula(text)
    elif text.lower() in KEYWORDS:
        return KEYWORDS[text.lower()]
    elif _IS_STRING_LIST(text):
        return tuple(map(read_string, re.findall(_STRING, text)))
    return Formula(text)


def _long_value(text: str) -> Value:
    """In the long form a backslash is itself, unless it comes before a quote inside a string."""
    if "\\" in text:
        text = re.sub(r'\\(?!"(?!$))', r"\\\\", text)
    return _value(text)


def _malformed(text: str, number: int) -> BadInput:
    return BadInput(f"expected Name = value, not {text.strip()[:60]!r}", number)


def _long_form(
    lines: Iterable[tuple[int, str]], wanted: Container[str] | None
) -> Iterator[ParsedAd | BadInput]:
    @lru_cache(maxsize=4096)
    def kept_name(head: str) -> str | None:
        """Empty if it is not wanted, and None if it is no name."""
        if not _IS_NAME(name := head.strip().lower()):
            return None
        return name if wanted is None or name in wanted else ""

    attributes: dict[str, Value] = {}
    start = size = 0
    fault = None
    for number, line in lines:
        head, equals, text = line.partition("=")
        name = kept_name(head) if equals else None
        if name is None:
            if not line.strip() or line.startswith(_BETWEEN_ADS):
                if start:
                    yield fault or ParsedAd(start, attributes)
                attributes, start, size, fault = {}, 0, 0, None
            elif not line.lstrip().startswith(("#", "//")):
                start, fault = start or number, fault or _malformed(line, number)
            continue
        start = start or number
        if name and not fault:
            text, size = text.strip(), size + len(line)
            if size > MAX_AD_CHARS:
                fault = BadInput(_TOO_LARGE, start)
            elif not text:
                fault = _malformed(line, number)
            else:
                attributes[name] = _long_value(text)
    if start:
        yield fault or ParsedAd(start, attributes, closed=False)


def _bracketed(
    lines: Iterable[tuple[int, str]], wanted: Container[str] | None
) -> Iterator[ParsedAd | BadInput]:
    attributes: dict[str, Value] = {}
    statement: list[str] = []
    depth = start = size = 0
    fault = None
    for number, line in lines:
        for piece in [] if line.lstrip().startswith("#") else _PIECES(line):
            if piece.startswith(("//", "/*")):
                continue
            if depth == 0:
                if piece == "[":
                    attributes, depth, start, size, fault = {}, 1, number, 0, None
                elif piece.strip("{},; \t\r\n"):
                    yield BadInput(f"expected [ to open an ad, not {line.strip()[:60]!r}", number)
                    break
            elif depth == 1 and piece in ";]":
                head, _, text = (whole := "".join(statement)).partition("=")
                name, text, statement = head.strip().lower(), text.strip(), []
                if whole.strip() and not (text and _IS_NAME(name)):
                    fault = fault or _malformed(whole, number)
                elif text and (wanted is None or name in wanted):
                    attributes[name] = _value(text)
                if piece == "]":
                    depth = 0
                    yield fault or ParsedAd(start, attributes)
            else:
                depth += (piece == "[") - (piece == "]")
                size += len(piece)
                if piece[0] == '"' and not _IS_STRING(piece):
                    fault = fault or BadInput("a string has no closing quote", number)
                if size > MAX_AD_CHARS:
                    fault = BadInput(_TOO_LARGE, start)
                else:
                    statement.append(piece)
    if depth:
        yield BadInput("the file ends before this ad's closing ]", start)

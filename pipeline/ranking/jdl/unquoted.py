"""DIRAC's JDL is not quite a ClassAd: strings go without quotes, and names may hold a dot."""

import re

from pipeline.classad.parser import parse_expression
from pipeline.ranking.jdl.dirac import PLACE
from streams.errors import BadInput

_EXPRESSIONS = ("requirements", "rank", "defaultrank")

_WORD = r"(?:://|%\(\w++\)|\$\{\w++\}|[\w.:@%$~=*+-]|(?<=\w)\?(?=\w)|/(?![/*])){1,1000}+"
# A stray operator or a second attribute is a mistake to report, and not more of the string.
_NOT_A_WORD = r"[=*+:%-]++[\s;]|\w++="
_OPTION = r"-[op][ \t]++(?=\w++=)"
_WORDS = rf"{_WORD}(?:[ \t]++(?:{_OPTION}|(?!{_NOT_A_WORD})){_WORD}){{0,100}}+"
_STRING = r'"(?:[^"\\]|\\.)*+"?'
_COMMENT = r"(?:#|//)[^\r\n]*+|/\*.*?(?:\*/|\Z)"


def _list_of(item: str) -> str:
    return rf"\{{\s*+(?:(?:{item})\s*+(?:,\s*+|(?=\}})))*+\}}"


_ITEM = f"{_STRING}|{_WORDS}"
_LIST = _list_of(f"{_ITEM}|{_list_of(_ITEM)}")
_ROW = rf"(?:{_ITEM})(?:[ \t]*+,[ \t]*+(?!{_NOT_A_WORD})(?:{_ITEM})){{1,1000}}+"
_FOUND = re.compile(
    rf"(?<![\w.=])(?P<name>\w++(?:\.\w++)?+)(?P<equals>\s*+=(?![=?!])\s*+)"
    rf"(?:(?P<value>(?P<row>{_ROW})|{_WORDS}|{_LIST}|)(?=\s*+(?:[;\]]|\Z)))?"
    rf"|{_STRING}|{_COMMENT}|(?P<place>%\(\w++\)s|(?<=[=<>(,*+-])[ \t]*+%[sn](?!\w))",
    re.DOTALL,
)


def with_quotes(text: str) -> str:
    """Quote each value that is plain words on one line and is not an expression."""
    return _FOUND.sub(_attribute, text)


def _attribute(found: re.Match[str]) -> str:
    if place := found["place"]:
        return f" '{place.strip()}'"
    if not (name := found["name"]):
        return found[0]
    if name.lower() in _EXPRESSIONS:
        return found[0]
    value = found["value"]
    head = (f"'{name}'" if "." in name else name) + found["equals"]
    if not value:
        return head if value is None else f'{head}""'
    value = re.sub(rf"{_ITEM}|,(?=\s*+\}})", _item, value)
    return head + (f"{{{value}}}" if found["row"] else value)


def _item(found: re.Match[str]) -> str:
    if (text := found[0]).startswith(('"', ",")):
        return text.removeprefix(",")
    if PLACE.fullmatch(text):
        return f"'{text}'"
    try:
        parse_expression(text)
    except BadInput:
        return f'"{text}"'
    return f'"{text}"' if "%" in text and PLACE.search(text) and " " not in text else text

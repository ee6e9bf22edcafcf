"""Strings without quotes, as DIRAC writes them in a JDL: `Executable = /bin/ls;`."""

import re

from pipeline.classad import tree
from pipeline.classad.evaluate import evaluate
from pipeline.classad.limits import StepBudget
from pipeline.classad.unparse import unparse
from pipeline.classad.values import Record, Value
from streams.errors import BadInput

_EXPRESSIONS = ("requirements", "rank", "defaultrank")

_WORD = r"(?:://|[\w.:@%$~=*+-]|/(?![/*])){1,1000}+"
# A stray operator or a second attribute is a mistake to report, and not more of the string.
_NOT_A_WORD = r"[=*+:%-]++[\s;]|\w++="
_WORDS = rf"{_WORD}(?:[ \t]++(?!{_NOT_A_WORD}){_WORD}){{0,100}}+"
_STRING = r'"(?:[^"\\]|\\.)*+"?'
_ITEM = rf"\s*+(?:{_STRING}|{_WORDS})\s*+"
_FOUND = re.compile(
    rf"(?P<head>(?<![\w.=])(?P<name>\w++)\s*+=(?![=?!])\s*+)"
    rf"(?P<value>{_WORDS}|\{{{_ITEM}(?:,{_ITEM})*+\}})(?=\s*+(?:[;\]]|\Z))"
    rf"|{_STRING}|(?:#|//)[^\r\n]*+|/\*.*?(?:\*/|\Z)",
    re.DOTALL,
)


def with_quotes(text: str) -> str:
    """Quote each value that is plain words on one line and is not an expression."""
    from pipeline.classad.parser import parse_expression

    def item(found: re.Match[str]) -> str:
        if found[0].startswith('"'):
            return found[0]
        try:
            parse_expression(found[0])
        except BadInput:
            return f'"{found[0]}"'
        return found[0]

    def attribute(found: re.Match[str]) -> str:
        if not found["value"] or found["name"].lower() in _EXPRESSIONS:
            return found[0]
        return found["head"] + re.sub(f"{_STRING}|{_WORDS}", item, found["value"])

    return _FOUND.sub(attribute, text)


def setting_of(ad: Record, name: str, work: StepBudget) -> Value:
    """An attribute's value, where a bare word such as `vo.example.org` stands for itself."""
    node = ad.attributes.get(name.lower())
    if node is None or isinstance(node, tree.Literal):
        return node and node.value
    value = evaluate(tree.AttributeRef(name), ad, work=work)
    if value is None and re.fullmatch(r"'?[\w./-]+'?", word := unparse(node).replace(" ", "")):
        return word.strip("'")
    return value

"""Text to syntax trees, with errors that point at the place."""

import re
from functools import cache
from importlib.resources import files
from itertools import pairwise
from typing import Any

from lark import Lark, Token, Transformer, UnexpectedCharacters, UnexpectedToken, v_args

from pipeline.classad import tree
from pipeline.classad.limits import MAX_NESTING, MAX_TEXT_CHARS, MAX_TOKENS
from pipeline.classad.tree import Expression
from pipeline.classad.values import KEYWORDS, MIN_INTEGER, read_number, read_string
from streams.errors import BadInput

_SYNONYMS = {"is": "=?=", "isnt": "=!="}
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_CONTEXT_CHARS = 60


class BadSyntax(BadInput):
    """The message ends with the line and a caret under the fault."""

    def __init__(self, reason: str, text: str, at: int) -> None:
        start = text.rfind("\n", 0, at) + 1
        line, self.column, self.reason = text.count("\n", 0, at) + 1, at - start + 1, reason
        before = text[max(start, at - _CONTEXT_CHARS) : at]
        shown = before + text[at : at + _CONTEXT_CHARS].partition("\n")[0]
        shown = "".join(char if char.isprintable() else " " for char in shown).rstrip()
        caret = " " * len(before) + "^"
        super().__init__(f"line {line}, column {self.column}: {reason}\n  {shown}\n  {caret}", line)


def parse_expression(text: str) -> Expression:
    return _parse(text, "expression")


def parse_ad(text: str) -> tree.RecordOf:
    """An ad, with or without its brackets. Of two attributes of one name the last counts."""
    ad = _parse(text, "document")
    assert isinstance(ad, tree.RecordOf)
    return ad


def _parse(text: str, start: str) -> Expression:
    if len(text) > MAX_TEXT_CHARS:
        raise BadInput(f"the text is longer than {MAX_TEXT_CHARS:,} characters")
    text = re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))
    parser: Any = _lark().parse_interactive(text, start)
    seen: list[Token] = []
    opened: list[Token] = []
    try:
        for token in parser.lexer_thread.lex(parser.parser_state):
            parser.feed_token(token)
            seen.append(token)
            if token.value in _CLOSERS:
                opened.append(token)
            elif token.value in _CLOSERS.values():
                opened.pop()
            if len(opened) > MAX_NESTING:
                raise _Refused(f"brackets nest more than {MAX_NESTING} deep", token)
            if len(seen) > MAX_TOKENS:
                raise _Refused(f"there are more than {MAX_TOKENS:,} words and symbols", token)
        root: Expression = parser.feed_eof()
    except _Refused as error:
        raise BadSyntax(error.args[0], text, error.args[1].start_pos) from None
    except UnexpectedCharacters as error:
        at = error.pos_in_stream or 0
        raise BadSyntax(_stray(text, at, seen), text, _unclosed_string(seen) or at) from None
    except UnexpectedToken as error:
        reason, at = _misplaced(error, seen, opened)
        raise BadSyntax(reason, text, at) from None
    _check_nesting(root)
    return root


class _Refused(Exception):
    """A reason, and the token at fault."""


def _unclosed_string(seen: list[Token]) -> int | None:
    """A forgotten quote shows up lines later, after a string that runs past its line."""
    if strings := [token for token in seen[-3:] if token.type == "STRING" and "\n" in token]:
        return strings[0].start_pos
    return None


def _stray(text: str, at: int, seen: list[Token]) -> str:
    char = text[at]
    if char == '"' or _unclosed_string(seen):
        return "this string has no closing quote"
    if text.startswith("/*", at):
        return "this comment has no closing */"
    if char in "\u201c\u201d\u201e\u2018\u2019'":
        return 'a string needs straight double quotes, "like this"'
    return f"unexpected character {char!r}"


def _misplaced(error: UnexpectedToken, seen: list[Token], opened: list[Token]) -> tuple[str, int]:
    token = error.token
    after_last = (seen[-1].end_pos or 0) if seen else 0
    if (at := _unclosed_string(seen)) is not None:
        return "this string has no closing quote", at
    if token.type == "$END":
        if opened:
            return f"this {opened[-1]} has no closing {_CLOSERS[opened[-1]]}", _start(opened[-1])
        return "the text ends too soon", after_last
    at = _start(token)
    if "NUMBER" in error.expected:
        return f"expected a value before {token[:40]}", at
    if token == "=":
        return "unexpected =; write == to compare, or end the attribute before with ;", at
    if "EQUAL" in error.expected:
        return f"expected = after {seen[-1][:40]}", at
    inside = opened[-1] if opened else "["
    if inside != "[" and token in (";", *_CLOSERS.values()):
        return f"expected {_CLOSERS[inside]} before {token}", at
    if inside == "[" and token.type == "NAME" and seen and token.line != seen[-1].end_line:
        return "expected ; at the end of the attribute", after_last
    return f"unexpected {token[:40]}", at


def _start(token: Token) -> int:
    return token.start_pos or 0


def _check_nesting(root: Expression) -> None:
    level = [root]
    for _ in range(MAX_NESTING + 1):
        level = [child for node in level for child in node.children()]
        if not level:
            return
    raise BadInput(f"the expression nests more than {MAX_NESTING} deep")


def _fold(operands: list[Expression], symbols: list[str]) -> Expression:
    """Split a row of operators at the loosest ones."""
    if not symbols:
        return operands[0]
    loosest = min(tree.PRECEDENCE[symbol] for symbol in symbols)
    cuts = [at for at, symbol in enumerate(symbols) if tree.PRECEDENCE[symbol] == loosest]
    pieces = (
        _fold(operands[after + 1 : until + 1], symbols[after + 1 : until])
        for after, until in pairwise([-1, *cuts, len(symbols)])
    )
    return tree.Chain(tuple(pieces), tuple(symbols[at] for at in cuts))


def _name(token: Token) -> str:
    return read_string(token) if token.type == "QUOTED_NAME" else str(token)


@v_args(inline=True)
class _Builder(Transformer[Token, Expression]):
    def number(self, token: Token) -> Expression:
        try:
            return tree.Literal(read_number(token))
        except ValueError as error:
            if token == str(-MIN_INTEGER):  # Only its negation fits, which wraps to the same.
                return tree.Literal(MIN_INTEGER)
            raise _Refused(str(error), token) from None

    def string(self, *tokens: Token) -> Expression:
        return tree.Literal("".join(map(read_string, tokens)))

    def name(self, token: Token) -> Expression:
        word = token.lower()
        return tree.Literal(KEYWORDS[word]) if word in KEYWORDS else tree.AttributeRef(_name(token))

    def absolute(self, token: Token) -> Expression:
        return tree.Select(tree.AttributeRef("root"), str(token))

    def select(self, base: Expression, token: Token) -> Expression:
        return tree.Select(base, _name(token))

    def subscript(self, *operands: Expression) -> Expression:
        return tree.Subscript(operands)

    def conditional(self, *operands: Expression) -> Expression:
        return tree.Conditional(operands)

    def or_else(self, *operands: Expression) -> Expression:
        return tree.OrElse(operands)

    def prefixed(self, symbol: Token, operand: Expression) -> Expression:
        return tree.Unary((operand,), str(symbol))

    def row(self, *items: Any) -> Expression:
        symbols = [_SYNONYMS.get(symbol.lower(), str(symbol)) for symbol in items[1::2]]
        return _fold(list(items[::2]), symbols)

    def call(self, name: Token, *operands: Expression) -> Expression:
        return tree.Call(operands, str(name))

    def list_of(self, *items: Expression) -> Expression:
        values = [item.value for item in items if isinstance(item, tree.Literal)]
        return tree.Literal(tuple(values)) if len(values) == len(items) else tree.ListOf(items)

    def attribute(self, name: Token, value: Expression) -> tuple[str, int | None, Expression]:
        return _name(name).lower(), name.line, value

    def record(self, *attributes: tuple[str, int, Expression]) -> Expression:
        return tree.RecordOf(
            {name: value for name, _, value in attributes},
            {name: line for name, line, _ in attributes},
        )


@cache
def _lark() -> Lark:
    grammar = files(__package__).joinpath("grammar.lark").read_text()
    return Lark(grammar, parser="lalr", start=["expression", "document"], transformer=_Builder())

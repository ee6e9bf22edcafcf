import contextlib
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.classad.parser import BadSyntax, parse_ad, parse_expression
from pipeline.classad.unparse import unparse
from streams.errors import BadInput
from tests.classad.expressions import value


def test_a_syntax_error_shows_line_column_and_caret():
    with pytest.raises(BadSyntax) as caught:
        parse_ad('a = "x";\r\n\tRank = other.b + ;\r\n')
    assert caught.value.line == 2
    assert str(caught.value).splitlines() == [
        "line 2, column 19: expected a value before ;",
        "   Rank = other.b + ;",
        "                    ^",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('a = "x"\nb = 1;', "line 1, column 8: expected ; at the end"),
        ('a = "x;\nb = "y";', "line 1, column 5: this string has no closing quote"),
        ("a = \u201cx\u201d;", "column 5: a string needs straight double quotes"),
        ("r = other.a = 3;", "column 13: unexpected =; write == to compare"),
        ("r = (a && (b || c);", r"column 19: expected \) before ;"),
        ("[ a = 1;", r"column 1: this \[ has no closing \]"),
        ("a = 1; /* note", "column 8: this comment has no closing"),
        ("a 1;", "column 3: expected = after a"),
        ("a = 99999999999999999999;", "column 5: the integer does not fit"),
    ],
)
def test_common_slips_are_named(text, message):
    with pytest.raises(BadSyntax, match=message):
        parse_ad(text)


def test_comments_end_nowhere_inside_a_string():
    job = '# one\na = "x#y//z"; // two\n/* three;\n */ b = 4 / 2; # four'
    assert value("{a, b}", job) == ("x#y//z", 2)


def test_the_last_of_two_attributes_counts_whatever_their_case():
    assert value("a", "a = 1; A = 2") == 2


def test_the_smallest_integer_can_be_written():
    assert value("-9223372036854775808") == -(2**63)


@pytest.mark.parametrize(
    "text",
    ["(" * 5000, "-" * 5000 + "1", "a?1:" * 5000 + "1", "a" + ".a" * 5000, " " * 2**20 + "1"],
    ids=["brackets", "signs", "conditionals", "selections", "length"],
)
def test_text_past_a_limit_is_refused(text):
    with pytest.raises(BadInput, match=r"deep|longer"):
        parse_expression(text)


def test_a_long_row_of_operators_is_not_nesting():
    assert value(" + ".join(["1"] * 5000)) == 5000


@given(st.text(st.characters(codec="utf-8")))
def test_any_string_survives_being_written_and_read(text):
    assert value(unparse(text)) == text


def test_written_expressions_keep_their_meaning():
    rng = random.Random(1)

    def grown(depth):
        if not depth:
            return rng.choice(["1", "2", "7", "2.5", "true", "undefined", "'a b'"])
        form = rng.choice(
            ["@ - @", "@ * @", "@ < @", "@ && @", "@ || @", "-@", "@ ? @ : @", "@ ?: @", "{@}[0]"]
        )
        while "@" in form:
            form = form.replace("@", f"({grown(depth - 1)})", 1)
        return form

    for text in (grown(3) for _ in range(500)):
        again = unparse(parse_expression(text))
        assert repr(value(again, "'a b' = 3")) == repr(value(text, "'a b' = 3")), text


@given(st.lists(st.sampled_from([*"a1.\"'\\[]{}();,=?:-/*#\n ", "is", "&&", "e"])).map("".join))
def test_any_text_is_read_or_refused_with_a_reason(text):
    with contextlib.suppress(BadInput):
        written = unparse(parse_ad(text))
        assert unparse(parse_ad(written)) == written

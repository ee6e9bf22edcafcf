"""Against HTCondor: its library, and its own test cases."""

import re
from collections import Counter

import pytest

from pipeline.classad.unparse import unparse
from pipeline.classad.values import ERROR
from streams.errors import BadInput
from testbed.services.servers import missing
from testbed.sites import public_data
from tests.classad.expressions import value


@pytest.fixture(scope="module")
def oracle():
    try:
        from testbed import classad_oracle
    except ImportError:
        missing("classad2", "pip install htcondor")
    return classad_oracle


def test_generated_expressions_give_classad2s_values_and_types(oracle):
    results = list(oracle.compare(4000, seed=7))
    assert [result for result in results if result[3] != result[4]] == []
    kinds = Counter(theirs.split()[0] for *_, theirs in results)
    assert min(kinds[kind] for kind in ("bool", "int", "float", "str", "undefined")) > 1000
    assert kinds["error"] < len(results) / 3


@pytest.mark.parametrize(
    ("text", "ours", "theirs"),
    [
        ("pow(-7, 1)", -7, -6),
        ("{1,2}[4294967297]", ERROR, 2),
        ('stringListMax("-3.5")', -3.5, 1.1754943508222875e-38),
        ('split("a") =?= {"a"}', ERROR, False),
        ("string({1 + 2})", "{ 3 }", "{ 1 + 2 }"),
        ("[l = {1, l[0]}].l[1]", None, 1),
        ('versioncmp("1.5", "1.9")', -1, -4),
        ('versionLT("1", "é")', True, False),
        (r'regexp("(a)\\1", "aa")', ERROR, True),
        ('regexp("a(?=b)", "ab")', ERROR, True),
        ('regexp("^.$", "é")', True, False),
        ("isError(random())", True, False),
        ("time() > 0", False, True),
    ],
)
def test_the_documented_differences_are_still_differences(oracle, text, ours, theirs):
    assert oracle.comparable(value(text)) == oracle.comparable(ours)
    assert oracle.classad2.ExprTree(text).eval() == theirs


def test_corner_cases_give_what_classad2_gave():
    differing = {}
    for line in public_data("ranking/classad/corner-cases.tsv").read_text().splitlines():
        text, expected = line.split("\t")
        try:
            result = value(text)
            shown = {"None": "<Value.Undefined: 2>", repr(ERROR): "<Value.Error: 1>"}
            shown = shown.get(repr(result), repr(result))
        except BadInput:
            shown = "EXC ClassAdException"
        if shown != expected:
            differing[text] = shown
    assert differing == {
        # classad2 reads both as 0.
        "9223372036854775808": "-9223372036854775808",
        "0x10": "EXC ClassAdException",
        # classad2 alone lacks these functions.
        "anyMatch({[a=1]},target.a==1)": "True",
        'fqanMember("a",{"a"})': "True",
        "countMatches(a==1,{[a=1],[a=2]})": "1",
    }


def functional_cases():
    """HTCondor's script: `eval name = expression` binds $name, and `same a, b` compares."""
    script = public_data("ranking/classad/functional_tests.txt").read_text()
    bound = {}
    for command, rest in re.findall(r"^(eval|same|diff) (.*(?:\n +\S.*)*)", script, re.M):
        if "$z" in rest:  # Read back from XML.
            continue
        rest = re.sub(r"\$(\w+)", lambda name: f"({bound[name[1]]})", rest).rstrip(";")
        if command == "eval":
            name, _, bound[name.strip()] = rest.partition("=")
        else:
            yield command, rest.removesuffix(")") if rest.count(")") > rest.count("(") else rest


def test_htcondors_functional_tests_pass_unless_classad2_fails_them_too(oracle):
    cases = list(functional_cases())
    assert len(cases) > 200
    outdated = 0
    for command, pair in cases:
        left, right = value(f"{{{pair}}}")
        same = unparse(left) == unparse(right) and left == left if left else left == right
        if same != (command == "same"):
            theirs = oracle.classad2.ExprTree(f"{{{pair}}}[0]").eval()
            assert oracle.comparable(left) == oracle.comparable(theirs), pair
            outdated += 1
    assert outdated <= 4

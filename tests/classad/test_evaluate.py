import random
from time import process_time

import pytest

from pipeline.classad.evaluate import Evaluation, value_of
from pipeline.classad.functions.calls import FUNCTION_NAMES
from pipeline.classad.limits import TooCostly
from pipeline.classad.parser import parse_expression
from pipeline.classad.tree import PRECEDENCE
from pipeline.classad.unparse import unparse
from pipeline.classad.values import ERROR, Formula, Record
from tests.classad.expressions import over, table_of, value


def doubling(step, last):
    return "".join(f"a{n} = {step.replace('@', f'a{n + 1}')};" for n in range(60)) + f"a60 = {last}"


def test_a_bare_name_does_not_fall_through_to_the_other_ad():
    assert over("{x, other.x, target.X}", table_of({"X": 1})) == [(None, 1, 1)]


def test_an_ads_formula_sees_its_own_ad_and_the_job():
    start = Formula("Cpus >= target.Need")
    table = table_of({"Cpus": 2, "Start": start}, {"Cpus": 8, "Start": start}, {"Start": 5}, {})
    assert over("other.Start", table, "Need = 4") == [False, True, 5, None]


def test_a_cycle_is_undefined_only_in_the_rows_that_have_it():
    table = table_of({"b": Formula("target.a")}, {"b": 1})
    assert over("a", table, "a = other.b + 1") == [None, 2]


def test_time_is_the_time_passed_in():
    assert value('{time(), formatTime(time(), "%F %T %s")}', now_ms=86_400_500) == (
        86_400,
        "1970-01-02 00:00:00 86400",
    )
    assert value_of("Age", {"age": Formula("time() - born"), "born": 4}, now_ms=9000) == 5


def test_gang_matches_test_each_storage_element_beside_its_ce():
    table = table_of(
        {"need": 5, "ses": [{"Free": 1}, {"Free": 9}]},
        {"need": 0, "ses": [{"Free": 1}]},
        {"need": 5, "ses": [{}]},
        {"ses": []},
        {},
        {"ses": 1},
    )
    test = "(other.ses, target.free > other.need)"
    assert over("anyMatch" + test, table) == [True, True, False, False, None, ERROR]
    assert over("allMatch" + test, table) == [False, True, False, True, None, ERROR]
    assert over(f"whichMatch{test}.Free", table) == [(9,), (1,), (), (), None, ERROR]


def test_a_pattern_that_makes_other_engines_backtrack_is_answered():
    assert value(f'regexp("(a+)+$", "{"a" * 50_000}b")') is False


@pytest.mark.parametrize(
    "job",
    [
        doubling("@ + @", "1"),
        doubling("strcat(@, @)", '"x"'),
        doubling("anyMatch({[], [], [], []}, @)", "true"),
        "".join(f"a{n} = a{n + 1};" for n in range(2000)),
        's = "eval(s)"; a0 = eval(s)',
    ],
    ids=["sums", "strings", "lists", "references", "eval"],
)
def test_work_past_the_limit_is_refused(job):
    with pytest.raises(TooCostly):
        value("a0", job)


def long(unit, copies=20):
    return f'part = "{(unit * 4000)[:4000]}"; text = strcat({", ".join(["part"] * copies)});'


def listed(item, count=2000):
    return "{" + ",".join([item] * count) + "}"


LARGE = {
    'regexp("a[ab]{900}c", text)': long("abbabaaab"),
    'regexp(strcat(part, "#"), "a", "i")': long(r"[\\pL\\PN]", 1),
    r'regexp("\\pL{999}#", "a")': "",
    'replaceAll("a{5}([ab]*c)?", part, "")': long("a"),
    'replaceAll("a(b)?", substr(part, 0, 900), groups)': long("a")
    + 'groups = "'
    + r"\\1" * 450
    + '";',
    'regexpMember("c", split(text))': long("a,", 5),
    'stringList_regexpMember("c", text)': long("a,"),
    "stringListSum(text)": long("1,"),
    "size(formatTime(1, text))": long("%d", 5),
    'fqanMember(text, {strcat("*", part, "b*")})': long("a"),
    "fqanMember(text, rules)": long("a") + f"rules = {listed(chr(34) * 2)};",
    "sum(ones)": f"ones = {listed('1', 5000)};",
    "strcmp(ad, ad)": f"ad = [a = {'+'.join('b' * 4000)}];",
    "size(string(many))": f"ones = {listed('1')}; many = {listed('ones')};",
}


@pytest.mark.parametrize("call", LARGE)
def test_calls_on_large_values_are_stopped_soon(call):
    calls = ",".join(call.replace("#", str(n)) for n in range(200))
    began_s = process_time()
    with pytest.raises(TooCostly):
        value(f"{{{calls}}}", LARGE[call])
    assert process_time() - began_s < 2


def test_usual_calls_on_many_ces_are_far_within_the_limit_and_cost_the_same_again():
    tags = [[f"VO-atlas-production-17.{site}.{n}" for n in range(200)] for site in range(20)]
    ads = ({"id": f"ce{n}.example.org:8443/cream-slurm", "tags": tags[n % 20]} for n in range(2000))
    table = table_of(*ads)
    calls = [f'regexp("^ce{n}[.]example.*cream", other.id)' for n in range(10)]
    calls += ['member("VO-cms-9", other.tags)', 'regexpMember("^VO-lhcb", other.tags)']
    shares = []
    for _ in range(2):
        evaluation = Evaluation(Record({}), table)
        whole = evaluation.work.left
        evaluation.column(parse_expression(" || ".join(calls)))
        shares.append(1 - evaluation.work.left / whole)
    assert shares[0] == shares[1] < 0.1


def test_a_string_cannot_grow_without_bound():
    assert value('replaceAll("a", a, replaceAll("a", a, a))', f'a = "{"a" * 900}"') is ERROR


def test_one_costly_ad_spoils_only_itself():
    costly = {f"a{n}": Formula(f"a{n + 1} + a{n + 1}") for n in range(40)} | {"a40": 1}
    table = table_of(costly, {"a0": Formula("1 + 1")}, {"a0": Formula("1 +")})
    assert over("other.a0", table) == [ERROR, 2, ERROR]


def test_hundreds_of_named_ces_are_within_the_limit():
    table = table_of(*({"id": f"CE{n}"} for n in range(5000)))
    assert sum(over("||".join(f'other.id == "ce{n}"' for n in range(500)), table)) == 500


ODD = [
    *("undefined", "error", "true", "0", "-1", "9223372036854775807", "1e308", "-0.0", '"<"'),
    *('real("NaN")', 'real("-INF")', '""', r'"\0é("', '"1,x"', '"2004-13-45"', '"%c%E"', "{}"),
    *('{1, "a", {}}', "{1e308, 1e308}", "{[a = 1], 2}", '[year = "x"]', "[a = b]", "my"),
    *("absTime(253401999999, 86399)", "relTime(1e300)", "relTime(-1.5)"),
]


def test_any_function_of_odd_values_answers_for_a_table_as_for_each_ad_alone():
    rng = random.Random(1)
    ads = [{name: Formula(rng.choice(ODD[:-4] + ODD[-3:])) for name in "ab"} for _ in range(8)]
    table, alone = table_of(*ads), [table_of(ad) for ad in ads]

    def operand():
        return rng.choice(["other.a", "other.b", "other", rng.choice(ODD), rng.choice(ODD)])

    texts = [f"{operand()} {symbol} {operand()}" for symbol in list(PRECEDENCE) * 10]
    for name in FUNCTION_NAMES:
        for count in [0, 1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 4]:
            texts.append(f"{name}({', '.join(operand() for _ in range(count))})")
    for text in texts:
        each = [unparse(over(text, one)[0]) for one in alone]
        assert list(map(unparse, over(text, table))) == each, text

import math
from collections import Counter

import pytest

from pipeline.classad.table import AdTable
from pipeline.cli.views.ranking import glite_listing
from pipeline.ranking.jdl.parser import default_job, parse_jdl
from pipeline.ranking.match.explain import explain, mistakes
from pipeline.ranking.match.matchmaker import match, select


def ad(wait_s=0, **more):
    return {"GlueCEStateStatus": "Production", "GlueCEStateEstimatedResponseTime": wait_s, **more}


def table_of(**ces):
    table = AdTable()
    for ce, ads in ces.items():
        table.put(ce, ads if isinstance(ads, list) else [ads])
    return table


def job(text):
    return parse_jdl(text)[0]


def ranked(job, table, **options):
    return [(matched.ce, matched.rank) for matched in match(job, table, **options)]


def test_the_default_is_the_shortest_response_time_in_production_with_ties_by_id():
    table = table_of(d=ad(60), c=ad(0), b=ad(60), a=ad(GlueCEStateStatus="Draining"), e={})
    assert repr(ranked(default_job(), table)) == "[('c', 0.0), ('b', -60.0), ('d', -60.0)]"
    assert match(job("Requirements = true;"), table, excluded={"c": "silent"}).ces == ["b", "d"]


def test_an_empty_table_matches_nothing():
    assert ranked(default_job(), AdTable()) == explain(default_job(), AdTable()) == []


def test_a_full_ce_is_left_out_and_one_without_counts_is_not():
    def ce(limit, jobs):
        return ad(GlueCEPolicyMaxTotalJobs=limit, GlueCEStateTotalJobs=jobs)

    table = table_of(a=ce(5, 5), b=ce(5, 4), c=ce(0, 9), d=ce(None, 9), e=ce(5, None))
    assert match(default_job(), table).ces == ["b", "c", "d", "e"]


def test_cpu_counts_add_requirements():
    def ce(cpus, per_host):
        return ad(GlueCEInfoTotalCPUs=cpus, GlueHostArchitectureSMPSize=per_host)

    table = table_of(a=ce(7, 4), b=ce(8, 2), c=ce(8, 4))
    assert match(job("CpuNumber = 8;"), table).ces == ["b", "c"]
    assert match(job("CpuNumber = 8; SMPGranularity = 4;"), table).ces == ["c"]


@pytest.mark.parametrize(
    ("rules", "who", "admitted"),
    [
        (["VO:cms"], "cms", True),
        (["vo: CMS"], "/cms/Role=production", True),
        (["cms"], "cms", True),
        ("VO:cms", "cms", True),
        (["VO:cms2", "VO:atlas"], "cms", False),
        (["VO:atlas"], None, True),
        ([], "cms", True),
        (None, "cms", True),
        (["VOMS:/cms/Role=NULL/Capability=NULL"], "cms", True),
        (["VOMS:/cms/Role=production"], "cms", False),
        (["VOMS:/cms/Role=production"], "/cms/Role=production", True),
        (["VOMS:/cms"], "/cms/Role=production", False),
        (["VOMS:/cms/*/Role=*"], "/cms/uk/Role=pilot", True),
        (["VOMS:/cms/*"], "/cmsx/uk", False),
        (["VO:cms", "DENY:/cms/Role=pilot"], "/cms/Role=pilot", False),
        (["VO:cms", "DENY:/cms/Role=pilot"], "cms", True),
        (["DENY:VO:cms", "VO:*"], "cms", False),
    ],
)
def test_access_rules_decide_who_is_admitted(rules, who, admitted):
    table = table_of(a=ad(GlueCEAccessControlBaseRule=rules))
    assert bool(match(default_job(who), table)) == admitted


def test_a_ce_is_listed_once_at_its_best_matching_row():
    table = table_of(
        a=[ad(1, ram=1), ad(9, ram=8), ad(5, ram=8)], b=[ad(7, ram=8), ad(None, ram=8)]
    )
    matches = match(job("Requirements = other.ram > 4;"), table)
    assert list(matches) == [("a", -5.0, 2), ("b", -7.0, 3)]
    assert matches.unranked == 0


def test_a_ce_whose_rank_is_no_number_is_dropped_and_counted():
    values = {"a": True, "b": 2.5, "c": "9", "d": None, "e": math.inf, "f": math.nan}
    table = table_of(**{ce: ad(x=value) for ce, value in values.items()})
    assert ranked(job("Rank = other.x;"), table) == [("b", 2.5), ("a", 1.0)]
    assert match(job("Rank = other.x;"), table).unranked == 4


def test_selection_shares_ties_by_seed_and_then_goes_down_the_ranks():
    matches = match(default_job(), table_of(a=ad(), b=ad(), c=ad(), d=ad(1)))
    orders = ["".join(m.ce for m in select(default_job(), matches, str(n))) for n in range(900)]
    assert all(sorted(order) == list("abcd") and order[3] == "d" for order in orders)
    assert all(250 < count < 350 for count in Counter(order[0] for order in orders).values())
    assert "".join(m.ce for m in select(default_job(), matches, "5")) == orders[5]


def test_fuzzy_rank_selects_with_glites_weights():
    fuzzy = job("FuzzyRank = true; FuzzyFactor = 0.5;")
    matches = match(fuzzy, table_of(a=ad(0), b=ad(2), c=ad(10)))
    chosen = Counter(next(select(fuzzy, matches, str(seed))).ce for seed in range(8000))
    weights = {m.ce: math.atan((m.rank + 4) * 0.5) + math.pi / 2 for m in matches}
    for ce, weight in weights.items():
        assert chosen[ce] / 8000 == pytest.approx(weight / sum(weights.values()), abs=0.02)


def test_the_listing_is_glites():
    matches = match(default_job(), table_of(first=ad(), second=ad(2146660)))
    lines = glite_listing([one._asdict() for one in matches]).splitlines()
    assert lines[5].split() == ["*CEId*", "*Rank*"]
    assert lines[7:9] == [" - first    0", " - second   -2146660"]


def test_the_explanation_gives_each_rank_and_each_excluding_clause():
    table = table_of(
        good=ad(30, Ram=8),
        shut=ad(GlueCEStateStatus="Closed"),
        small=[ad(GlueCEStateStatus="Closed"), ad(Ram=1)],
        vague=ad(),
        silent=ad(Ram=8),
        unranked=ad(None, Ram=8),
    )
    told = explain(
        job("Requirements = true && other.Ram > 4;"), table, excluded={"silent": "quiet"}
    )
    wait = "GlueCEStateEstimatedResponseTime"
    assert [(each.ce, each.rank, each.reason) for each in told] == [
        ("good", -30, f"Rank = -other.{wait} ({wait} = 30)"),
        (
            "shut",
            None,
            'fails other.GlueCEStateStatus == "Production" (GlueCEStateStatus = "Closed")',
        ),
        ("silent", None, "quiet"),
        ("small", None, "fails other.Ram > 4 (Ram = 1)"),
        (
            "unranked",
            None,
            f"Rank = -other.{wait} is undefined, not a finite number ({wait} = undefined)",
        ),
        ("vague", None, "fails other.Ram > 4, which is undefined (Ram = undefined)"),
    ]


@pytest.mark.parametrize(
    ("requirements", "hint"),
    [
        ("other.GlueCEStateFreeCPU > 0", "did you mean GlueCEStateFreeCPUs?"),
        ("other.FreeCPUs > 0", "did you mean GlueCEStateFreeCPUs?"),
        ("GlueCEStateFreeCPUs > 0", "did you mean other.GlueCEStateFreeCPUs?"),
        ("Free > 0; Free = other.GlueCEStateFreCPUs", "did you mean GlueCEStateFreeCPUs?"),
        ("other.GlueCEStateStatus == up", 'did you mean "up"?'),
        ('IsMember("a", {"a"})', "did you mean member?"),
        ('RegExp("*.ch", other.GlueCEStateStatus)', '"*.ch" is not a regular expression'),
        ('Member(other.Tags, "a")', 'did you mean Member("a", other.Tags)?'),
        ('"other.Tags > 1"', "without quotes"),
    ],
)
def test_a_likely_mistake_is_named_with_its_remedy(requirements, hint):
    table, mistaken = (
        table_of(a=ad(GlueCEStateFreeCPUs=1, Tags=["a"])),
        job(f"Requirements = {requirements};"),
    )
    assert hint in explain(mistaken, table)[0].reason
    assert hint in mistakes(mistaken, table)[0]


def test_a_sound_job_gets_no_hints():
    sound = job(
        "Least = 1; Requirements = anyMatch(other.SEs, target.Free > Least); Rank = [a=1].a;"
    )
    assert mistakes(sound, table_of(a=ad(SEs=[{"Free": 2}]))) == ()

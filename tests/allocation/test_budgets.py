from datetime import date

import pytest
from pydantic import ValidationError

from pipeline.allocation import queries
from pipeline.allocation.settings import AllocationSettings
from pipeline.bank.grants import Grant
from pipeline.site.events import ALERTS
from tests.allocation.ledgers import TODAY, cluster

GRANT = {"account": "phys", "granted": 100, "since": "2026-09-01", "until": "2026-10-01"}
HOURS = {"account": "phys", "wall_s": 10 * 3600}


@pytest.fixture
def site(allocator):
    return allocator(allocation={"budgets": [GRANT]})


def budget(site, *fields):
    [row] = site.query(queries.budgets, [Grant(**GRANT)], date.fromisoformat(TODAY))
    return [row.as_json()[field] for field in fields or ("used", "reserved", "left")]


def test_the_charge_replaces_the_reservation_in_one_step(site):
    assert site.ask("x", cpu=3, count=2, **HOURS).reserved == 60
    assert budget(site) == [0, 60, 40]
    assert budget(site.charge("phys", 45, "x")) == [45, 0, 55]


def test_a_request_that_would_overdraw_is_refused(site):
    site.charge("phys", 20).charge("phys", 20, cluster="b").charge("phys", 99, day="2026-08-31")
    assert site.ask("x", cpu=6, **HOURS).status == "placed"
    refused = site.ask("y", **HOURS)
    assert refused.reason == "it costs 10.00, and the budget of phys has 0.00 left"
    assert site.ask("other", account="bio").status == "placed"


def test_a_budget_cannot_be_dodged_by_giving_no_time_or_by_growing(site):
    assert "needs a run time" in site.ask("x", account="phys").reason
    site.ask("y", cpu=5, **HOURS)
    assert "costs 150" in site.ask("y", "resize", count=3).answers[0].refusal
    assert "costs 150" in site.ask("y", "renew", wall_s=30 * 3600).answers[0].refusal
    assert site.ask("y", "renew", wall_s=20 * 3600).reserved == 100
    assert site.charge("phys", 500).ask("y", "resize", cpu=1).reserved == 20


def test_a_waiter_is_refused_if_the_budget_has_gone_meanwhile(site):
    site.ask("full", cpu=8, count=2)
    assert site.ask("x", cpu=8, **HOURS).status == "waiting"
    assert site.charge("phys", 50, "full").status("x") == ["refused"]


def test_an_account_whose_period_is_over_gets_nothing(site):
    assert "covers 2026-10-01" in site.ask("x", after_s=10 * 86_400, **HOURS).reason


def test_a_ce_that_is_too_dear_is_passed_over(allocator):
    site = allocator(
        clusters={"a": cluster(), "b": cluster()},
        usage={"rates": [{"cluster": "a", "core_hour": 50}]},
        allocation={"budgets": [GRANT]},
    )
    assert {site.ask(f"x{n}", **HOURS).ce for n in range(6)} == {"b"}


def test_a_late_or_repeated_charge_changes_nothing(site):
    for version, amount in [(5, 30), (5, 30), (4, 90)]:
        site.charge("phys", amount, version=version)
    assert budget(site) == [30, 0, 70] and site.ask("x", cpu=7, **HOURS).status == "placed"


def test_each_alert_fires_once_and_ends_with_the_period(site):
    fired = []
    for amount in (79, 80, 90, 100, 120):
        fired.append([alert.kind for alert in site.charge("phys", amount).emitted(ALERTS)])
        site.restart()
    assert fired == [[], ["budget_80"], [], ["budget_100"], []]
    site.send(after_s=(site.task.progress.deadline_ms - site.now_ms) / 1000)
    assert [alert.status for alert in site.emitted(ALERTS)] == ["resolved"] * 2


def test_the_day_that_it_runs_out_follows_the_pace(site):
    assert budget(site.send(), "runs_out") == [None]
    assert budget(site.charge("phys", 10, day="2026-09-12"), "runs_out") == [None]
    assert budget(site.charge("phys", 70), "runs_out") == ["2026-09-23"]


def test_overlapping_periods_are_a_configuration_error():
    with pytest.raises(ValidationError, match="two budgets for 2026-09-30"):
        AllocationSettings(budgets=[GRANT, GRANT | {"since": "2026-09-30", "until": "2027-01-01"}])

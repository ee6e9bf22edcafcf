"""The clock is false for one command, and then right again."""

import asyncio
import time
from dataclasses import replace

import pytest

from pipeline.allocation.events import REQUESTS, Request
from pipeline.ranking.events import CE_STATE
from pipeline.site.events import ALLOCATIONS
from tests.allocation.ledgers import cluster, hosts_of

YEAR_S = 365 * 86_400
GRANT = {"account": "phys", "granted": 100, "since": "2026-09-01", "until": "2026-10-01"}
PAID = {"account": "phys", "wall_s": 3600}
ONE = {"a": cluster("n1")}

jumps = pytest.mark.parametrize("jump_s", [7200, YEAR_S])


def sinfo(site, closed=None):
    hosts = [{"name": "n1", "cpus": 8, "closed": closed}, {"name": "n2", "cpus": 8}]
    live = {"source": "slurm:a", "silent_after_s": 150, "at_ms": site.now_ms}
    return site.send({CE_STATE: [{"kind": "hosts", "cluster": "a", "hosts": hosts} | live]})


def left_s(site, id_):
    return (site.states[id_].expires_ms - site.now_ms) / 1000


@jumps
def test_a_lease_from_the_future_counts_from_now(allocator, jump_s):
    site = allocator(allocation={"budgets": [GRANT]}).send()
    site.ask("x", lease_s=600, after_s=jump_s)
    site.restart()
    assert site.ask("paid", after_s=-jump_s, **PAID).status == "placed"
    assert (left_s(site, "x"), site.states["x"].placed_ms) == (600, site.now_ms)
    assert site.send(after_s=600).status("x") == ["expired"]


def test_a_lease_is_not_lengthened_when_the_false_time_truly_comes(allocator):
    site = allocator().send()
    site.ask("x", lease_s=3 * 3600, after_s=7200)
    end_ms = site.send(after_s=-7200).now_ms + 3 * 3_600_000
    while site.status("x") == ["placed"]:
        site.send(after_s=(site.task.progress.deadline_ms - site.now_ms) / 1000)
    assert site.now_ms == end_ms


@jumps
def test_a_lease_that_a_false_clock_ended_runs_again(allocator, jump_s):
    site = allocator(allocation={"budgets": [GRANT]})
    for id_, lease_s in {"x": 600, "released": 600, "done": 600, "over": 5}.items():
        site.ask(id_, lease_s=lease_s, **PAID)
    hosts = hosts_of(site.states["x"])
    assert site.send(after_s=jump_s - 600).send(after_s=600).status("x") == ["expired"]
    site.ask("released", "release"), site.charge("phys", 1, "done"), site.restart()
    site.send(after_s=10 - jump_s)
    assert site.status("x", "released", "done", "over") == ["placed"] + ["expired"] * 3
    assert (left_s(site, "x"), hosts_of(site.states["x"]), site.states["x"].reserved) == (
        590,
        hosts,
        1,
    )


def test_one_command_in_the_wrong_year_gives_no_room_away(allocator):
    site = allocator(clusters=ONE)
    site.ask("x", cpu=8, lease_s=600), site.ask("y", cpu=8)
    assert site.send(after_s=YEAR_S).send(after_s=-YEAR_S).status("x", "y") == ["placed", "waiting"]
    assert site.send(after_s=600).status("x", "y") == ["expired", "placed"]


def test_a_lease_runs_again_on_a_host_that_is_not_listed_just_then(allocator):
    site = sinfo(allocator(clusters={}))
    [host] = hosts_of(site.ask("x", cpu=8, lease_s=600))
    others = [{"name": name, "cpus": 8} for name in ("n1", "n2") if name != host]
    site.send({CE_STATE: [{"kind": "hosts", "cluster": "a", "hosts": others}]})
    assert site.send(after_s=7200).send(after_s=-7200).status("x") == ["placed"]


def test_a_lease_whose_room_was_given_away_stays_expired(allocator):
    site = allocator(clusters=ONE)
    site.ask("x", cpu=8, lease_s=600), site.ask("y", cpu=8)
    assert site.send(after_s=7200).send(after_s=-7200).status("x", "y") == ["expired", "placed"]


@jumps
def test_a_clock_that_was_behind_ends_no_lease(allocator, jump_s):
    site = allocator()
    site.ask("old", lease_s=600), site.ask("renewed", lease_s=600)
    site.ask("renewed", "renew", after_s=100 - jump_s), site.ask("new", lease_s=600)
    site.restart()
    site.send(after_s=jump_s)
    assert site.status("old", "renewed", "new") == ["placed"] * 3
    assert [left_s(site, id_) for id_ in ("old", "renewed", "new")] == [500, 600, 600]


@pytest.mark.parametrize("jump_s", [YEAR_S, -YEAR_S, 20 * 86_400])
def test_a_waiter_outlasts_a_day_on_which_it_has_no_money(allocator, jump_s):
    spent = {"account": "phys", "granted": 0, "since": "2026-10-01", "until": "2026-11-01"}
    site = allocator(clusters=ONE, allocation={"budgets": [GRANT, spent]})
    site.ask("full", cpu=8), site.ask("x", cpu=8, **PAID)
    site.ask("full", "release", after_s=jump_s)
    assert site.status("x") == ["waiting"]
    assert site.send(after_s=-jump_s).status("x") == ["placed"]


def test_a_waiter_between_two_periods_is_placed_when_the_next_begins(allocator):
    later = GRANT | {"since": "2026-11-01", "until": "2026-12-01"}
    site = allocator(clusters=ONE, allocation={"budgets": [GRANT, later]})
    site.ask("full", cpu=8), site.ask("x", cpu=8, **PAID)
    site.ask("full", "release", after_s=20 * 86_400)
    site.send(after_s=(site.task.progress.deadline_ms - site.now_ms) / 1000)
    assert site.status("x") == ["placed"]


@jumps
def test_a_node_that_is_drained_after_a_jump_is_not_booked(allocator, jump_s):
    site = sinfo(sinfo(allocator(clusters={})).send(after_s=jump_s))
    site.now_ms -= (jump_s - 30) * 1000
    assert hosts_of(sinfo(site, "drain").ask("x", policy="first-fit")) == {"n2": 1}


@jumps
def test_a_request_for_a_ce_that_only_seems_silent_waits(allocator, jump_s):
    site = sinfo(allocator(clusters={}))
    assert site.ask("x", jdl="Requirements = true;", after_s=jump_s).status == "waiting"
    assert site.ask("y", jdl="Requirements = false;").status == "refused"
    assert site.send(after_s=-jump_s).status("x") == ["placed"]


@jumps
def test_a_placement_from_the_future_fades_on_time(allocator, jump_s):
    site = allocator().send()
    site.ask("x", after_s=jump_s), site.send(after_s=-jump_s)
    assert "ranks best (0)" not in site.ask("y", wall_s=1).reason
    assert "ranks best (0)" in site.ask("z", after_s=900).reason


def test_a_site_that_earlier_rules_left_in_the_future_recovers(allocator):
    site = allocator(clusters={})
    site.task.spec = replace(site.spec, rules=1)
    sinfo(site.send(after_s=YEAR_S)).ask("x", lease_s=600)
    site.task.spec = site.spec
    site.restart()
    assert [one.id for one in site.send(after_s=-YEAR_S).emitted(ALLOCATIONS)] == ["x"]
    assert left_s(site, "x") == 600
    assert hosts_of(sinfo(site, "drain").ask("y", policy="first-fit")) == {"n2": 1}


@pytest.mark.parametrize("jump_s", [YEAR_S, -YEAR_S])
def test_a_site_and_its_log_agree_after_a_command_with_a_false_clock(
    each_site, monkeypatch, jump_s
):
    site, now_s = each_site, time.time()

    def ask(id_, off_s=0):
        asyncio.run(publish({"id": id_, "lease_s": 600}))
        with monkeypatch.context() as clock:
            clock.setattr("streams.clock.time_ns", lambda: time.time_ns() + off_s * 10**9)
            status = None if off_s else 0  # Kafka takes no event from the future
            site.run("run", "--once", "--only", "rank,allocate", status=status)

    async def publish(request):
        async with site.open() as app:
            await app.log.publish(REQUESTS.encode([Request(**request)]))

    site.configure(clusters=ONE)
    ask("before"), ask("during", jump_s), ask("after")
    rows = site.json("allocations")
    assert [row["status"] for row in rows] == ["placed"] * 3
    assert all(0 < row["expires_ms"] / 1000 - 600 - now_s < 60 for row in rows)
    site.run("replay", "--verify")
    site.configure(store={})
    for file in (site.folder / "data").glob("allocate.sqlite*"):
        file.unlink()
    site.settle()
    assert site.json("allocations") == rows

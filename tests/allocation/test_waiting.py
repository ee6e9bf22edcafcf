from itertools import count

import pytest

from pipeline.allocation.events import REQUESTS
from pipeline.ranking.events import CE_STATE
from tests.allocation.ledgers import cluster, hosts_of

ONE = {"a": cluster("n1")}


def test_waiters_are_placed_in_order_and_before_newcomers(allocator):
    site = allocator(clusters=ONE)
    site.send({REQUESTS: [{"id": id_, "cpu": 8} for id_ in "xyz"]})
    site.restart()
    site.send({REQUESTS: [{"id": "new", "cpu": 8}, {"id": "x", "action": "release"}]})
    assert site.status("y", "z", "new") == ["placed", "waiting", "waiting"]
    site.ask("y", "release")
    assert site.status("z", "new") == ["placed", "waiting"]


def test_a_small_request_passes_only_if_the_waiter_will_still_fit(allocator):
    site = allocator(clusters=ONE)
    site.ask("old", cpu=4), site.ask("big", cpu=6)
    assert site.ask("small", cpu=2).status == "placed"
    assert "kept for big" in site.ask("another", cpu=1).reason
    site.ask("old", "release")
    assert site.status("big", "another") == ["placed", "waiting"]


@pytest.mark.parametrize("permanent", [0, 3])
def test_a_stream_of_small_requests_cannot_starve_a_large_one(allocator, permanent):
    site = allocator(clusters=ONE, allocation={"overtakes": 8})
    site.ask("permanent", cpu=permanent, ram_bytes=1)
    ids = (f"s{n}" for n in count())
    held = [site.ask(next(ids)).id for _ in range(8 - permanent)]
    site.ask("big", cpu=5)
    for _ in range(16):
        site.ask(held.pop(0), "release")
        held.append(site.ask(next(ids)).id)
    assert site.status("big") == ["placed"]


def test_room_that_the_waiter_cannot_use_is_open_to_all(allocator):
    hosts = cluster("n1")["hosts"] + cluster("g1", gpus=1)["hosts"]
    site = allocator(clusters={"a": {"hosts": hosts}}, allocation={"overtakes": 0})
    site.ask("old", gpus=1), site.ask("next", cpu=4, gpus=1)
    assert (hosts_of(site.ask("x", cpu=8)), hosts_of(site.ask("y", cpu=3))) == (
        {"n1": 1},
        {"g1": 1},
    )
    assert site.ask("z").status == "waiting"


def test_a_resize_does_not_take_a_waiters_room(allocator):
    site = allocator(clusters=ONE)
    site.ask("x", cpu=2), site.ask("y", cpu=2), site.ask("big", cpu=6)
    assert "kept for big" in site.ask("x", "resize", cpu=3).answers[0].refusal


def test_a_request_that_waits_for_a_down_host_holds_nobody_up(allocator):
    site = allocator().health("n2", "down")
    assert "down" in site.ask("big", cpu=8, count=2).reason
    assert site.ask("small").status == "placed"
    site.ask("small", "release")
    assert site.health("n2").status("big") == ["placed"]


def test_a_waiter_can_be_resized_or_withdrawn(allocator):
    site = allocator(clusters=ONE)
    site.ask("x", cpu=4), site.ask("big", cpu=8), site.ask("y", cpu=8), site.ask("z", cpu=2)
    assert "never fit" in site.ask("big", "resize", cpu=9).answers[0].refusal
    assert site.ask("big", "resize", cpu=2).status == "placed"
    site.ask("y", "release")
    assert site.status("y", "z") == ["released", "placed"]


def test_the_queue_has_a_limit(allocator):
    site = allocator(clusters=ONE, allocation={"max_waiting": 1})
    assert [site.ask(id_, cpu=8).status for id_ in "xyz"] == ["placed", "waiting", "refused"]


def node(name, queue="long", cpus=8):
    return {"name": name, "cpus": cpus, "queues": [queue]}


def listing(*hosts, **long):
    queues = {"long": long} if long else {}
    return {CE_STATE: [{"kind": "hosts", "cluster": "a", "hosts": hosts, "queues": queues}]}


@pytest.mark.parametrize(
    "lacking",
    [
        listing(node("n1")),
        listing(),
        listing(node("n1"), node("n2", cpus=1)),
        listing(node("n1"), node("n2", "other")),
        listing(node("n1"), node("n2"), status="Closed"),
        listing(node("n1"), node("n2"), max_wall_s=60),
    ],
    ids=["a host", "all hosts", "cores", "half the queue", "an open queue", "time"],
)
@pytest.mark.parametrize("jdl", [None, "Requirements = other.GlueCEInfoTotalCPUs >= 16;"])
def test_a_waiter_outlasts_a_listing_that_lacks(allocator, lacking, jdl):
    whole = listing(node("n1"), node("n2"))
    site = allocator(clusters={}).send(whole)
    site.ask("old"), site.ask("big", cpu=8, count=2, wall_s=3600, jdl=jdl)
    waiter = site.send(lacking).states["big"]
    assert (waiter.status, waiter.waits_for) == ("waiting", None) and "never" not in waiter.reason
    assert not site.ask("big", "renew", lease_s=60).answers
    site.ask("old", "release"), site.restart()
    assert site.send(whole).status("big") == ["placed"]


def test_waiters_for_a_missing_host_hold_up_neither_newcomers_nor_each_other(allocator):
    site = allocator(clusters={}).send(
        listing(node("n1"), node("n2", cpus=16), node("n3", cpus=32))
    )
    site.ask("on3", cpu=32), site.ask("on2", cpu=16)
    site.send(
        {REQUESTS: [{"id": f"huge{n}", "cpu": 32, "wall_s": 1 + n % 150} for n in range(1200)]}
    )
    site.ask("big", cpu=16)
    site.send(listing(node("n1"))).ask("on2", "release")
    assert site.ask("small", cpu=8).status == "placed"
    site.send(listing(node("n1"), node("n2", cpus=16)))
    assert site.status("huge0", "big") == ["waiting", "placed"]


def test_a_waiter_is_not_refused_because_only_a_dear_ce_is_left(allocator):
    site = allocator(
        clusters={"b": cluster()},
        usage={"rates": [{"cluster": "b", "core_hour": 50}]},
        allocation={"budgets": [{"account": "phys", "granted": 10}]},
    ).send(listing(node("n1")))
    asked = {"cpu": 8, "account": "phys", "wall_s": 1800}
    site.ask("old", **asked), site.ask("next", **asked)
    site.send(listing()).ask("old", "release")
    assert site.send(listing(node("n1"))).status("next") == ["placed"]

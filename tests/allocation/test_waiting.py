from itertools import count

import pytest

from pipeline.allocation.events import REQUESTS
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

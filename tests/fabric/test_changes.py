import random
from dataclasses import replace

import pytest

from pipeline.fabric import tracker as tracking
from pipeline.fabric.compare import FLAP_MS, Observation
from pipeline.fabric.events import CHANGES, announced, describe
from pipeline.fabric.history import rebuild
from pipeline.fabric.parts import Port, host_in
from pipeline.fabric.topology import Topology
from pipeline.fabric.tracker import Tracker
from streams.topic import MAX_EVENT_BYTES
from testbed.fat_tree import FatTree


class Watched(FatTree):
    def __init__(self, *shape, **options):
        super().__init__(*shape, **options)
        self.tracker = Tracker("ib")
        self.first = self.tracker.observe(self.observation())

    def changes(self, after_s=3600):
        return announced(self.tracker.observe(self.observation(after_s)))

    def kinds(self, after_s=3600):
        return [change.kind for change in self.changes(after_s)]

    def sweep(self, after_s=1, **seen):
        self.at_s += after_s
        return announced(self.tracker.observe(Observation(self.at_s * 1000, **seen)))

    def port(self, name, number):
        return Port(self.guids[name], number)


@pytest.fixture
def fabric():
    return Watched(12, radix=8)


def state(topology):
    return topology.nodes, topology.links, topology.unreachable, topology.faulty, topology.expected


def test_a_first_look_announces_nothing_and_a_quiet_fabric_gives_no_record(fabric):
    assert [record.kind for record in fabric.first] == ["checkpoint"]
    assert fabric.tracker.observe(fabric.observation()) == []


def test_a_pulled_cable_is_one_link_down_that_names_both_ends_and_the_host(fabric):
    far = fabric.unplug("n0006 HCA-1")
    [down] = fabric.changes()
    assert (down.kind, describe(down)) == ("link_down", "n0006 HCA-1[1] – leaf2[2]")
    assert down.hosts == ["n0006"]
    assert fabric.changes() == []
    fabric.plug(("n0006 HCA-1", 1), far)
    assert fabric.kinds() == ["link_up"]


def test_an_uplink_names_the_hosts_under_it(fabric):
    fabric.unplug("leaf2", 5)
    [down] = fabric.changes()
    assert down.hosts == ["n0005", "n0006", "n0007", "n0008"]


@pytest.mark.parametrize("ports", [(("leaf1", 1), ("leaf2", 1)), (("leaf1", 5), ("leaf2", 6))])
def test_two_swapped_cables_are_two_moves(fabric, ports):
    fabric.swap(*ports)
    assert fabric.kinds() == ["link_moved", "link_moved"]
    assert fabric.tracker.topology.counts()["links_down"] == 0


def test_a_host_that_loses_its_port_to_another_is_down_and_not_removed(fabric):
    fabric.plug(("leaf1", 1), ("n0002 HCA-1", 1))
    assert [(c.kind, c.hosts) for c in fabric.changes()] == [
        ("link_moved", ["n0002"]),
        ("link_down", ["n0001"]),
    ]


def test_a_link_is_degraded_until_it_is_back_at_its_best_rate(fabric):
    for rate, kind in [("1xQDR", "degraded"), ("4xDDR", "degraded"), ("4xQDR", "restored")]:
        fabric.narrow("leaf1", 1, rate)
        [change] = fabric.changes()
        assert (change.kind, change.rate, change.usual_rate) == (f"link_{kind}", rate, "4xQDR")


def test_a_link_that_comes_back_narrow_is_up_and_degraded(fabric):
    far = fabric.unplug("leaf1", 1)
    fabric.changes()
    fabric.plug(("leaf1", 1), far, "1xQDR")
    assert fabric.kinds() == ["link_up", "link_degraded"]


def test_a_replaced_adapter_or_switch_leaves_nothing_down(fabric):
    fabric.replace("n0003 HCA-1")
    assert fabric.kinds() == ["node_added", "link_up", "node_removed"]
    fabric.replace("leaf3")
    assert fabric.kinds() == ["node_added", *["link_moved"] * 8, "node_removed"]
    assert fabric.tracker.topology.counts()["links_down"] == 0


@pytest.mark.parametrize("rate", ["1xQDR", "4xDDR"])
@pytest.mark.parametrize("how", ["at once", "after a look", "unnamed", "elsewhere", "only moved"])
def test_a_replaced_or_moved_adapter_is_held_to_the_old_rate(fabric, rate, how):
    name = "n0003 HCA-1"
    far = fabric.unplug(name)
    if how == "after a look":
        fabric.changes()
    if how == "unnamed":
        fabric.rename(name, name := "MT4099 ConnectX3 Mellanox Technologies")
    if how != "only moved":
        fabric.replace(name)
    fabric.plug((name, 1), ("spine1", 8) if how in ("elsewhere", "only moved") else far, rate)
    [slow] = [change for change in fabric.changes() if change.kind == "link_degraded"]
    assert (slow.a.guid, slow.rate, slow.usual_rate) == (fabric.guids[name], rate, "4xQDR")
    assert fabric.changes() == []


def test_a_replaced_switch_is_held_to_the_old_rates(fabric):
    fabric.replace("leaf3")
    fabric.narrow("leaf3", 1, "1xQDR")
    fabric.narrow("leaf3", 2, "4xEDR")
    fabric.narrow("leaf3", 5, "4xSDR")
    assert sorted(describe(c) for c in fabric.changes() if c.kind == "link_degraded") == [
        "leaf3[5] – spine1[3] at 4xSDR, usually 4xQDR",
        "n0009 HCA-1[1] – leaf3[1] at 1xQDR, usually 4xQDR",
    ]


def test_a_slower_host_on_a_port_that_another_has_left_is_no_fault(fabric):
    fabric.plug(("n0001 HCA-1", 1), ("spine1", 8))
    fabric.plug((fabric.add("old HCA-1"), 1), ("leaf1", 1), "4xDDR")
    assert sorted(fabric.kinds()) == ["link_moved", "link_up", "node_added"]


@pytest.mark.parametrize(
    ("rates", "models", "narrow"),
    [
        ("1xQDR 4xQDR 4xQDR 4xQDR", (1, 1, 1, 1), ["n0001"]),
        ("1xSDR 4xQDR 4xQDR 4xQDR", (1, 1, 1, 1), ["n0001"]),
        ("4xDDR 4xQDR 4xQDR 4xQDR", (1, 1, 1, 1), []),
        ("2xHDR 2xHDR 4xHDR 4xHDR", (1, 1, 1, 1), []),
        ("2xHDR 4xEDR 4xEDR 4xEDR", (1, 1, 1, 1), []),
        ("2xHDR 4xHDR 4xHDR 4xHDR", (2, 1, 1, 1), []),
        ("2xHDR 4xHDR 4xHDR 4xHDR", (None,) * 4, ["n0001"]),
        ("2xHDR 4xNDR 4xNDR 4xNDR", (None,) * 4, []),
        ("1xSDR 4xHDR 4xHDR 4xHDR", (None,) * 4, ["n0001"]),
        ("2xSDR 4xHDR 4xHDR 4xHDR", (None,) * 4, ["n0001"]),
        ("1xSDR 4xHDR 4xHDR 4xEDR", (None, 1, 1, 2), ["n0001"]),
        ("4xSDR 4xHDR 4xHDR 4xHDR", (None,) * 4, []),
        ("1xSDR 4xQDR 4xEDR 4xHDR", (None,) * 4, []),
    ],
)
def test_a_first_look_finds_links_narrower_than_most_of_their_model(rates, models, narrow):
    fabric, device_ids = FatTree(4, radix=8), {}
    for port, (rate, model) in enumerate(zip(rates.split(), models, strict=True), 1):
        fabric.narrow("leaf1", port, rate)
        device_ids[f"n000{port} HCA-1"] = model
    seen = fabric.observation()
    nodes = [node._replace(device_id=device_ids.get(node.description)) for node in seen.nodes]
    changes = announced(Tracker("ib").observe(replace(seen, nodes=nodes)))
    assert [(c.kind, *c.hosts) for c in changes] == [("link_narrow", host) for host in narrow]


def test_a_narrow_link_is_normal_once_most_of_its_peers_are_like_it(fabric):
    for port, rate in [(4, "4xHDR"), (5, "4xHDR"), (6, "2xHDR")]:
        fabric.plug((fabric.add(f"m{port}"), 1), ("spine1", port), rate)
    assert fabric.kinds()[-1] == "link_narrow"
    fabric.plug((fabric.add("m7"), 1), ("spine1", 7), "2xHDR")
    assert fabric.kinds() == ["node_added", "link_up", "link_normal"]


def test_an_adapter_keeps_its_host_while_it_shows_its_factory_name(fabric):
    fabric.rename("n0001 HCA-1", "MT4119 ConnectX5   Mellanox Technologies")
    [renamed] = fabric.changes()
    assert (renamed.kind, renamed.was, renamed.hosts) == ("node_renamed", "n0001 HCA-1", ["n0001"])


def test_a_dead_switch_is_lost_before_its_links_and_regained_after_them(fabric):
    cables = fabric.power_off("leaf3")
    lost, *downs = fabric.changes()
    assert (lost.kind, lost.cause, lost.names) == ("region_unreachable", "cut_off", ["leaf3"])
    assert lost.hosts == ["n0009", "n0010", "n0011", "n0012"]
    assert [down.kind for down in downs] == ["link_down"] * 4
    for cable in cables:
        fabric.plug(*cable)
    assert fabric.kinds() == [*["link_up"] * 4, "region_reachable"]


def test_a_silent_switch_takes_nothing_away(fabric):
    before = fabric.tracker.topology.counts()
    seen = {"whole": (), "nodes": [fabric.tracker.topology.nodes[fabric.guids["spine1"]]]}
    [lost] = fabric.sweep(silent={fabric.port("spine1", 2)}, **seen)
    assert (lost.kind, lost.cause, lost.names) == ("region_unreachable", "silent", ["leaf2"])
    assert fabric.sweep(**seen) == []
    assert fabric.tracker.topology.counts() == before | {"unreachable": 1}
    assert fabric.kinds() == ["region_reachable"]


def test_a_third_fall_in_ten_minutes_is_flapping_until_it_has_been_calm(fabric):
    kinds = []
    for _ in range(3):
        far = fabric.unplug("leaf1", 1)
        kinds += fabric.kinds(10)
        fabric.plug(("leaf1", 1), far)
        kinds += fabric.kinds(10)
    assert kinds == [*["link_down", "link_up"] * 2, "link_down", "link_flapping", "link_up"]
    assert fabric.kinds(60) == []
    assert fabric.kinds(FLAP_MS // 1000) == ["link_steady"]


def test_only_a_fall_that_no_sweep_saw_is_a_flap(fabric):
    falls = {fabric.port("leaf1", 1): 1, fabric.port("n0001 HCA-1", 1): 1}
    far = fabric.unplug("leaf1", 1)
    fabric.changes(1)
    fabric.plug(("leaf1", 1), far)
    fabric.changes(1)
    assert fabric.sweep(falls=falls) == []
    assert [change.kind for change in fabric.sweep(falls=falls)] == ["link_flapping"]


@pytest.mark.parametrize("seed", range(25))
def test_whatever_happens_the_records_alone_give_what_was_last_seen(seed):
    rng, fabric, reader = random.Random(seed), Watched(10, 2, radix=8), Topology()
    records = fabric.first
    for _ in range(20):
        for value in CHANGES.encode(records).values:
            reader.apply(CHANGES.decode(value))
        assert state(reader) == state(fabric.tracker.topology)
        for _ in range(rng.randint(1, 4)):
            fabric.disturb(rng)
        seen = fabric.observation()
        records = fabric.tracker.observe(seen)
        known = fabric.tracker.topology
        in_sight = (
            k for k in known.links.values() if not {k.a.guid, k.b.guid} & {*known.unreachable}
        )
        working = {link.ends: link.rate for link in in_sight if known.works(link)}
        assert working == {link.ends: link.rate for link in seen.links}
        assert fabric.tracker.observe(seen) == []


async def test_the_topic_gives_the_fabric_of_any_moment_across_checkpoints(log, monkeypatch):
    monkeypatch.setattr(tracking, "FEWEST_BETWEEN_CHECKPOINTS", 10)
    await log.prepare([CHANGES])
    rng, fabric, tracker = random.Random(1), FatTree(12, radix=8), Tracker("ib")
    other = Watched(4, radix=8)
    moments = {}
    for _ in range(40):
        records = tracker.observe(fabric.observation())
        others = [record.model_copy(update={"fabric": "other"}) for record in other.first]
        await log.publish(CHANGES.encode(records + others))
        moments[fabric.at_s * 1000] = [part.copy() for part in state(tracker.topology)]
        fabric.disturb(rng)
    held = (await log.bounds(CHANGES))[0]
    for at_ms, expected in list(moments.items())[::3]:
        assert list(state(await rebuild(log, "ib", held, at_ms + 1))) == expected
    assert not (await rebuild(log, "ib", held, min(moments) - 1)).nodes


async def test_a_producer_repeats_neither_itself_after_a_restart_nor_another(log):
    await log.prepare([CHANGES])
    fabric = Watched(12, radix=8)
    await log.publish(CHANGES.encode(fabric.first))
    second = await Tracker.load(log, "ib")
    fabric.power_off("leaf2")
    await log.publish(CHANGES.encode(fabric.tracker.observe(fabric.observation())))
    await second.refresh(log)
    assert second.observe(fabric.observation()) == []
    assert (await Tracker.load(log, "ib")).observe(fabric.observation()) == []


async def test_a_checkpoint_is_split_and_counts_only_when_whole(log):
    await log.prepare([CHANGES])
    fabric = Watched(1100)
    assert len(fabric.first) > 1
    assert max(map(len, CHANGES.encode(fabric.first).values)) < MAX_EVENT_BYTES / 8
    await log.publish(CHANGES.encode(fabric.first[:-1]))
    assert not (await Tracker.load(log, "ib")).topology.nodes
    await log.publish(CHANGES.encode(fabric.first + fabric.first[:1]))
    assert state((await Tracker.load(log, "ib")).topology) == state(fabric.tracker.topology)


@pytest.mark.parametrize(
    ("description", "host"),
    [
        ("n1 HCA-2", "n1"),
        ("n1.example.org mlx5_0 ", "n1.example.org"),
        ("gpu-07 ibp12s0", "gpu-07"),
        ("n1 hfi1_0", "n1"),
        ("n1", "n1"),
        ("MT4119 ConnectX5   Mellanox Technologies", None),
        ("Mellanox Technologies Aggregation Node", None),
        ("QLogic Infiniband HCA", None),
        ("localhost HCA-1", None),
        ("", None),
    ],
)
def test_a_description_names_a_host_unless_it_is_the_factorys(description, host):
    assert host_in(description) == host


def test_a_fall_stamped_far_ahead_does_not_keep_a_link_flapping():
    fabric, tracker = FatTree(8, radix=8), Tracker("ib")
    tracker.observe(fabric.observation())
    now_ms, port = fabric.at_s * 1000, Port(fabric.guids["leaf1"], 1)
    tracker.observe(Observation(now_ms + 10**10, falls={port: 1}))
    assert [one.kind for one in tracker.observe(Observation(now_ms + 10**6))] == ["link_steady"]

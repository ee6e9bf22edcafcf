import random

import pytest

from pipeline.fabric import tracker as tracking
from pipeline.fabric.compare import Observation
from pipeline.fabric.counters.events import COUNTERS
from pipeline.fabric.events import CHANGES
from pipeline.fabric.tracker import Tracker
from pipeline.health import consumer, queries
from pipeline.health.conditions import Conditions
from pipeline.health.drawing import drawings
from pipeline.health.events import HOST_HEALTH
from pipeline.site.events import ALERTS
from streams.deadletters import DEAD_LETTERS
from testbed.health_rig import Rig, tables


def test_a_host_whose_links_are_all_down_is_down_until_they_are_back(store):
    rig = Rig(store)
    assert (len(rig.hosts), rig.unwell, rig.alerts) == (12, {}, [])
    far = rig.unplug("n0002 HCA-1")
    [event] = rig.look().emitted(HOST_HEALTH)
    assert (event.host, event.status, event.capacity) == ("n0002", "down", 0)
    assert event.reasons == ["link n0002 HCA-1[1] – leaf1[2] is down"]
    assert rig.alerts == [("host_down", f"n0002 is down: {event.reasons[0]}")]
    rig.plug(("n0002 HCA-1", 1), far)
    assert [alert.status for alert in rig.look().emitted(ALERTS)] == ["resolved"]
    assert rig.unwell == {}


def test_losing_one_adapter_degrades_a_host_and_losing_all_is_still_one_alert(store):
    rig = Rig(store, 8, rails=2)
    rig.unplug("n0001 HCA-2")
    rig.look()
    assert rig.unwell == {"n0001": ("degraded", 0.5)}
    rig.unplug("n0001 HCA-1")
    rig.look()
    assert rig.unwell == {"n0001": ("down", 0)}
    assert [kind for kind, _ in rig.alerts] == ["host_down"]


def test_a_narrow_link_degrades_its_host(store):
    rig = Rig(store)
    rig.narrow("leaf1", 1, "1xQDR")
    rig.look()
    assert rig.unwell == {"n0001": ("degraded", 0.25)}
    assert "runs at 1xQDR, usually 4xQDR" in rig.hosts["n0001"]["reasons"][0]


def test_a_replaced_adapter_that_runs_narrow_degrades_its_host_until_that_is_accepted(store):
    rig = Rig(store)
    rig.replace("n0001 HCA-1")
    rig.narrow("leaf1", 1, "1xQDR")
    rig.look()
    assert rig.unwell == {"n0001": ("degraded", 0.25)}
    assert [kind for kind, _ in rig.alerts] == ["host_degraded"]
    rig.accept()
    rig.look()
    assert (rig.unwell, rig.alerts) == ({}, [])


def test_a_link_that_was_always_narrow_alerts_and_leaves_its_host_healthy(store):
    rig = Rig(store, narrow=["n0001 HCA-1"])
    reason = "link n0001 HCA-1[1] – leaf1[1] runs at 1xQDR, its peers on that switch at 4xQDR"
    alerts = [("link_narrow", f"n0001 may have a bad cable: {reason}")]
    host = rig.hosts["n0001"]
    assert (host["status"], host["capacity"], host["reasons"]) == ("healthy", 0.25, [reason])
    assert rig.alerts == alerts
    far = rig.unplug("n0001 HCA-1")
    rig.look()
    assert [kind for kind, _ in rig.alerts] == ["host_down"]
    for rate, expected in [("1xQDR", alerts), ("4xQDR", [])]:
        rig.plug(("n0001 HCA-1", 1), far, rate)
        rig.look()
        assert (rig.unwell, rig.alerts) == ({}, expected)


def test_an_accepted_split_cable_stays_so_past_a_checkpoint_and_a_new_switch(store):
    rig = Rig(store, narrow=["n0001 HCA-1", "n0005 HCA-1"])
    rig.accept("n0005")
    checkpoint = rig.tracker.topology.checkpoint("ib")
    rig.driver.send({CHANGES: checkpoint})
    rig.driver.restart()
    rig.tracker = Tracker("ib")
    rig.tracker.add(list(map(CHANGES.decode, CHANGES.encode(checkpoint).values)))
    rig.replace("leaf2")
    rig.look()
    assert [summary[:5] for _, summary in rig.alerts] == ["n0001"]
    assert rig.hosts["n0005"]["capacity"] == 1


def test_a_lost_uplink_lowers_the_capacity_of_the_hosts_under_it(store):
    rig = Rig(store)
    rig.unplug("leaf2", 5)
    rig.look()
    assert rig.unwell == {f"n000{n}": ("degraded", 0.75) for n in (5, 6, 7, 8)}
    assert rig.alerts == [("link_down", "link leaf2[5] – spine1[2] is down")]


def test_a_loss_high_up_is_shared_out_and_degrades_nobody_below_the_threshold(store):
    rig = Rig(store, 48, health={"uplink_loss": 0.1})
    rig.unplug("spine1", 5)
    events = rig.look().emitted(HOST_HEALTH)
    assert {(event.status, event.capacity) for event in events} == {("healthy", 0.94)}
    assert [event.host for event in events] == [f"n{n:04}" for n in range(1, 17)]


@pytest.mark.parametrize(
    ("switch", "unwell", "count"), [("leaf2", ("down", 0), 4), ("spine2", ("degraded", 0.75), 12)]
)
def test_a_dead_switch_is_one_alert_even_when_its_records_come_singly(store, switch, unwell, count):
    rig = Rig(store)
    cables = rig.power_off(switch)
    alerts = []
    for _ in range(2):
        for record in rig.tracker.observe(rig.observation()):
            alerts += rig.driver.send({CHANGES: [record]}).emitted(ALERTS)
        assert list(rig.unwell.values()) == [unwell] * count
        for cable in cables:
            rig.plug(*cable)
        count = 0
    assert [(a.kind, a.status) for a in alerts] == [
        ("switch_down", s) for s in ("firing", "resolved")
    ]


def test_a_dead_switch_without_hosts_affects_nobody(store):
    rig = Rig(store)
    rig.add("spare", switch=True)
    for number in range(1, 5):
        rig.plug(("spare", number), (f"spine{number}", 8))
    rig.look()
    rig.power_off("spare")
    assert rig.look().emitted(HOST_HEALTH) == []
    assert [kind for kind, _ in rig.alerts] == ["switch_down"]


def test_hosts_behind_a_silent_switch_are_unknown(store):
    rig = Rig(store)
    seen = Observation(rig.at_s * 1000 + 1, silent_nodes={rig.guids["leaf3"]})
    rig.driver.send({CHANGES: rig.tracker.observe(seen)})
    assert list(rig.unwell.values()) == [("unknown", 1)] * 4
    assert rig.alerts == [("switch_silent", "switch leaf3 does not answer")]


def test_an_observer_that_is_cut_off_does_not_take_the_rest_for_down(store):
    rig = Rig(store)
    for port in range(5, 9):
        rig.unplug("leaf1", port)
    rig.look()
    assert sorted(rig.unwell.values()) == [("degraded", 0)] * 4 + [("unknown", 1)] * 8
    assert [kind for kind, _ in rig.alerts] == ["switch_silent"]


def test_a_hosts_own_report_and_the_sweep_that_confirms_it_are_one_alert(store):
    rig = Rig(store)
    guid = rig.guids["n0001 HCA-1"]
    rig.report("port_down", "n0001.example.org", guid, port=2)
    assert rig.unwell == {}
    rig.report("port_down", "n0001.example.org", guid)
    assert rig.unwell == {"n0001": ("down", 0)}
    far = rig.unplug("n0001 HCA-1")
    rig.look()
    assert len(rig.alerts) == 1
    rig.plug(("n0001 HCA-1", 1), far)
    rig.look()
    assert (rig.unwell, rig.alerts) == ({}, [])


def test_a_port_that_no_sweep_sees_counts_once_it_has_been_up(store):
    rig = Rig(store)
    rig.report("port_up", "roce1", "f" * 16)
    assert rig.hosts["roce1"]["status"] == "healthy"
    rig.driver.restart()
    rig.report("port_down", "roce1", "f" * 16)
    assert rig.unwell == {"roce1": ("down", 0)}


def test_clusters_share_a_fabric_under_their_schedulers_names(store):
    def cluster(names, **more):
        return {"fabric": "ib", "hosts": [{"names": names, "cpu": 1, "ram": "1G"}], **more}

    beta = cluster("gpu[1-2]", aliases={"n[0005-0006]": "gpu[1-2]"})
    rig = Rig(store, 7, clusters={"alpha": cluster("N[0001-0004].example.org"), "beta": beta})
    assert [(row["cluster"], row["host"]) for row in rig.published()][3:] == [
        ("alpha", "N0004.example.org"),
        ("beta", "gpu1"),
        ("beta", "gpu2"),
        ("ib", "n0007"),
    ]
    rig.unplug("n0006 HCA-1")
    [event] = rig.look().emitted(HOST_HEALTH)
    assert (event.cluster, event.host, event.status) == ("beta", "gpu2", "down")


def test_a_new_alias_moves_a_fault_to_the_schedulers_name(store):
    rig = Rig(store)
    rig.unplug("n0001 HCA-1")
    rig.look()
    rig.driver.configure(clusters={"ib": {"aliases": {"n0001": "login"}}})
    events = rig.driver.send().emitted(HOST_HEALTH)
    assert [(e.host, e.status) for e in events] == [("login", "down"), ("n0001", "unknown")]


def test_port_errors_at_both_ends_are_one_alert_that_clears_at_its_deadline(store):
    rig = Rig(store)
    rates = {"fabric": "ib", "at_ms": rig.driver.now_ms, "counted": {"symbol_errors": 10**5}}
    ends = [rates | {"guid": rig.guids[name], "port": 1} for name in ("leaf1", "n0001 HCA-1")]
    rig.driver.send({COUNTERS: ends})
    assert rig.unwell == {"n0001": ("degraded", 1)}
    assert rig.alerts == [("link_errors", "link n0001 HCA-1[1] – leaf1[1] counts symbol errors")]
    rig.driver.send(after_s=(rig.driver.task.progress.deadline_ms - rig.driver.now_ms) / 1000)
    assert (rig.unwell, rig.alerts, rig.driver.task.progress.deadline_ms) == ({}, [], None)


def test_measurements_are_published_only_when_they_move(store):
    rig = Rig(store)
    assert {event.rtt_us for event in rig.probe().emitted(HOST_HEALTH)} == {2}
    assert rig.probe(jitter=1.1).emitted(HOST_HEALTH) == []
    assert len(rig.probe(jitter=1.3).emitted(HOST_HEALTH)) == 8


def test_a_slow_host_has_no_alert_of_its_own_once_its_cable_explains_it(store):
    rig = Rig(store)
    rig.probe(slow="n0003")
    assert (list(rig.unwell), [kind for kind, _ in rig.alerts]) == (["n0003"], ["slow_host"])
    rig.narrow("leaf1", 3, "1xQDR")
    rig.look()
    assert [kind for kind, _ in rig.alerts] == ["host_degraded"]


def test_recorded_health_stands_without_its_samples_until_deciding_resumes(store, spare_store):
    live, replayed = Rig(store), Rig(spare_store)
    live.probe(slow="n0003")
    recorded = {topic: live.driver.emitted(topic) for topic in (HOST_HEALTH, ALERTS)}
    replayed.driver.send(after_s=60, recorded=recorded)
    assert (replayed.hosts, replayed.alerts) == (live.hosts, live.alerts)
    assert list(replayed.unwell) == ["n0003"]
    for rig in (live, replayed):
        rig.driver.send(after_s=2 * 86_400)
    assert (replayed.hosts, replayed.alerts, live.unwell) == (live.hosts, [], {})


def test_a_fault_that_begins_and_ends_within_a_batch_leaves_its_spell(store):
    rig = Rig(store)
    far = rig.unplug("n0001 HCA-1")
    records = rig.tracker.observe(rig.observation())
    rig.plug(("n0001 HCA-1", 1), far)
    records += rig.tracker.observe(rig.observation())
    assert rig.driver.send({CHANGES: records}).emitted(HOST_HEALTH) == []
    [interval] = rig.driver.query(queries.fault_intervals, None, None)
    assert (interval["since_ms"], interval["until_ms"]) == (records[0].at_ms, records[1].at_ms)
    assert interval["hosts"] == [["ib", "n0001"]]


def test_the_drawing_places_each_fault(store):
    rig = Rig(store, 48)
    rig.unplug("leaf2", 5)
    rig.look()
    [drawn] = rig.driver.query(drawings)
    names = [switch["name"] for switch in drawn["switches"]]
    [fault] = drawn["faults"]
    assert sorted(names[index] for index in fault["switches"]) == ["leaf2", "spine1"]
    assert [switch["level"] for switch in drawn["switches"]] == [0] * 12 + [1] * 12 + [2] * 16
    assert sum(cables for *_, cables in drawn["trunks"]) == 96
    assert sum(host["status"] == "degraded" for host in drawn["hosts"]) == 4


def test_odd_records_change_nothing_or_become_dead_letters(store):
    rig = Rig(store)
    stamp = {"fabric": "ib", "at_ms": 7 * 10**12}
    stranger, leaf = {"guid": "e" * 16, "port": 1}, {"guid": rig.guids["leaf1"], "port": 99}
    odd = [
        stamp | {"kind": "link_down", "a": stranger, "b": leaf},
        stamp | {"kind": "link_up", "a": leaf, "b": leaf, "rate": "99xZZZ"},
        stamp | {"kind": "node_removed", "guid": "e" * 16},
        stamp | {"kind": "region_unreachable", "nodes": ["e" * 16]},
        stamp | {"kind": "checkpoint", "part": 1, "parts": 2},
        stamp | {"kind": "node_added", "guid": "e" * 16, "description": "\0"},
        stamp | {"kind": "nonsense"},
    ]
    rig.driver.send({CHANGES: odd})
    assert (len(rig.driver.emitted(DEAD_LETTERS)), rig.unwell, rig.alerts) == (2, {}, [])


@pytest.mark.parametrize("seed", range(4))
def test_memory_and_the_kind_of_store_change_no_output(each_store, spare_store, monkeypatch, seed):
    monkeypatch.setattr(tracking, "FEWEST_BETWEEN_CHECKPOINTS", 15)
    rng = random.Random(seed + 10 * (each_store.place("health").endswith(".sqlite")))
    rig, reloaded = Rig(spare_store, 10, rails=2), Rig(each_store, 10, rails=2).driver
    for _ in range(20):
        rig.disturb(rng)
        records = rig.tracker.observe(rig.observation())
        name = rng.choice(sorted(rig.guids))
        report = {"kind": rng.choice(["port_up", "port_down"]), "guid": rig.guids[name], "port": 1}
        records.append(report | {"fabric": "ib", "at_ms": rig.at_s * 1000, "host": name[:5]})
        cut = rng.randint(0, len(records))
        for part in (records[:cut], records[cut:]):
            reloaded.restart()
            for driver in (rig.driver, reloaded):
                driver.send({CHANGES: part}, after_s=1)
            for topic in (HOST_HEALTH, ALERTS):
                assert reloaded.emitted(topic) == rig.driver.emitted(topic)
    assert tables(reloaded) == tables(rig.driver)


def test_small_records_that_each_touch_every_host_share_a_batchs_allowance(store, monkeypatch):
    rig, settle, work = Rig(store, 48), Conditions.settle, []

    def counted(fabric):
        settled = settle(fabric)
        work.append(fabric.work)
        return settled

    monkeypatch.setattr(Conditions, "settle", counted)
    monkeypatch.setattr(consumer, "WORK_PER_BATCH", 2000)
    added = {"fabric": "ib", "kind": "node_added"}
    records = [added | {"at_ms": rig.at_s * 1000 + n, "guid": f"f{n:015x}"} for n in range(200)]
    rig.unplug("n0001 HCA-1")
    rig.driver.send({CHANGES: records + rig.tracker.observe(rig.observation())})
    assert 2000 < sum(work) < 3000
    assert rig.unwell == {"n0001": ("down", 0)}

"""Wrong clocks: the site's own, and those of collectors and agents. All data is synthetic."""

import random
from dataclasses import replace
from itertools import permutations

import pytest

from pipeline.fabric.counters.events import COUNTERS
from pipeline.fabric.counters.queries import port_hours
from pipeline.fabric.events import CHANGES
from pipeline.health import queries
from pipeline.health.tables import ALERT_ROWS
from pipeline.nettest.events import SAMPLES
from pipeline.site.alerts import stored_alerts
from pipeline.site.aliases import Aliases
from pipeline.site.clusters import SiteConfig
from streams.deadletters import DEAD_LETTERS
from testbed.health_rig import Rig, tables

HOUR_S, YEAR_S = 3600, 365 * 86_400


class Watched(Rig):
    """Each producer's clock is off from the site's by `off_s`."""

    def see(self, off_s=0, after_s=30):
        self.at_s = self.driver.now_ms // 1000 + after_s + off_s
        records = self.tracker.observe(self.observation(0))
        self.driver.send({CHANGES: records}, after_s=after_s)
        return records

    def count(self, off_s=0, after_s=30, **counted):
        at_ms = self.driver.now_ms + (after_s + off_s) * 1000
        port = {"fabric": "ib", "guid": self.guids["n0005 HCA-1"], "port": 1, "at_ms": at_ms}
        reading = port | {"counted": {"sent_bytes": 1, **counted}}
        self.driver.send({COUNTERS: [reading, reading]}, after_s=after_s)
        assert not self.driver.emitted(DEAD_LETTERS)

    def test(self, slow=None, off_s=0, after_s=30):
        at_ms = self.driver.now_ms + (after_s + off_s) * 1000
        samples = [
            {"source": a, "target": b, "cluster": "ib", "at_ms": at_ms}
            | {"rtt_us": 20 if slow in (a, b) else 2}
            for a, b in permutations([f"n{number:04}" for number in range(1, 9)], 2)
        ]
        self.driver.send({SAMPLES: samples}, after_s=after_s)

    def fall_ill(self):
        self.unplug("n0001 HCA-1")
        self.see()
        self.test(slow="n0003")
        self.count(symbol_errors=10**5)
        assert list(self.unwell) == ["n0001", "n0003", "n0005"]

    @property
    def dated_alerts(self):
        alerts = self.driver.query(stored_alerts, ALERT_ROWS, "all", None)
        return sorted((one.id, one.since_ms, one.resolved_ms) for one in alerts)

    @property
    def intervals(self):
        rows = self.driver.query(queries.fault_intervals, None, None)
        return [(row["kind"], row["since_ms"], row["until_ms"]) for row in rows]

    @property
    def changes(self):
        which = Aliases(SiteConfig()), None, (), None, None, None, slice(0, 100)
        return [(c.kind, c.at_ms) for c in self.driver.query(queries.change_rows, *which)][::-1]

    @property
    def hours(self):
        rows = self.driver.query(port_hours, None, None, None, None, slice(100))
        return [(row.hour_ms, row.sent_bytes) for row in rows]


@pytest.mark.parametrize("jump_s", [2 * HOUR_S, YEAR_S, -2 * HOUR_S, -YEAR_S])
def test_one_batch_with_a_wrong_clock_leaves_health_and_alerts_as_they_were(store, jump_s):
    rig = Watched(store)
    rig.fall_ill()
    before = rig.unwell, rig.dated_alerts, rig.changes, rig.hours
    rig.driver.send(after_s=jump_s).send(after_s=1).send(after_s=5 - jump_s)
    assert (rig.unwell, rig.dated_alerts, rig.changes, rig.hours) == before
    assert [until_ms for *_, until_ms in rig.intervals].count(None) == 3
    rig.driver.send(after_s=600)
    assert list(rig.unwell) == ["n0001", "n0003"]


@pytest.mark.parametrize("jump_s", [2 * HOUR_S, YEAR_S])
def test_what_was_stored_while_the_clock_was_ahead_is_dated_when_it_returns(each_store, jump_s):
    rig = Watched(each_store)
    rig.count()
    rig.driver.send(after_s=jump_s)
    rig.fall_ill()
    now_ms = rig.driver.send(after_s=-jump_s).now_ms
    assert {since_ms for _, since_ms, _ in rig.dated_alerts + rig.intervals} == {now_ms}
    assert rig.changes == [("link_down", now_ms)]
    rig.count()
    assert rig.hours == [(now_ms - now_ms % 3_600_000, 3)]
    rig.test(off_s=-40)
    rig.driver.send(after_s=600)
    assert list(rig.unwell) == ["n0001"]


def test_a_clock_that_was_ahead_from_the_start_is_believed_after_an_hour(store):
    rig = Watched(store)
    rig.fall_ill()
    rig.driver.send(after_s=-YEAR_S)
    assert rig.driver.task.progress.deadline_ms == rig.driver.now_ms + 3_600_000
    now_ms = rig.driver.send(after_s=HOUR_S).now_ms
    assert {since_ms for _, since_ms, _ in rig.dated_alerts} == {now_ms}


def test_a_fault_that_a_clock_far_behind_sees_keeps_its_place(store):
    rig = Watched(store)
    far = rig.unplug("n0001 HCA-1")
    rig.see()
    fell_ms = rig.driver.now_ms
    rig.plug(("n0001 HCA-1", 1), far)
    rig.see(after_s=-YEAR_S)
    rig.driver.send(after_s=YEAR_S + 5)
    assert rig.changes == [("link_down", fell_ms), ("link_up", fell_ms)]
    assert [times for _, *times in rig.dated_alerts] == [[fell_ms, fell_ms]]


@pytest.mark.parametrize("off_s", [600, 9 * HOUR_S, YEAR_S])
def test_a_stamp_from_the_future_counts_as_now_and_blocks_nothing(store, off_s):
    rig = Watched(store)
    far = rig.unplug("n0001 HCA-1")
    records = rig.see(off_s)
    fell_ms = rig.driver.now_ms
    rig.driver.send({CHANGES: records}, after_s=10)
    rig.plug(("n0001 HCA-1", 1), far)
    rig.see()
    assert rig.changes == [("link_down", fell_ms), ("link_up", rig.driver.now_ms)]
    assert rig.intervals == [("host_down", fell_ms, rig.driver.now_ms)]
    rig.count(off_s, symbol_errors=10**5)
    rig.test("n0003", off_s)
    assert list(rig.unwell) == ["n0003", "n0005"]
    rig.test(off_s=-40)
    rig.count()
    rig.driver.send(after_s=600)
    assert (rig.unwell, rig.hours[0][1]) == ({}, 2)


@pytest.mark.parametrize("off_s", [-180, -2 * HOUR_S, -YEAR_S])
def test_a_clock_that_becomes_slow_is_allowed_for_from_its_second_report(store, off_s):
    rig = Watched(store)
    for each_s in (0, off_s):
        rig.count(each_s)
        rig.test(off_s=each_s)
    rig.count(off_s, symbol_errors=10**5)
    rig.test("n0003", off_s)
    rig.unplug("n0001 HCA-1")
    rig.see(off_s)
    assert rig.changes == [("link_down", rig.driver.now_ms)]
    rig.driver.send(after_s=500)
    assert list(rig.unwell) == ["n0001", "n0003", "n0005"]


def test_a_backlog_is_not_taken_for_a_slow_clock(store):
    rig = Watched(store)
    for minutes in range(-300, -290):
        rig.count(minutes * 60, symbol_errors=10**5)
    assert rig.unwell == {}


@pytest.mark.parametrize("seed", range(2))
def test_a_restart_and_the_kind_of_store_change_nothing_under_any_clocks(
    each_store, spare_store, seed
):
    rigs = Watched(spare_store), Watched(each_store)
    rngs = random.Random(seed), random.Random(seed)
    steps = [30, 30, 700, 2 * HOUR_S, -2 * HOUR_S, YEAR_S, -YEAR_S]
    for _ in range(30):
        rigs[1].driver.restart()
        for rig, rng in zip(rigs, rngs, strict=True):
            times = {"off_s": rng.choice([0, 0, *steps]), "after_s": rng.choice(steps)}
            match rng.randrange(3):
                case 0:
                    rig.disturb(rng)
                    rig.see(**times)
                case 1:
                    rig.count(**times, symbol_errors=rng.choice([0, 10**5]))
                case 2:
                    rig.test(rng.choice([None, "n0003"]), **times)
        assert tables(rigs[0].driver) == tables(rigs[1].driver)


def test_what_the_first_rules_stored_in_the_future_is_mended_in_order(each_store):
    rig = Watched(each_store)
    driver, spec = rig.driver, rig.driver.spec
    driver.task.spec = replace(spec, rules=1)
    far = rig.unplug("n0001 HCA-1")
    rig.see(9 * HOUR_S)
    rig.plug(("n0001 HCA-1", 1), far)
    rig.see()
    rose_ms = driver.now_ms
    assert [kind for kind, _ in rig.changes] == ["link_up", "link_down"]
    driver.task.spec = spec
    driver.send(after_s=30)
    assert rig.changes == [("link_down", rose_ms), ("link_up", rose_ms)]

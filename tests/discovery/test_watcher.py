"""The collector's timetable, on the fake transport and its clock."""

import pytest

from pipeline.fabric.events import announced
from pipeline.fabric.live.observations import RawObservation
from pipeline.fabric.live.watcher import Idle, Watcher
from pipeline.fabric.settings import Collector
from pipeline.fabric.tracker import Tracker
from testbed.cabling import fat_tree, two_level
from tests.discovery.fake import FakeFabric


class Timetable(FakeFabric):
    """Each question takes a millisecond."""

    def __init__(self, cabling, monkeypatch, **settings):
        super().__init__(cabling)
        monkeypatch.setattr("pipeline.fabric.live.watcher.monotonic", lambda: self.now_s)
        monkeypatch.setattr("pipeline.fabric.live.watcher.now_ms", lambda: round(self.now_s * 1000))
        self.script = {}
        watcher, self.tracker = Watcher(Collector(**settings), "f", self, []), Tracker("f")
        self.tracker.observe(watcher.discover().observation())
        self.now_s, self._reports = 0.0, watcher.watch()

    def ask(self, questions):
        self.now_s += len(questions) / 1000
        for at_s in [at_s for at_s in self.script if at_s <= self.now_s]:
            self.script.pop(at_s)()
        return super().ask(questions)

    def until(self, end_s):
        """The kinds of the changes up to then, each with its time."""
        changes = []
        while self.now_s < end_s:
            report = next(self._reports)
            if isinstance(report, Idle):
                self.now_s += report.seconds + 1e-6
            elif isinstance(report, RawObservation):
                changes += [
                    (c.kind, self.now_s)
                    for c in announced(self.tracker.observe(report.observation()))
                ]
        return changes


def test_a_hint_does_not_wait_for_a_sweep_to_end(monkeypatch):
    fabric = Timetable(fat_tree(324), monkeypatch)
    fabric.script[0.5] = lambda: fabric.unplug("leaf0", 2)
    assert fabric.until(40) == [("link_down", pytest.approx(1.3, abs=0.3))]
    assert fabric.asked > 3 * 3000, "each sweep takes several seconds"


def test_what_raises_no_hint_is_found_by_the_sweep_or_the_rediscovery(monkeypatch):
    fabric = Timetable(two_level(), monkeypatch)
    fabric.until(5)
    n03, n04 = fabric.unplug("leaf2", 1), fabric.unplug("leaf2", 2)
    fabric.plug(("leaf2", 1), n04)
    fabric.plug(("leaf2", 2), n03)
    fabric.unplug("leaf3", 1)
    fabric.hinted.clear()
    found = [(kind, round(at_s)) for kind, at_s in fabric.until(620)]
    assert found == [("link_down", 30), ("link_moved", 600), ("link_moved", 600)]


def test_one_fall_that_was_seen_is_no_flap(monkeypatch):
    fabric = Timetable(two_level(), monkeypatch)
    fabric.until(5)
    far = fabric.unplug("leaf2", 1)
    for port in (("leaf2", 1), far):
        fabric.counters[port]["link_downs"] += 1
    changes = fabric.until(50)
    fabric.plug(("leaf2", 1), far)
    assert [kind for kind, _ in changes + fabric.until(130)] == ["link_down", "link_up"]

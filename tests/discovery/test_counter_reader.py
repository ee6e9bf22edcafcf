"""Rates from counters of each width, on the fake transport."""

import pytest

from pipeline.fabric.counters.events import ERRORS
from pipeline.fabric.live.counter_reader import CounterReader
from pipeline.fabric.live.discovery import discover
from pipeline.fabric.live.fabric_map import FabricMap
from pipeline.fabric.live.mads import run_exchange
from pipeline.fabric.live.mkeys import MKeys
from testbed.cabling import two_level
from tests.discovery.fake import FakeFabric

NARROW, WIDE_DATA, WIDE = (False, False), (True, False), (True, True)
each_width = pytest.mark.parametrize("widths", [NARROW, WIDE_DATA, WIDE])


class Bench:
    def __init__(self, widths, **start):
        self.fake = FakeFabric(two_level())
        self.fake.wide_data, self.fake.wide_errors = widths
        self.fabric_map = FabricMap(63)
        run_exchange(discover(self.fabric_map, MKeys()), self.fake)
        self.counter_reader = CounterReader(self.fabric_map, quiet_bytes_per_s=10_000)
        self.first = self.read(**start)

    def read(self, **counters):
        """Set the counters of one port, sweep ten seconds on, and return its event, if any."""
        self.fake.now_s += 10
        dict.update(self.fake.counters["leaf2", 1], counters)
        found = dict(
            run_exchange(self.counter_reader.read(list(self.fabric_map.cables)), self.fake)
        )
        event = found.pop((self.fake.cabling.guids["leaf2"], 1), None)
        assert not found
        return event


@each_width
def test_data_is_counted_in_words_and_each_error_under_its_own_name(widths):
    errors = {name: number for number, name in enumerate(ERRORS, 1)}
    bench = Bench(widths, sent_words=1000)
    event = bench.read(sent_words=10_001_000, received_words=5_000_000, wait_ticks=7, **errors)
    assert (event["send_bytes_per_s"], event["receive_bytes_per_s"]) == (4e6, 2e6)
    data = {"sent_bytes": 40_000_000, "received_bytes": 20_000_000, "wait_ticks": 7}
    assert event["counted"] == data | errors
    assert event["totals"]["sent_bytes"] == 40_004_000


@each_width
def test_a_port_that_goes_quiet_says_so_once(widths):
    bench = Bench(widths)
    assert bench.first is None
    assert bench.read(sent_words=100) is None
    assert bench.read(sent_words=10**8)
    assert bench.read()["send_bytes_per_s"] == 0
    assert bench.read() is None


@each_width
def test_a_reset_is_an_unknown_rate_and_never_a_negative_one(widths):
    bench = Bench(widths, sent_words=10**9, symbol_errors=500)
    event = bench.read(sent_words=10, symbol_errors=3)
    assert event["reset"] == ["sent_bytes", "symbol_errors"]
    assert event["send_bytes_per_s"] is None
    assert event["counted"] == {"sent_bytes": 40, "symbol_errors": 3}


@pytest.mark.parametrize(
    ("widths", "saturated", "rate", "symbol_errors"),
    [
        (NARROW, ["sent_bytes", "symbol_errors", "buffer_overruns"], None, 65_535),
        (WIDE_DATA, ["symbol_errors", "buffer_overruns"], 4e11, 65_535),
        (WIDE, [], 4e11, 70_000),
    ],
)
def test_a_counter_at_its_maximum_is_an_unknown_rate(widths, saturated, rate, symbol_errors):
    event = Bench(widths).read(sent_words=10**12, symbol_errors=70_000, buffer_overruns=99)
    assert (event["saturated"], event["send_bytes_per_s"]) == (saturated, rate)
    assert event["counted"]["symbol_errors"] == symbol_errors


def test_old_errors_are_totals_and_no_rise():
    bench = Bench(WIDE_DATA, symbol_errors=70_000)
    assert bench.first["interval_s"] is None
    assert (bench.first["counted"], bench.first["totals"]) == ({}, {"symbol_errors": 65_535})
    assert bench.read() is None


def test_a_missed_reading_lengthens_the_next_interval():
    bench = Bench(WIDE)
    bench.fake.silent = {"leaf2"}
    assert bench.read(sent_words=10**8) is None
    bench.fake.silent = set()
    event = bench.read()
    assert (event["interval_s"], event["send_bytes_per_s"]) == (20, 2e7)

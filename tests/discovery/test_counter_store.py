"""Counter events through the health consumer, into its tables and its faults."""

import pytest

from pipeline.app.wiring import HEALTH_CONSUMER
from pipeline.fabric.counters.events import COUNTERS, MAX_COUNT
from pipeline.fabric.counters.queries import latest_counters, port_hours
from pipeline.health.tables import ALERT_ROWS
from pipeline.site.alerts import stored_alerts
from pipeline.site.results import as_json
from streams.clock import HOUR_MS
from streams.deadletters import DEAD_LETTERS
from testbed.driver import Driver

GUID = "0002c90300000100"
PORT = ("default", GUID, 1)


@pytest.fixture
def driver(store):
    return Driver(HEALTH_CONSUMER, store)


def reading(at_ms, **fields):
    return {"fabric": "default", "guid": GUID, "port": 1, "at_ms": at_ms, "interval_s": 30} | fields


def count(driver, after_s=30, **fields):
    """Send one reading to a consumer that has just been reloaded, and return the faults."""
    driver.restart()
    driver.send({COUNTERS: [reading(driver.now_ms + after_s * 1000, **fields)]}, after_s=after_s)
    return faults(driver)


def faults(driver):
    alerts = driver.query(stored_alerts, ALERT_ROWS, "firing", None)
    return {PORT: alerts[0].summary.partition(" counts ")[2]} if alerts else {}


def hours(driver, since_ms=None):
    return as_json(driver.query(port_hours, None, None, since_ms, None, slice(100)))


def test_hours_sum_each_reading_once(each_store):
    driver = Driver(HEALTH_CONSUMER, each_store)
    hour_ms = driver.now_ms - driver.now_ms % HOUR_MS
    readings = [
        reading(hour_ms + at_ms, send_bytes_per_s=rate, counted={"sent_bytes": rate * 30} | errors)
        for at_ms, rate, errors in [
            (-60_000, 10, {"symbol_errors": 2}),
            (-30_000, 5, {"symbol_errors": 1, "link_downs": 1}),
            (0, 7, {}),
        ]
    ]
    driver.send({COUNTERS: readings[:2] + readings[:1]}).send({COUNTERS: readings})
    assert [
        (row["hour_ms"], row["sent_bytes"], row["peak_send_bytes_per_s"], row["errors"])
        for row in hours(driver)
    ] == [
        (hour_ms, 210, 7, {}),
        (hour_ms - HOUR_MS, 450, 10, {"link_downs": 1, "symbol_errors": 3}),
    ]
    assert len(hours(driver, since_ms=hour_ms)) == 1


def test_a_burst_of_errors_is_a_fault_that_clears_by_itself(driver):
    assert count(driver, counted={"symbol_errors": 5000}) == {PORT: "symbol errors"}
    assert faults(driver.send(after_s=599))
    assert not faults(driver.send(after_s=2))


@pytest.mark.parametrize(("each_five_minutes", "faulty"), [(9, False), (20, True)])
def test_a_steady_trickle_is_judged_by_its_rate(driver, each_five_minutes, faulty):
    counted = {"symbol_errors": each_five_minutes}
    verdicts = [bool(count(driver, 300, counted=counted)) for _ in range(24)]
    assert (verdicts[0], set(verdicts[13:])) == (False, {faulty})


def test_congestion_and_old_totals_are_no_fault(driver):
    assert not count(driver, counted={"wait_ticks": 10**12, "send_discards": 10**4})
    assert not count(driver, totals={"symbol_errors": 65_535}, saturated=["symbol_errors"])


def test_a_counter_that_errors_saturated_stays_a_fault_until_it_is_reset(driver):
    count(driver, counted={"symbol_errors": 65_535}, saturated=["symbol_errors"])
    assert "stuck at its maximum" in count(driver, 3600, saturated=["symbol_errors"])[PORT]
    count(driver, reset=["symbol_errors"])
    assert not faults(driver.send(after_s=601))


def test_an_old_rate_is_not_given_as_the_present_one(driver, monkeypatch):
    count(driver, send_bytes_per_s=5, counted={"symbol_errors": 3}, totals={"sent_bytes": 900})
    for age_s, rates in ((10, (5, 0.1)), (1000, (None, None))):
        now_ms = driver.now_ms + age_s * 1000
        monkeypatch.setattr("pipeline.fabric.counters.queries.now_ms", lambda at=now_ms: at)
        row = driver.query(latest_counters, "default", [GUID])[GUID, 1]
        assert (row["send_bytes_per_s"], row["symbol_errors_per_s"]) == rates
        assert row["sent_bytes"] == 900


def test_odd_readings_stop_nothing(each_store):
    driver = Driver(HEALTH_CONSUMER, each_store)
    huge = {"sent_bytes": MAX_COUNT, "symbol_errors": MAX_COUNT}
    good = [reading(driver.now_ms - back, counted=huge) for back in (2, 1)]
    bad = [reading(-1), reading(0, node="\0"), reading(0, port=-1)]
    assert len(driver.send({COUNTERS: bad + good}).emitted(DEAD_LETTERS)) == 3
    assert hours(driver)[0]["sent_bytes"] == MAX_COUNT

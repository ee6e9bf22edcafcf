"""What the `health` consumer spends on sweeps of a fabric whose every port is busy (synthetic)."""

import argparse
import gc
import tempfile
import time
from contextlib import closing
from pathlib import Path

import orjson

from pipeline.app.migrations import MIGRATIONS
from pipeline.app.wiring import HEALTH_CONSUMER
from pipeline.fabric.counters.events import COUNTERS
from pipeline.fabric.live.watcher import EVENTS_PER_REPORT
from streams.deadletters import DEAD_LETTERS
from streams.settings import StoreSettings
from streams.store.database import Store
from testbed.driver import Driver

SWEEP_S = 30


def reading(number, at_ms):
    traffic = {"sent_bytes": 10**10 + number, "received_bytes": 10**10 - number, "wait_ticks": 999}
    place = {"fabric": "bench", "guid": f"{number // 6:016x}", "port": number % 6 + 1}
    rates = {"send_bytes_per_s": 3.3e8, "receive_bytes_per_s": 3.3e8, "interval_s": SWEEP_S}
    return orjson.dumps(place | rates | {"at_ms": at_ms, "counted": traffic, "totals": traffic})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ports", type=int, default=60_000)
    parser.add_argument("--sweeps", type=int, default=3)
    options = parser.parse_args()
    gc.set_threshold(200_000, 20, 20)
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Store(Path(folder), StoreSettings(), MIGRATIONS)) as store,
    ):
        driver = Driver(HEALTH_CONSUMER, store)
        for _ in range(options.sweeps):
            driver.send(after_s=SWEEP_S)
            events = [reading(number, driver.now_ms) for number in range(options.ports)]
            started = time.process_time()
            for start in range(0, len(events), EVENTS_PER_REPORT):
                driver.send({COUNTERS: events[start : start + EVENTS_PER_REPORT]})
                assert not driver.emitted(DEAD_LETTERS)
            cpu_s = time.process_time() - started
            print(f"{options.ports:,} ports: {cpu_s:.2f} s CPU, {cpu_s / SWEEP_S:.0%} of a core")


if __name__ == "__main__":
    main()

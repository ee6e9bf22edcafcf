"""How long the `health` consumer takes over a synthetic sweep, as the cluster grows."""

import argparse
import random
import tempfile
from contextlib import closing
from pathlib import Path
from time import process_time

from pipeline.app.migrations import MIGRATIONS
from pipeline.app.wiring import HEALTH_CONSUMER
from pipeline.health.events import HOST_HEALTH
from pipeline.nettest import queries
from pipeline.nettest.events import SAMPLES, Sample, pingpong_bandwidth
from pipeline.nettest.figures import OWN_TOOL, PINGPONG
from pipeline.nettest.probes.schedule import rounds
from pipeline.nettest.settings import NettestSettings
from streams.settings import StoreSettings
from streams.store.database import Store
from testbed.driver import Driver

SLOW = "n7"


def sweep(hosts, at_ms):
    """What the default settings would measure, with one host at half speed."""
    settings, noise = NettestSettings(), random.Random(at_ms)
    shared = {"tool": OWN_TOOL, "transport": "rdma", "test": PINGPONG, "at_ms": at_ms}
    for turn in rounds([f"n{number}" for number in range(hosts)], settings.max_pairs):
        for source, target in [*turn, *(pair[::-1] for pair in turn)]:
            for size in settings.sizes:
                us = (4 + size / 6000) * noise.uniform(1, 1.1) * (1 + (SLOW in (source, target)))
                result = {"rtt_us": us, "bandwidth_bytes_per_s": pingpong_bandwidth(size, us)}
                yield Sample(source=source, target=target, size_bytes=size, **result, **shared)


def timed(work, *arguments):
    began = process_time()
    work(*arguments)
    return process_time() - began


def measure(hosts, store):
    driver, statuses = Driver(HEALTH_CONSUMER, store), {}

    def consume(values):
        for start in range(0, len(values), HEALTH_CONSUMER.max_batch):
            driver.send({SAMPLES: values[start : start + HEALTH_CONSUMER.max_batch]}, after_s=0.1)
            statuses.update((event.host, event.status) for event in driver.emitted(HOST_HEALTH))

    for _ in range(2):  # the second replaces the first, as every later one does
        values = SAMPLES.encode(sweep(hosts, driver.now_ms)).values
        sweep_s = timed(consume, values)
    one_s = timed(consume, SAMPLES.encode([next(sweep(hosts, driver.now_ms))]).values)
    heat_s = timed(driver.query, queries.heat_map, None, "rtt_us", 64)
    assert [host for host, status in statuses.items() if status == "degraded"] == [SLOW]
    print(
        f"{hosts:6,} hosts: {len(values):7,} samples in {sweep_s:5.2f} CPU-s "
        f"({len(values) / sweep_s:6,.0f} a second); one more sample {one_s * 1000:4.0f} ms; "
        f"heat map {heat_s * 1000:4.0f} ms"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hosts", type=int, nargs="+", default=[100, 1000, 10_000])
    for hosts in parser.parse_args().hosts:
        with (
            tempfile.TemporaryDirectory() as folder,
            closing(Store(Path(folder), StoreSettings(), MIGRATIONS)) as store,
        ):
            measure(hosts, store)


if __name__ == "__main__":
    main()

"""The `rank` consumer and its queries on a large synthetic site, in CPU time, with SQLite."""

import argparse
import gc
import random
import tempfile
from contextlib import closing
from pathlib import Path
from time import process_time

import orjson

from pipeline.app.migrations import MIGRATIONS
from pipeline.app.wiring import RANK_CONSUMER
from pipeline.health.events import HOST_HEALTH
from pipeline.ranking.events import CE_STATE
from pipeline.ranking.jdl.parser import jobs_of
from pipeline.ranking.ranker import Ranker
from streams.deadletters import DEAD_LETTERS
from streams.settings import StoreSettings
from streams.store.database import Store
from streams.store.state import ReadCache
from testbed.driver import Driver

JDL = "Requirements = other.GlueHostMainMemoryRAMSize >= 4096; Rank = -other.PredictedWaitSeconds;"


def ce_state(number, dice):
    return {
        "ce": f"ce{number}.example.org:8443/cream-slurm-long",
        "response_time_s": dice.randrange(10_000),
        "free_slots": dice.randrange(500),
        "running_jobs": dice.randrange(500),
        "waiting_jobs": dice.randrange(500),
        "vos": dice.sample(["atlas", "cms", "lhcb", "alice", "dteam"], 3),
        "attributes": {"GlueHostMainMemoryRAMSize": dice.choice([2048, 4096, 16_384])},
    }


def host_listing(numbers, dice, **more):
    hosts = [
        {"name": f"n{n}", "cpus": 64, "ram_bytes": 2**38, "queues": ["all", f"part{n % 8}"]}
        | {"used_cpus": dice.randrange(65)}
        for n in numbers
    ]
    return {"kind": "hosts", "cluster": "big", "hosts": hosts, **more}


def job_listing(numbers, hosts, at_ms, dice):
    jobs = [
        {"job_id": str(n), "queue": f"part{n % 8}", "cpus": dice.choice([1, 4, 16])}
        | {"submitted_ms": at_ms, "requested_wall_s": dice.choice([3600, 86_400])}
        | (
            {"state": "running", "started_ms": at_ms, "hosts": f"n{n % hosts}"}
            if n % 3
            else {"state": "waiting"}
        )
        for n in numbers
    ]
    return {"kind": "jobs", "cluster": "big", "changes_only": True, "jobs": jobs}


def measure(store, ces, hosts):
    dice, driver = random.Random(1), Driver(RANK_CONSUMER, store)
    cache = ReadCache("rank", Ranker, {})

    def timed(what, work, rounds=1):
        spent_s = 0
        for _ in range(rounds):
            step = work()
            began = process_time()
            step()
            spent_s += process_time() - began
            assert not driver.emitted(DEAD_LETTERS)
        print(f"  {what:58}{spent_s / rounds * 1000:9,.1f} ms", flush=True)

    def batch(topic, events):
        encoded = [orjson.dumps(event) for event in events]
        return lambda: driver.send({topic: encoded}, after_s=1)

    def updates(count):
        return batch(CE_STATE, [ce_state(n, dice) for n in dice.sample(range(ces), count)])

    def health(numbers):
        states = ({"status": dice.choice(["healthy"] * 9 + ["down"])} for _ in numbers)
        common = {"cluster": "big", "version": driver.now_ms, "rtt_us": 2.5}
        return batch(HOST_HEALTH, [common | {"host": f"n{n}"} | next(states) for n in numbers])

    def jobs(count):
        first = dice.randrange(10**9)
        numbers = range(first, first + count)
        parts = (numbers[start : start + 5000] for start in range(0, count, 5000))
        return batch(CE_STATE, [job_listing(part, hosts, driver.now_ms, dice) for part in parts])

    def changed_hosts(count):
        numbers = dice.sample(range(hosts), count)
        return batch(CE_STATE, [host_listing(numbers, dice, changes_only=True)])

    def query(jdl=None, reasons=False):
        updates(10)()
        asked = driver.now_ms, reasons, slice(0, 100), None
        return lambda: driver.query(cache.read, lambda ranker: ranker.rank(jobs_of(jdl), *asked))

    driver.send()
    jobs_of(JDL)
    print(f"{ces:,} CEs; a cluster of {hosts:,} hosts in 9 partitions, with {3 * hosts:,} jobs")
    timed("every CE's first state", lambda: updates(ces))
    timed("a batch of one CE update, ranked and published", lambda: updates(1), 50)
    timed("a batch of 100 CE updates", lambda: updates(100), 20)
    timed("the first list of hosts", lambda: batch(CE_STATE, [host_listing(range(hosts), dice)]))
    timed("the first list of jobs", lambda: jobs(3 * hosts))
    timed("a poll with 100 new jobs", lambda: jobs(100), 5)
    timed("a poll with 100 changed hosts", lambda: changed_hosts(100), 5)
    timed("every host's health", lambda: health(range(hosts)))
    timed("a batch of one host's health", lambda: health([dice.randrange(hosts)]), 50)
    timed("a restart and its first batch", lambda: driver.restart() or updates(1))
    timed("the first query of a process", query)
    timed("a later query, after 10 updates", query, 20)
    query(JDL)()
    timed("the same with a JDL", lambda: query(JDL), 20)
    timed("the same with the reasons of the best 100", lambda: query(JDL, True), 3)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ces", type=int, default=10_000)
    parser.add_argument("--hosts", type=int, default=10_000)
    options = parser.parse_args()
    gc.set_threshold(200_000, 20, 20)  # as the command does
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Store(Path(folder), StoreSettings(), MIGRATIONS)) as store,
    ):
        measure(store, options.ces, options.hosts)


if __name__ == "__main__":
    main()

"""Requests answered a second, from the first one published to the last answer read back.

The site and the requests are synthetic. One process publishes, allocates and subscribes.
"""

import argparse
import asyncio
import gc
import random
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter, process_time

import orjson

from pipeline.allocation.events import REQUESTS
from pipeline.health.events import HOST_HEALTH, HostHealth
from pipeline.site.events import ALLOCATIONS
from streams.log.protocols import scan
from streams.topic import ProducerBatch
from testbed.services.kafka import Kafka
from testbed.services.postgres import Postgres
from testbed.sites import Site

GIB = 2**30
KINDS = {
    "thin": {"cpu": 128, "ram": "256GiB"},
    "std": {"cpu": 64, "ram": "256GiB"},
    "fat": {"cpu": 64, "ram": "1TiB"},
    "gpu": {"cpu": 96, "ram": "512GiB", "gpus": 8},
}


def site_of(hosts, clusters):
    """The configuration, and each host's place under a leaf of 32 and a spine of 16 leaves."""
    each = hosts // clusters // len(KINDS)
    groups = [{"names": f"{kind}[1-{each}]", **offer} for kind, offer in KINDS.items()]
    names = [f"{kind}{n + 1}" for kind in KINDS for n in range(each)]
    health = [
        HostHealth(
            cluster=f"c{cluster}",
            host=name,
            version=1,
            status="degraded" if n % 200 == 0 else "healthy",
            switches=[f"leaf{n // 32}", f"spine{n // 512}", "core"],
        )
        for cluster in range(clusters)
        for n, name in enumerate(names)
    ]
    return {f"c{cluster}": {"hosts": groups} for cluster in range(clusters)}, health


def requests_of(count, live):
    """One in ten allocations spans hosts. Once `live` are held, each is followed by a release."""
    chance, held, requests = random.Random(1), [], []
    while len(requests) < count:
        if len(held) >= live:
            old = chance.randrange(len(held) // 2)  # so that it was placed in an earlier batch
            requests.append({"id": held.pop(old), "action": "release"})
            continue
        held.append(f"r{len(requests)}")
        cpu = chance.choice([1, 2, 4, 8, 16])
        shape = {"cpu": cpu, "ram_bytes": cpu * chance.choice([1, 2, 4, 8]) * GIB}
        if chance.random() < 0.1:
            shape = {"cpu": 32, "ram_bytes": 64 * GIB, "count": chance.choice([6, 8, 16])}
        elif chance.random() < 0.1:
            shape["gpus"] = 1
        requests.append({"id": held[-1], "wall_s": 3600, "account": "phys", **shape})
    values = [orjson.dumps(request | {"token": "t"}) for request in requests]
    return ProducerBatch(REQUESTS, [request["id"].encode() for request in requests], values)


async def measure(title, site, options):
    clusters, health = site_of(options.hosts, options.clusters)
    budgets = [{"account": "phys", "granted": 1e12}]
    site.configure(clusters=clusters, allocation={"budgets": budgets})
    requests = requests_of(options.requests, options.live)
    async with site.open() as app:
        await app.log.publish(HOST_HEALTH.encode(health))
        await app.supervisor("allocate").catch_up()
        worker = asyncio.create_task(app.supervisor("allocate").serve({}))
        async with app.log.reader({(ALLOCATIONS, 0): 0}) as reader:
            await app.log.publish(ProducerBatch(REQUESTS, [b""], [b'{"id": "warm-up"}']))
            while not await reader.read(1, 1):
                pass
            started, cpu_started, answered = perf_counter(), process_time(), 0
            await app.log.publish(requests)
            while answered < len(requests):
                for records in await reader.read(20_000, 1):
                    answered += sum(value.count(b'"token":"t"') for value in records.values)
            wall_s, cpu_s = perf_counter() - started, process_time() - cpu_started
        worker.cancel()
        await asyncio.wait([worker])
        events = [orjson.loads(v) async for c in scan(app.log, ALLOCATIONS) for v in c.values]
    states = Counter({event["id"]: event["status"] for event in events[1:]}.values())
    print(f"{title}: {answered / wall_s:,.0f} a second, {answered / cpu_s:,.0f} a CPU-second")
    print(f"  {answered / wall_s / 5000:.2f} times the target of 5,000; at the end {dict(states)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hosts", type=int, default=10_000)
    parser.add_argument("--clusters", type=int, default=1)
    parser.add_argument("--requests", type=int, default=60_000)
    parser.add_argument("--live", type=int, default=15_000, help="allocations held at once")
    parser.add_argument("--only", choices=["embedded", "kafka"])
    options = parser.parse_args()
    gc.set_threshold(200_000, 20, 20)  # as the gridtide command does
    with ExitStack() as cleanup:

        def folder():
            return Path(cleanup.enter_context(TemporaryDirectory()))

        if options.only != "kafka":
            asyncio.run(measure("embedded log, SQLite", Site(folder()), options))
        if options.only != "embedded":
            cleanup.callback((kafka := Kafka(folder())).stop)
            cleanup.callback((postgres := Postgres()).remove)
            log, store = {"bootstrap_servers": kafka.address}, {"url": postgres.new_database()}
            asyncio.run(
                measure("Kafka, PostgreSQL", Site(folder(), kafka=log, store=store), options)
            )


if __name__ == "__main__":
    main()

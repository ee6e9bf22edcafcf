"""The time from a CE update to a subscriber of `ce.rankings`, on Kafka with PostgreSQL.

A plain aiokafka client sends synthetic updates at a steady rate to a `gridtide run` process. Each
makes its CE the best, so the first match of a ranking tells which updates it has taken in.
"""

import argparse
import asyncio
import os
import tempfile
from contextlib import ExitStack
from pathlib import Path
from time import perf_counter

import numpy as np
import orjson
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer

from testbed.services.kafka import Kafka
from testbed.services.postgres import Postgres
from testbed.sites import Site

WORST_S = 10**8
WARM_UP_S = 10


async def latencies_ms(address, prefix, ces, rate, seconds):
    count = rate * (WARM_UP_S + seconds)
    seen = np.zeros(count)
    subscriber = AIOKafkaConsumer(
        f"{prefix}ce.rankings", bootstrap_servers=address, auto_offset_reset="earliest"
    )
    # It lingers as Kafka's own producer does by default, and that time counts too.
    producer = AIOKafkaProducer(bootstrap_servers=address, linger_ms=5)
    async with producer, subscriber:
        await subscriber.getone()  # the consumer is up

        async def send():
            for number in range(count):
                # Lateness of this loop counts as latency too.
                await asyncio.sleep(max(began + number / rate - perf_counter(), 0))
                update = {
                    "ce": f"ce{number % ces}.example.org/long",
                    "response_time_s": WORST_S - number,
                }
                await producer.send(f"{prefix}ce.state", orjson.dumps(update))

        began = perf_counter()
        sending = asyncio.create_task(send())
        covered = 0
        while covered < count:
            ranking = orjson.loads((await asyncio.wait_for(subscriber.getone(), 60)).value)
            latest = int(ranking["matches"][0]["rank"]) + WORST_S
            seen[covered : latest + 1] = perf_counter()
            covered = max(covered, latest + 1)
        await sending
    return (seen - began - np.arange(count) / rate)[rate * WARM_UP_S :] * 1000


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ces", type=int, nargs="+", default=[100, 1000, 10_000])
    parser.add_argument("--rate", type=int, default=1000, help="updates a second")
    parser.add_argument("--seconds", type=int, default=20)
    parser.add_argument("--roles", default="usage,health,rank,allocate")
    options = parser.parse_args()
    with ExitStack() as cleanup:

        def folder():
            return Path(cleanup.enter_context(tempfile.TemporaryDirectory()))

        cleanup.callback((kafka := Kafka(folder())).stop)
        cleanup.callback((postgres := Postgres()).remove)
        for run, ces in enumerate(options.ces):
            log = {"bootstrap_servers": kafka.address, "topic_prefix": f"run{run}."}
            site = Site(folder(), kafka=log, store={"url": postgres.new_database()})
            site.settle()
            with site.running("--only", options.roles):
                found = asyncio.run(latencies_ms(*log.values(), ces, options.rate, options.seconds))
            median, p99, worst = np.percentile(found, [50, 99, 100])
            print(
                f"{ces:6,} CEs, {options.rate:,} updates a second: median {median:.1f} ms, "
                f"99th percentile {p99:.1f} ms, worst {worst:.1f} ms "
                f"(load average {os.getloadavg()[0]:.1f})",
                flush=True,
            )


if __name__ == "__main__":
    main()

"""Job events published per CPU-second: gridtide's bulk path against a plain `send()` loop.

Each side starts from its natural form, a frame or a list of dicts, encodes, and waits for every
acknowledgement from an idempotent producer.
"""

import argparse
import asyncio
import gc
import tempfile
from contextlib import aclosing
from pathlib import Path
from statistics import median
from time import process_time

import orjson
import polars as pl
from aiokafka import AIOKafkaProducer

from benchmarks.usage_jobs import FRAME_JOBS, job_frame
from pipeline.accounting.events import JOBS, Job
from streams.columns import conform, encode_frame
from streams.log.kafka import KafkaLog
from streams.settings import KafkaSettings
from testbed.services.kafka import Kafka

SHAPES = {"One cluster, as in a file": pl.lit("alpha"), "Four clusters, mixed": pl.col("cluster")}


async def send_each(producer, jobs):
    topic = f"gridtide.{JOBS.name}"
    sent = [
        await producer.send(topic, orjson.dumps(job), key=job["cluster"].encode()) for job in jobs
    ]
    for delivery in sent:
        await delivery


async def publish(log, frame):
    await log.publish(encode_frame(frame, JOBS, Job))


async def timed(work):
    began = process_time()
    await work
    return process_time() - began


async def compare(address, events):
    options = {"bootstrap_servers": address, "enable_idempotence": True}
    tuning = {"compression_type": "zstd", "max_batch_size": 900_000, "linger_ms": 20}
    async with (
        aclosing(KafkaLog(KafkaSettings(bootstrap_servers=address))) as log,
        AIOKafkaProducer(**options) as plain,
        AIOKafkaProducer(**options, **tuning) as tuned,
    ):
        await log.prepare([JOBS])
        firsts = range(0, events, FRAME_JOBS)
        for title, cluster in SHAPES.items():
            costs = {"gridtide": [], "plain send()": [], "send(), large zstd batches": []}
            for first in firsts:
                frame = conform(job_frame(first).with_columns(cluster=cluster), Job)
                jobs = frame.to_dicts()
                works = publish(log, frame), send_each(plain, jobs), send_each(tuned, jobs)
                for found, work in zip(costs.values(), works, strict=True):
                    found.append(await timed(work))
            print(f"{title}: events per CPU-second, and gridtide's ratio")
            for name, found in costs.items():
                ratio = median(found) / median(costs["gridtide"])
                print(f"  {name:28}{FRAME_JOBS / median(found):9,.0f}  {ratio:.1f}")
        held = sum(map(len, await log.bounds(JOBS)))
    assert held == FRAME_JOBS * len(firsts) * len(SHAPES) * len(costs), "some events are lost"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=500_000)
    events = parser.parse_args().events
    gc.set_threshold(200_000, 20, 20)  # as in the gridtide command
    with tempfile.TemporaryDirectory() as folder:
        kafka = Kafka(Path(folder))
        try:
            asyncio.run(compare(kafka.address, events))
        finally:
            kafka.stop()


if __name__ == "__main__":
    main()

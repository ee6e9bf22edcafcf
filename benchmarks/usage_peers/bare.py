"""The least that aiokafka, orjson and SQLite can do: it checks, corrects and publishes nothing.

Arguments: broker, topic, events, result file.
"""

import asyncio
import gc
import sqlite3
import sys
import time
from collections import defaultdict
from pathlib import Path

import orjson
from aiokafka import AIOKafkaConsumer

SCHEMA = """
PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA cache_size = -32000;
CREATE TABLE jobs (cluster, ended_ms, job_id, record, PRIMARY KEY (cluster, ended_ms, job_id))
    WITHOUT ROWID;
CREATE TABLE sums (key PRIMARY KEY, jobs, core_s, cpu_s) WITHOUT ROWID;
CREATE TABLE offsets (partition PRIMARY KEY, offset);
"""
ADD = """
INSERT INTO sums VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE
SET jobs = jobs + excluded.jobs, core_s = core_s + excluded.core_s, cpu_s = cpu_s + excluded.cpu_s
"""


def store(db, partition, records):
    sums = defaultdict(lambda: [0, 0, 0])
    execute = db.cursor().execute
    for record in records:
        job = orjson.loads(record.value)
        row = job["cluster"], job["ended_ms"], job["job_id"], record.value
        if execute("INSERT OR IGNORE INTO jobs VALUES (?, ?, ?, ?)", row).rowcount:
            total = sums[row[0], row[1] // 86_400_000, job["account"], job["user"], job["queue"]]
            total[0] += 1
            total[1] += job["cpus"] * job["wall_s"]
            total[2] += job["cpu_s"]
    db.executemany(ADD, (("|".join(map(str, key)), *total) for key, total in sums.items()))
    db.execute("REPLACE INTO offsets VALUES (?, ?)", (partition, records[-1].offset + 1))


async def main(broker, topic, total, result):
    gc.set_threshold(200_000, 20, 20)
    db = sqlite3.connect("bare.sqlite")
    db.executescript(SCHEMA)
    seen, half = 0, None
    options = {"auto_offset_reset": "earliest", "max_partition_fetch_bytes": 2**20}
    async with AIOKafkaConsumer(topic, bootstrap_servers=broker, **options) as consumer:
        while seen < total:
            with db:
                fetched = await consumer.getmany(timeout_ms=1000, max_records=20_000)
                for slot, records in fetched.items():
                    store(db, slot.partition, records)
                    seen += len(records)
            if not half and seen >= total // 2:
                half = seen, time.process_time()
        cpu_s = (time.process_time() - half[1]) / (total - half[0]) * total / 2
    sums = {key: rest for key, *rest in db.execute("SELECT * FROM sums")}
    result.write_bytes(orjson.dumps({"cpu_s": cpu_s, "sums": sums}))


asyncio.run(main(sys.argv[1], sys.argv[2], int(sys.argv[3]), Path(sys.argv[4])))

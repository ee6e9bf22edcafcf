"""The usage job on Quix Streams, exactly-once. Arguments: broker, topic, events, result file."""

import sys
import time
import uuid
from pathlib import Path

import orjson
from quixstreams import Application

broker, topic, total, result = sys.argv[1], sys.argv[2], int(sys.argv[3]), Path(sys.argv[4])
app = Application(
    broker_address=broker,
    consumer_group=f"quix-{uuid.uuid4()}",
    auto_offset_reset="earliest",
    processing_guarantee="exactly-once",
    commit_interval=1.0,
    state_dir="quix-state",
    loglevel="WARNING",
)
sums = {}  # the state's last values, since it cannot be listed afterwards
seen = 0
marks = []


def add(job, sign, state):
    day = job["ended_ms"] // 86_400_000
    key = f"{job['cluster']}|{day}|{job['account']}|{job['user']}|{job['queue']}"
    jobs, core_s, cpu_s = state.get(key, (0, 0, 0))
    core_s += sign * job["cpus"] * job["wall_s"]
    sums[key] = jobs + sign, core_s, cpu_s + sign * job["cpu_s"]
    state.set(key, sums[key])


def count(value, state):
    global seen
    job = orjson.loads(value)
    key = f"{job['ended_ms']}|{job['job_id']}"  # state is kept for each record key, the cluster
    if (known := state.get_bytes(key)) != value:
        if known:
            add(orjson.loads(known), -1, state)
        state.set_bytes(key, value)
        add(job, 1, state)
    seen += 1
    if seen in (total // 2, total):
        marks.append(time.process_time())
    if seen == total:
        app.stop()


app.dataframe(app.topic(topic, value_deserializer="bytes")).update(count, stateful=True)
app.run()
result.write_bytes(orjson.dumps({"cpu_s": marks[1] - marks[0], "sums": sums}))

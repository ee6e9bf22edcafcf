"""Seeded, simulated traffic from a plain Kafka client, and what it should add up to."""

import asyncio
import json
import random
import time
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime

from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError

CLUSTERS = ("alpha", "beta", "gamma", "delta", "kappa")
HOSTS, CORES = 6, 16
JOB = {"cluster": "alpha", "job_id": "odd", "ended_ms": 1_700_000_000_000}
BAD = [
    ("accounting.jobs", b"\xff\xfe not text"),
    ("accounting.jobs", b"[" * 100_000),
    ("accounting.jobs", b""),
    ("accounting.jobs", JOB | {"cpus": 10**30}),
    ("accounting.jobs", JOB | {"user": "nul\0"}),
    ("accounting.jobs", JOB | {"wall_s": 3e10}),
    ("accounting.jobs", JOB | {"ended_ms": 10**17}),
    ("allocation.requests", {"id": "odd", "cpu": 1e300}),
    ("allocation.requests", {"id": "nul\0"}),
    ("ce.state", {"ce": "odd", "response_time_s": "soon"}),
    ("nettest.samples", {"source": "alpha1", "rtt_us": -1}),
    ("fabric.changes", {"kind": "earthquake"}),
]


def configured(ram_gib):
    return {
        name: {"hosts": [{"names": f"{name}[1-{HOSTS}]", "cpu": CORES, "ram": f"{ram_gib}GiB"}]}
        for name in CLUSTERS[:2]
    }


class Traffic:
    def __init__(self, settings, seed):
        self.runs = {}
        self.requests = {}
        self.events = 0
        self.bad = set()
        self._settings = settings
        self._random = random.Random(seed)
        self._keyed, self._unkeyed, self._held = [], [], []
        self._producer = None

    async def flow(self, stop, every_s):
        while not stop.is_set():
            await self._deliver([record for _ in range(40) for record in self._next()])
            await asyncio.sleep(every_s)
        await self._close()

    def usage(self):
        """Jobs and core-seconds by cluster and user, and jobs by the day on which they ended."""
        jobs, core_s, days = Counter(), Counter(), Counter()
        for run in self.runs.values():
            jobs[run["cluster"], run["user"]] += 1
            core_s[run["cluster"], run["user"]] += run["cpus"] * run["wall_s"]
            days[f"{datetime.fromtimestamp(run['ended_ms'] / 1000, UTC):%Y-%m-%d}"] += 1
        return {key: (jobs[key], core_s[key]) for key in jobs}, days

    def _next(self):
        kinds = {
            self._job: 60,
            self._repeat: 8,
            self._correction: 8,
            self._request: 6,
            self._ce: 6,
            self._sample: 10,
            self._cable: 1,
            self._bad: 2,
        }
        return self._random.choices(list(kinds), list(kinds.values()))[0]()

    def _job(self):
        pick = self._random
        run = {
            "cluster": pick.choice(CLUSTERS),
            "job_id": str(len(self.runs)),
            "ended_ms": 1_700_000_000_000 + pick.randrange(10 * 86_400) * 1000,
            "user": f"user{pick.randrange(20)}",
            "account": f"project{pick.randrange(4)}",
            "cpus": pick.randint(1, 512),
            "wall_s": pick.randrange(200_000),
        }
        self.runs[run["job_id"]] = run
        keyed = pick.random() < 0.7
        (self._keyed if keyed else self._unkeyed).append(run)
        yield "accounting.jobs", run["cluster"] if keyed else None, dict(run)

    def _repeat(self):
        for run in self._random.sample(self._unkeyed, min(1, len(self._unkeyed))):
            yield "accounting.jobs", self._random.choice([None, "wrong", run["cluster"]]), dict(run)

    def _correction(self):
        """Only of keyed runs, since order is promised for no others."""
        for run in self._random.sample(self._keyed, min(1, len(self._keyed))):
            change = {
                "cpus": self._random.randint(1, 512),
                "user": f"user{self._random.randrange(20)}",
            }
            run |= change
            yield (
                "accounting.jobs",
                run["cluster"],
                {k: run[k] for k in JOB} | change | {"wall_s": None},
            )

    def _request(self):
        pick = self._random
        if len(self._held) > pick.randrange(40):
            id_ = self._held.pop(pick.randrange(len(self._held)))
            yield "allocation.requests", id_, {"id": id_, "action": "release"}
            return
        id_ = f"request{len(self.requests)}"
        request = {
            "id": id_,
            "action": "allocate",
            "cpu": pick.randint(1, 8),
            "count": pick.randint(1, 3),
        }
        self.requests[id_] = request | ({"lease_s": 2} if pick.random() < 0.2 else {})
        self._held.append(id_)
        for _ in range(pick.choice([1, 1, 2])):
            yield "allocation.requests", None, self.requests[id_]

    def _ce(self):
        state = {
            "ce": f"grid{self._random.randrange(5)}",
            "response_time_s": self._random.randrange(99),
        }
        yield "ce.state", None, state

    def _sample(self):
        source, target = (f"alpha{n + 1}" for n in self._random.sample(range(HOSTS), 2))
        slow = "alpha1" in (source, target) and self.events // 2000 % 2
        sample = {"cluster": "alpha", "source": source, "target": target, "size_bytes": 1}
        yield (
            "nettest.samples",
            None,
            sample | {"rtt_us": 9 if slow else 2, "at_ms": int(time.time() * 1000)},
        )

    def _cable(self):
        host = self._random.randint(1, HOSTS)
        port = {"fabric": "beta", "host": f"beta{host}", "device": "mlx5_0", "guid": f"{host:016x}"}
        kind = self._random.choice(["port_down", "port_up", "port_up"])
        yield (
            "fabric.changes",
            None,
            port | {"kind": kind, "port": 1, "at_ms": int(time.time() * 1000)},
        )

    def _bad(self):
        topic, event = self._random.choice(BAD)
        self.bad.add(_encode(event))
        yield topic, None, event

    async def _deliver(self, records):
        """Send them all again until every one is acknowledged, as a careful producer does."""
        while True:
            try:
                async with asyncio.timeout(10):
                    await self._send(records)
                self.events += len(records)
                return
            except (KafkaError, TimeoutError):
                await self._close()
                await asyncio.sleep(0.3)

    async def _send(self, records):
        if not self._producer:
            servers = self._settings["bootstrap_servers"]
            self._producer = AIOKafkaProducer(
                bootstrap_servers=servers, acks="all", linger_ms=5, request_timeout_ms=2000
            )
            await self._producer.start()
        prefix = self._settings["topic_prefix"]
        deliveries = []
        try:
            for topic, key, event in records:
                sending = self._producer.send(prefix + topic, _encode(event), key and key.encode())
                deliveries.append(await sending)
            await asyncio.gather(*deliveries)
        finally:
            for delivery in deliveries:
                delivery.cancel()

    async def _close(self):
        producer, self._producer = self._producer, None
        if producer:
            with suppress(TimeoutError):
                await asyncio.wait_for(producer.stop(), 5)


def _encode(event):
    return event if isinstance(event, bytes) else json.dumps(event).encode()

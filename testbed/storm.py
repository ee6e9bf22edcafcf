"""Three workers on real Kafka and PostgreSQL, under traffic and a seeded series of faults."""

import asyncio
import json
import random
import signal
from collections import Counter
from contextlib import ExitStack
from time import monotonic, sleep

import psycopg
from aiokafka import AIOKafkaConsumer

from pipeline.app.wiring import OUTPUTS
from streams.deadletters import DeadLetter
from testbed.services.kafka import Kafka
from testbed.services.postgres import Postgres
from testbed.services.servers import stop, wait_for
from testbed.sites import Site
from testbed.traffic import CONFIGURED, CORES, Traffic

TIMEOUT_S = 3
ROLES = ("--only", "usage,health,rank,allocate")


class Storm:
    def __init__(self, folder, seed, stack):
        self.random = random.Random(seed)
        self.faults = Counter()
        self.kafka = Kafka(folder)
        stack.callback(self.kafka.stop)
        self.postgres = Postgres()
        stack.callback(self.postgres.remove)
        self.url = self.postgres.new_database()
        log = {"bootstrap_servers": self.kafka.address, "topic_prefix": "storm."}
        self.site = Site(
            folder,
            kafka=log | {"session_timeout_s": TIMEOUT_S},
            store={"url": self.url, "transaction_timeout_s": TIMEOUT_S},
            clusters=CONFIGURED,
        )
        self.site.settle()
        self.traffic = Traffic(log, seed)
        self.workers = [self.site.start("run", *ROLES) for _ in range(3)]
        stack.callback(lambda: [stop(worker) for worker in self.workers])
        self.heard = {}

    def kill_a_worker(self):
        number = self.random.randrange(3)
        self.workers[number].kill()
        self.workers[number].wait()
        self.workers[number] = self.site.start("run", *ROLES)

    def freeze_a_worker(self):
        worker = self.random.choice(self.workers)
        worker.send_signal(signal.SIGSTOP)
        sleep(TIMEOUT_S + 1.5)
        worker.send_signal(signal.SIGCONT)

    def freeze_a_worker_inside_a_transaction(self):
        stuck = (
            "SELECT backend_xid::text FROM pg_stat_activity WHERE backend_xid IS NOT NULL"
            " AND application_name = 'gridtide'"
        )
        deadline = monotonic() + 60
        with psycopg.connect(self.url, autocommit=True) as db:
            while True:
                assert monotonic() < deadline, "no worker has written for a minute"
                if not db.execute(stuck).fetchall():
                    sleep(0.002)
                    continue
                worker = self.random.choice(self.workers)
                worker.send_signal(signal.SIGSTOP)
                try:
                    open_then = set(db.execute(stuck))
                    sleep(0.4 if open_then else 0)
                    if held := open_then & set(db.execute(stuck)):
                        sleep(TIMEOUT_S + 1)
                        wait_for(lambda held=held: not held & set(db.execute(stuck)), "its locks")
                        return
                finally:
                    worker.send_signal(signal.SIGCONT)

    def crash_the_broker(self):
        self.kafka.stop()
        self.kafka.start()

    def crash_the_database(self):
        self.postgres.stop()
        self.postgres.start()

    def strike(self, count, report):
        kinds = [
            self.kill_a_worker,
            self.freeze_a_worker,
            self.freeze_a_worker_inside_a_transaction,
            self.crash_the_broker,
            self.crash_the_database,
        ]
        series = kinds + self.random.choices(kinds, [5, 2, 2, 1, 2], k=max(0, count - len(kinds)))
        self.random.shuffle(series)
        for fault in series:
            sleep(self.random.uniform(0.5, 2.5))
            assert all(worker.poll() is None for worker in self.workers), self.messages()
            fault()
            self.faults[fault.__name__.replace("_", " ")] += 1
            report(self)

    def messages(self):
        return (self.site.folder / "stderr.log").read_text()[-5000:]

    async def subscribe(self):
        """An ordinary subscriber, which keeps each output by its id."""
        topics = [f"storm.{topic.name}" for topic in OUTPUTS] + ["storm.dead-letters"]
        options = {"bootstrap_servers": self.kafka.address, "auto_offset_reset": "earliest"}
        async with AIOKafkaConsumer(*topics, **options) as subscriber:
            async for record in subscriber:
                id_ = dict(record.headers)["ce_id"].decode()
                assert self.heard.setdefault(id_, record.value) == record.value, id_

    def quiet(self):
        assert all(worker.poll() is None for worker in self.workers), self.messages()
        with psycopg.connect(self.url) as db:
            [(unsent,)] = db.execute("SELECT count(*) FROM worker_outbox")
        return not unsent and not any(row["lag"] for row in self.site.json("status"))

    def check(self):
        # The workers catch up by themselves. Leases of 2 s may still wake them once or twice.
        wait_for(lambda: self.quiet() and (sleep(3) or self.quiet()), "the workers", 300)
        for worker in self.workers:
            stop(worker)
        assert [worker.returncode for worker in self.workers] == [0, 0, 0], self.messages()
        self.site.settle()
        assert "Traceback" not in (self.site.folder / "stderr.log").read_text(), self.messages()

        by_user, by_day = self.traffic.usage()
        rows = self.site.json("usage", "--by", "cluster,user")
        assert {(r["cluster"], r["user"]): (r["jobs"], r["core_s"]) for r in rows} == by_user
        assert (
            +Counter({r["day"]: r["jobs"] for r in self.site.json("usage", "--by", "day")})
            == by_day
        )
        assert {row["result"] for row in self.site.json("replay", "--verify")} == {"same"}

        due = {
            f"{entry['consumer']}/{entry['partition']}/{entry['batch']}/{topic}/{row}"
            for entry in self.site.events("journal")
            for topic, (count, _) in entry["outputs"].items()
            for row in range(count * (topic != "accounting.jobs"))
        }
        wait_for(lambda: due <= self.heard.keys(), "the subscriber")
        assert due == self.heard.keys()
        letters = map(DeadLetter.model_validate_json, self.heard_on("dead-letters"))
        assert self.traffic.bad <= {letter.raw() for letter in letters}
        assert {"down", "healthy"} <= {
            json.loads(x)["status"] for x in self.heard_on("host.health")
        }
        self.check_the_ledger()

    def heard_on(self, topic):
        return [value for id_, value in self.heard.items() if id_.split("/")[3] == topic]

    def check_the_ledger(self):
        """Every request was answered, and after no batch was a host overbooked."""
        batches, placed = {}, {}
        for answer in map(json.loads, self.heard_on("allocations")):
            batches.setdefault(answer["version"], []).append(answer)
        for version in sorted(batches):
            for answer in batches[version]:
                placed[answer["id"]] = answer["placements"] if answer["status"] == "placed" else []
            cores = Counter()
            for id_, placements in placed.items():
                for one in placements:
                    cores[one["host"]] += one["count"] * self.traffic.requests[id_]["cpu"]
            assert max(cores.values(), default=0) <= CORES, version
        assert placed.keys() == self.traffic.requests.keys()
        assert any(placed.values())


async def weather(folder, seed, faults, report=lambda storm: None):
    """Raise AssertionError unless nothing was lost and nothing counted twice."""
    with ExitStack() as stack:
        storm = Storm(folder, seed, stack)
        calm = asyncio.Event()
        subscribing = asyncio.create_task(storm.subscribe())
        flowing = asyncio.create_task(storm.traffic.flow(calm))
        try:
            await asyncio.to_thread(storm.strike, faults, report)
            calm.set()
            await flowing
            await asyncio.to_thread(storm.check)
        finally:
            for task in (subscribing, flowing):
                task.cancel()
            await asyncio.wait([subscribing, flowing])
            if not subscribing.cancelled():
                subscribing.result()
    return storm

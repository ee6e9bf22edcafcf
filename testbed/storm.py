"""Three workers on three real brokers and PostgreSQL, under traffic and seeded faults."""

import asyncio
import json
import random
import shutil
import signal
from collections import Counter
from contextlib import ExitStack, suppress
from copy import copy
from time import monotonic, sleep

import psycopg
from aiokafka import AIOKafkaConsumer

from pipeline.app.wiring import CONSUMERS, OUTPUTS
from streams.clock import SKEW_MS, now_ms
from streams.deadletters import DeadLetter
from streams.topic import DEFAULT_PARTITIONS
from testbed.services.faketime import Clock
from testbed.services.kafka import KafkaCluster
from testbed.services.postgres import Postgres
from testbed.services.servers import stop, wait_for
from testbed.sites import Site
from testbed.traffic import CORES, Traffic, configured

TIMEOUT_S = 3
TASKS = sum(len(spec.partitions(DEFAULT_PARTITIONS)) for spec in CONSUMERS)
RUN = ("run", "--only", "usage,health,rank,allocate")
JUMPS_S = (2 * 3600, 9 * 3600, 365 * 86_400)
RECOVERY_S = 60
"""Of which the brokers need 4 to 10 to replace a leader, and the rest allows for a busy machine."""


class Storm:
    def __init__(self, folder, seed, stack):
        self.random = random.Random(seed)
        self.faults = Counter()
        self.recoveries_s = []
        """From the freezing of a broker until every worker has published again."""
        self.clocks = [Clock(folder / f"clock{number}") for number in range(3)]
        self.kafka = KafkaCluster(folder)
        stack.callback(self.kafka.stop)
        self.postgres = Postgres()
        stack.callback(self.postgres.remove)
        self.url = self.postgres.new_database()
        log = {"bootstrap_servers": self.kafka.address, "topic_prefix": "storm."}
        self.ram_gib = 64
        """Of each host. Every change of the settings adds one."""
        self.site = Site(
            folder,
            kafka=log | {"session_timeout_s": TIMEOUT_S},
            store={"url": self.url, "transaction_timeout_s": TIMEOUT_S},
            clusters=configured(self.ram_gib),
        )
        self.stale_files = []
        self.traffic = Traffic(log, seed)
        self.workers = [self.site_by(clock).start(*RUN) for clock in self.clocks]
        stack.callback(lambda: [stop(worker) for worker in self.workers])
        wait_for(self.started, "each task's first batch", 120)
        self.heard = {}

    def started(self):
        assert all(worker.poll() is None for worker in self.workers), self.messages()
        with suppress(psycopg.errors.UndefinedTable):
            return len(self.progress()) == TASKS
        return False

    def site_by(self, clock):
        site = copy(self.site)
        site.env = site.env | clock.env
        return site

    def kill_a_worker(self, *options):
        number = self.random.randrange(3)
        self.workers[number].kill()
        self.workers[number].wait()
        self.workers[number] = self.site_by(self.clocks[number]).start(*options, *RUN)

    def change_the_settings_and_restart_a_worker_with_a_stale_file(self):
        self.change_the_settings(self.site)
        self.kill_a_worker("--config", self.random.choice(self.stale_files))

    def change_the_settings(self, site):
        """A command that exits 3 may or may not have done it, so it is given again."""
        folder = self.site.folder
        stale = shutil.copy(folder / "config.yaml", folder / f"stale{self.ram_gib}.yaml")
        self.stale_files.append(stale)
        self.ram_gib += 1
        self.site.configure(clusters=configured(self.ram_gib))
        for attempt in [site, *[self.site] * 5]:
            done = attempt.run("config", "apply", "config.yaml", status=None)
            if done.returncode != 3:
                break
        assert done.returncode == 0, done.stderr

    def change_the_settings_with_a_clock_ahead(self):
        clock = Clock(self.site.folder / "operators-clock")
        clock.set_ahead(self.random.choice(JUMPS_S))
        self.change_the_settings(self.site_by(clock))

    def set_a_workers_clock_ahead(self):
        """That of one worker, or of all, until a batch has been run by it."""
        clocks = self.random.sample(self.clocks, self.random.choice([1, 3]))
        for clock in clocks:
            clock.set_ahead(self.random.choice(JUMPS_S))
        patience = monotonic() + 10  # it may be a standby
        wait_for(lambda: self.ahead() or monotonic() > patience, "a batch in the future")
        sleep(self.random.uniform(0, 2))
        for clock in clocks:
            clock.set_ahead(0)

    def progress(self):
        with psycopg.connect(self.url) as db:
            rows = db.execute("SELECT consumer, partition, progress FROM worker_progress")
            return {(consumer, partition): json.loads(text) for consumer, partition, text in rows}

    def ahead(self):
        return [key for key, one in self.progress().items() if one["at_ms"] > now_ms() + SKEW_MS]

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

    def any_broker(self):
        """Once all are in sync, since two may not be away together."""
        wait_for(self.kafka.in_sync, "the brokers' copies", 120)
        return self.random.choice(self.kafka.brokers)

    def crash_a_broker(self):
        broker = self.any_broker()
        broker.stop()
        broker.start()

    def freeze_a_broker(self):
        """Workers and commands must carry on while it is still frozen."""
        broker = self.any_broker()
        broker.process.send_signal(signal.SIGSTOP)
        try:
            began, before = monotonic(), self.progress()

            def all_published():  # a batch begins only when the one before it is published
                now = self.progress()
                return all(now[key]["batch"] > one["batch"] + 2 for key, one in before.items())

            wait_for(all_published, "the workers to do without a frozen broker", RECOVERY_S)
            self.recoveries_s.append(monotonic() - began)
            self.site.run("usage")
        finally:
            broker.process.send_signal(signal.SIGCONT)

    def crash_the_database(self):
        self.postgres.stop()
        self.postgres.start()

    def strike(self, count, report, pause_s):
        """Each kind at least once."""
        weights = {
            self.kill_a_worker: 5,
            self.freeze_a_worker: 2,
            self.freeze_a_worker_inside_a_transaction: 2,
            self.crash_a_broker: 1,
            self.freeze_a_broker: 1,
            self.crash_the_database: 2,
            self.set_a_workers_clock_ahead: 2,
            self.change_the_settings_with_a_clock_ahead: 1,
            self.change_the_settings_and_restart_a_worker_with_a_stale_file: 2,
        }
        series = list(weights)
        series += self.random.choices(series, list(weights.values()), k=max(0, count - len(series)))
        self.random.shuffle(series)
        for fault in series:
            sleep(self.random.uniform(pause_s / 5, pause_s))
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
        options |= {"request_timeout_ms": 2000, "fetch_max_wait_ms": 500}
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
        assert not self.ahead(), "the site's time did not come back with the clocks"
        assert {row["ram_bytes"] for row in self.site.json("host-loads")} == {self.ram_gib * 2**30}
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
        batches, placed, last = {}, {}, {}
        for answer in map(json.loads, self.heard_on("allocations")):
            batches.setdefault(answer["version"], []).append(answer)
        for version in sorted(batches):
            for answer in batches[version]:
                last[answer["id"]] = answer
                placed[answer["id"]] = answer["placements"] if answer["status"] == "placed" else []
            cores = Counter()
            for id_, placements in placed.items():
                for one in placements:
                    cores[one["host"]] += one["count"] * self.traffic.requests[id_]["cpu"]
            assert max(cores.values(), default=0) <= CORES, version
        assert placed.keys() == self.traffic.requests.keys()
        assert any(placed.values())
        leases = (answer["expires_ms"] or 0 for id_, answer in last.items() if placed[id_])
        assert max(leases) < now_ms() + SKEW_MS, "a lease outlasts the clock's jump"


async def weather(folder, seed, faults, report=lambda storm: None, pause_s=2.5, every_s=0.1):
    """Raise AssertionError unless nothing was lost and nothing counted twice.

    Faults come up to `pause_s` apart, and a burst of events `every_s`.
    """
    with ExitStack() as stack:
        storm = Storm(folder, seed, stack)
        calm = asyncio.Event()
        subscribing = asyncio.create_task(storm.subscribe())
        flowing = asyncio.create_task(storm.traffic.flow(calm, every_s))
        try:
            await asyncio.to_thread(storm.strike, faults, report, pause_s)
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

"""Real Apache Kafka brokers, from Apache's jars."""

import asyncio
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import KafkaError

from testbed.services.servers import free_port, listening, require, wait_for

VERSION = "4.4.0"
CLUSTER_ID = "Z3JpZHRpZGUtdGVzdGJlZA"
QUICK_START = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC")
"""Java then spends far less on compiling, and runs slower: not for benchmarks."""


def kafka_jars():
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = cache / "gridtide" / f"kafka-{VERSION}"
    if not folder.exists():
        partial = folder.with_name(f"partial-{os.getpid()}")
        pom = Path(__file__).with_name("pom.xml")
        fetch = ["-q", "-f", pom, "dependency:copy-dependencies", f"-DoutputDirectory={partial}"]
        subprocess.run([require("mvn", "maven"), *fetch], check=True)
        if not folder.exists():
            partial.rename(folder)
    return folder


class Kafka:
    def __init__(self, folder, listeners="", settings=None, formatting=(), port=None, java=()):
        """`listeners` are added to the plain one, `settings` and `formatting` to the usual."""
        self.java = [require("java", "default-jre-headless"), *java, "-Xmx1g"]
        self.java += ["-Dlog4j2.level=WARN", "-cp", f"{kafka_jars()}/*"]
        self.folder = folder
        self.port, controller = port or free_port(), free_port()
        self.address = f"127.0.0.1:{self.port}"
        properties = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@127.0.0.1:{controller}",
            "listeners": f"PLAINTEXT://{self.address},CONTROLLER://127.0.0.1:{controller}{listeners}",
            "controller.listener.names": "CONTROLLER",
            "log.dirs": folder / "data",
            "log.index.size.max.bytes": 2**20,
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 1000,
            "broker.session.timeout.ms": 4000,
            "broker.heartbeat.interval.ms": 500,
            "auto.create.topics.enable": "false",
        } | (settings or {})
        self.properties = folder / "server.properties"
        self.properties.write_text("".join(f"{key}={value}\n" for key, value in properties.items()))
        prepare = ["kafka.tools.StorageTool", "format", "-t", CLUSTER_ID, "-c", self.properties]
        subprocess.run([*self.java, *prepare, *formatting], check=True, capture_output=True)
        self.start()

    def start(self):
        with (self.folder / "broker.log").open("a") as log:
            command = [*self.java, "kafka.Kafka", self.properties]
            self.process = subprocess.Popen(command, stdout=log, stderr=log)
        wait_for(lambda: self.process.poll() is not None or listening(self.port), "Kafka", 180)
        assert self.process.poll() is None, (self.folder / "broker.log").read_text()[-3000:]

    def stop(self):
        self.process.kill()
        self.process.wait()


class KafkaCluster:
    """Three brokers, each a controller too, that keep three copies and need two of them."""

    def __init__(self, folder):
        ports = set()
        while len(ports) < 6:
            ports.add(free_port())
        nodes = {node: (ports.pop(), ports.pop()) for node in (1, 2, 3)}
        voters = ",".join(f"{node}@127.0.0.1:{ports[1]}" for node, ports in nodes.items())

        def start(node):
            port, controller = nodes[node]
            (folder / f"broker{node}").mkdir()
            own = {
                "node.id": node,
                "controller.quorum.voters": voters,
                "listeners": f"PLAINTEXT://127.0.0.1:{port},CONTROLLER://127.0.0.1:{controller}",
                "default.replication.factor": 3,
                "offsets.topic.replication.factor": 3,
                "min.insync.replicas": 2,
            }
            return Kafka(folder / f"broker{node}", settings=own, port=port, java=QUICK_START)

        require("java", "default-jre-headless")
        kafka_jars()  # fetched once, not by each thread
        with ThreadPoolExecutor() as threads:  # none comes up without a second
            starts = [threads.submit(start, node) for node in nodes]
        self.brokers = [one.result() for one in starts if not one.exception()]
        if failure := next(filter(None, (one.exception() for one in starts)), None):
            self.stop()
            raise failure
        self.address = ",".join(broker.address for broker in self.brokers)

    def in_sync(self):
        """Whether every partition has all three of its copies."""

        async def ask():
            admin = AIOKafkaAdminClient(bootstrap_servers=self.address, request_timeout_ms=2000)
            try:
                await admin.start()
                return await admin.describe_topics()
            finally:
                await admin.close()

        with suppress(KafkaError):
            topics = asyncio.run(ask())
            return topics and all(len(p["isr"]) == 3 for t in topics for p in t["partitions"])
        return False

    def stop(self):
        for broker in self.brokers:
            broker.stop()

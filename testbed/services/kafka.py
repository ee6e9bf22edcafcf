"""A real Apache Kafka broker, from Apache's jars."""

import base64
import os
import subprocess
import uuid
from pathlib import Path

from testbed.services.servers import free_port, listening, require, wait_for

VERSION = "4.4.0"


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
    def __init__(self, folder, listeners="", settings=None, formatting=(), port=None):
        """`listeners` are added to the plain one, `settings` and `formatting` to the usual."""
        java = require("java", "default-jre-headless")
        self.java = [java, "-Xmx1g", "-Dlog4j2.level=WARN", "-cp", f"{kafka_jars()}/*"]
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
        cluster = base64.urlsafe_b64encode(b"\0" + uuid.uuid4().bytes[1:]).decode().rstrip("=")
        prepare = ["kafka.tools.StorageTool", "format", "-t", cluster, "-c", self.properties]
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

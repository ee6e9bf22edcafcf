"""The Compose file, as far as it can be checked without a container engine."""

import asyncio
import json
import os
import re
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path

import httpx
import psycopg
import pytest
from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError

from testbed.services.kafka import Kafka
from testbed.services.servers import free_port, listening, missing, require, stop, wait_for
from testbed.sites import GRIDTIDE, ROOT

COMPOSE = ROOT / "compose"


@pytest.fixture(scope="module")
def project():
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    path = f"{cache}/gridtide/tools/bin:{os.environ['PATH']}"
    if not (program := shutil.which("docker-compose", path=path)):
        missing("docker-compose", "micromamba install -c conda-forge docker-compose")
    command = [program, "--profile", "*", "config", "--format", "json"]
    return json.loads(subprocess.check_output(command, cwd=COMPOSE))


def test_services_are_pinned_checked_and_published_on_loopback_only(project):
    for name, service in project["services"].items():
        assert "build" in service or service["image"].partition(":")[2].count(".") >= 1, name
        assert service["healthcheck"]["test"], name
        assert service["restart"] == ("no" if name == "demo" else "unless-stopped")
        assert {port["host_ip"] for port in service.get("ports", [])} <= {"127.0.0.1"}, name
        for key in service.get("environment", {}):
            assert key.endswith("FILE") or not {"PASSWORD", "TOKEN"} & set(key.split("_")), key
        for volume in service.get("volumes", []):
            assert volume["type"] == "volume" or Path(volume["source"]).exists(), volume


def test_the_image_copies_only_what_exists_and_is_let_in():
    allowed = (ROOT / ".dockerignore").read_text().split()
    lines = (COMPOSE / "Dockerfile").read_text().splitlines()
    copied = [
        x
        for line in lines
        if line.startswith("COPY") and "--from" not in line
        for x in line.split()[1:-1]
    ]
    assert copied
    assert [
        name for name in copied if not (ROOT / name).exists() or f"!{name}" not in allowed
    ] == []


class Containers:
    """Runs a service's own command and environment, with its addresses and paths made local."""

    def __init__(self, project, folder, stack):
        self.services = project["services"]
        self.folder = folder
        self.stack = stack
        self.ports = {}
        shutil.copy(COMPOSE / "make-secrets", folder)
        subprocess.run([folder / "make-secrets"], check=True)
        made = dict(line.split("=") for line in (folder / ".env").read_text().split())
        self.secrets = {name: made[one["environment"]] for name, one in project["secrets"].items()}
        self.local = {"0.0.0.0": "127.0.0.1", "/etc/gridtide": str(COMPOSE / "site"), "$$": "$"}

    def localise(self, text, name):
        places = self.local | {"/run/secrets": str(self.folder / name)}
        for inside, here in places.items():
            text = text.replace(inside, here)
        return text

    def mount_secrets(self, name):
        (self.folder / name).mkdir(exist_ok=True)
        for secret in self.services[name]["secrets"]:
            (self.folder / name / secret["source"]).write_text(self.secrets[secret["source"]])

    def spawn(self, name, command, **environment):
        self.mount_secrets(name)
        given = self.services[name].get("environment", {})
        env = {key: self.localise(value, name) for key, value in given.items()} | environment
        env["PATH"] = f"{GRIDTIDE.parent}:{os.environ['PATH']}:/usr/sbin"
        command = [self.localise(str(word), name) for word in command]
        process = subprocess.Popen(command, cwd=self.folder / name, env=env)
        self.stack.callback(stop, process)
        return process

    def healthy(self, name, inside, here):
        kind, *check = self.services[name]["healthcheck"]["test"]
        check = [self.localise(word, name).replace(inside, here) for word in check]
        command = ["sh", "-c", *check] if kind == "CMD-SHELL" else check
        return subprocess.run(command, capture_output=True).returncode == 0

    def start_kafka(self):
        inside, host, controller = (f"127.0.0.1:{free_port()}" for _ in range(3))
        addresses = {"kafka:19092": inside, "//:19092": f"//{inside}", "127.0.0.1:9092": host}
        addresses |= {"//:9092": f"//{host}", "localhost:9093": controller}
        self.local |= addresses | {"/var/lib/kafka/data": str(self.folder / "kafka-data")}
        self.mount_secrets("kafka")
        settings = {
            key.removeprefix("KAFKA_").lower().replace("_", "."): self.localise(value, "kafka")
            for key, value in self.services["kafka"]["environment"].items()
        }
        broker = Kafka(self.folder, settings=settings, port=int(inside.partition(":")[2]))
        self.stack.callback(broker.stop)
        return inside, host

    def start_mosquitto(self):
        require("mosquitto_sub", "mosquitto-clients")
        port = self.ports["mosquitto"] = free_port()
        folder = self.folder / "mosquitto"
        self.mount_secrets("mosquitto")
        self.local |= {"/tmp/passwords": f"{folder}/passwords", "/mosquitto/config": str(folder)}
        conf = (COMPOSE / "mosquitto.conf").read_text().replace("/mosquitto/data", str(folder))
        conf = self.localise(conf, "mosquitto").replace(
            "listener 1883", f"listener {port} 127.0.0.1"
        )
        (folder / "mosquitto.conf").write_text(f"{conf}user root\n")
        self.local["mosquitto:mosquitto"] = str(os.getuid())
        self.spawn("mosquitto", self.services["mosquitto"]["command"])
        wait_for(
            lambda: listening(port) and self.healthy("mosquitto", "-E", f"-p {port} -E"), "MQTT"
        )

    def start_gridtide(self, name):
        port = self.ports[name] = free_port()
        local = {"GRIDTIDE_WEB__PORT": str(port)}
        if "GRIDTIDE_MQTT__HOST" in self.services[name]["environment"]:
            local |= {
                "GRIDTIDE_MQTT__HOST": "127.0.0.1",
                "GRIDTIDE_MQTT__PORT": str(self.ports["mosquitto"]),
            }
        process = self.spawn(name, [GRIDTIDE, *self.services[name]["command"]], **local)
        wait_for(lambda: process.poll() is not None or self.healthy(name, "8080", str(port)), name)
        assert process.poll() is None, name

    def api(self, name):
        headers = {"Authorization": f"Bearer {self.secrets['web_token']}"}
        client = httpx.Client(base_url=f"http://127.0.0.1:{self.ports[name]}", headers=headers)
        return self.stack.enter_context(client)


async def lets_in(address, password):
    login = {"sasl_plain_username": "gridtide", "sasl_plain_password": password}
    options = login | {"security_protocol": "SASL_PLAINTEXT"} if password else {}
    client = AIOKafkaProducer(bootstrap_servers=address, **options)
    try:
        await client.start()
    except KafkaError:
        return False
    finally:
        await client.stop()
    return True


def test_make_secrets_adds_what_is_missing_and_keeps_the_rest(tmp_path):
    old = "POSTGRES_PASSWORD=one\nexport MQTT_PASSWORD=two\nWEB_TOKEN=three"
    (env := tmp_path / ".env").write_text(old)
    script = shutil.copy(COMPOSE / "make-secrets", tmp_path)
    for _ in range(2):
        subprocess.run([script], check=True)
        assert re.fullmatch(f"{old}\nKAFKA_PASSWORD=[0-9a-f]{{48}}\n", env.read_text())
    assert env.stat().st_mode & 0o077 == 0


def test_each_service_runs_with_its_own_command_and_environment(project, postgres, tmp_path):
    with ExitStack() as stack:
        containers = Containers(project, tmp_path, stack)
        containers.local["postgresql://gridtide@postgres:5432/gridtide"] = url = (
            postgres.new_database()
        )
        for address in containers.start_kafka():
            assert asyncio.run(lets_in(address, containers.secrets["kafka_password"]))
            assert not asyncio.run(lets_in(address, "guess"))
            assert not asyncio.run(lets_in(address, None))
        containers.start_mosquitto()
        ours = [name for name, service in project["services"].items() if "build" in service]
        for name in ours:
            containers.start_gridtide(name)

        job = {"cluster": "alpha", "job_id": "1", "ended_ms": 1_700_000_000_000}
        login = [
            "-p",
            str(containers.ports["mosquitto"]),
            "-u",
            "gridtide",
            "-P",
            containers.secrets["mqtt_password"],
        ]
        publish = [
            "mosquitto_pub",
            *login,
            "-q",
            "1",
            "-t",
            "gridtide/accounting.jobs",
            "-m",
            json.dumps(job),
        ]
        web = containers.api("web")

        def counted():
            subprocess.run(publish, check=True)  # again, in case the bridge was not yet subscribed
            return web.get("/api/usage").json()[0]["jobs"] == 1

        wait_for(counted, "the job to pass through MQTT, Kafka, the store and the API")
        with psycopg.connect(url) as db:
            assert db.execute("SELECT job_id FROM jobs").fetchall() == [("1",)]
        assert web.post("/api/allocations", json={"id": "a"}).json()["status"] == "refused"
        assert httpx.get(f"{web.base_url}/api/usage").status_code == 401
        assert containers.api("demo").get("/api/usage").json()[0]["jobs"] > 1000

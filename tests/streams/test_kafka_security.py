"""TLS, SASL, and the ACLs that docs/kafka.md lists, on a real broker with an authorizer."""

import asyncio
import json
import re
import shutil
import subprocess
from time import monotonic

import pytest
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.protocol.admin import CreateAclsRequest

from pipeline.app.wiring import INPUTS, SPECS
from streams.errors import Unreachable
from testbed.services.kafka import QUICK_START, Kafka
from testbed.services.servers import free_port, require, wait_for
from testbed.sites import ROOT, Site
from tests.streams.toy import TOTALS, toy_on

ROLES = [*SPECS, "sources", "ingest", "submit", "query", "web"]
# As Kafka's protocol numbers them
KINDS = {"topic": 2, "group": 3}
RIGHTS = {"Read": 3, "Write": 4, "Describe": 8, "DescribeConfigs": 10}
LITERAL, PREFIXED, ALLOW = 3, 4, 3
JOB = {"cluster": "alpha", "job_id": "1", "ended_ms": 1_700_000_000_000}


@pytest.fixture(scope="module")
def secured_broker(tmp_path_factory):
    """Its `client` has the settings of the listener that demands TLS and SASL."""
    folder = tmp_path_factory.mktemp("secured")
    key, certificate, port = folder / "key.pem", folder / "certificate.pem", free_port()
    request = (
        "req -x509 -newkey rsa:2048 -nodes -subj /CN=broker -addext subjectAltName=IP:127.0.0.1"
    )
    openssl = [require("openssl", "openssl"), *request.split(), "-keyout", key, "-out", certificate]
    subprocess.run(openssl, check=True, capture_output=True)
    (folder / "both.pem").write_text(key.read_text() + certificate.read_text())
    users = " ".join(f'user_{name}="sesame"' for name in ["site", "narrow", *ROLES])
    login = "org.apache.kafka.common.security"
    broker = Kafka(
        folder,
        f",SASL_SSL://127.0.0.1:{port}",
        {
            "listener.security.protocol.map": (
                "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL"
            ),
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS;User:site",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": folder / "both.pem",
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
            "listener.name.sasl_ssl.plain.sasl.jaas.config": (
                f"{login}.plain.PlainLoginModule required {users};"
            ),
            "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": (
                f"{login}.scram.ScramLoginModule required;"
            ),
        },
        ["--add-scram", "SCRAM-SHA-512=[name=site,password=sesame]"],
        java=QUICK_START,
    )
    broker.client = {
        "bootstrap_servers": f"127.0.0.1:{port}",
        "tls": {"ca_file": certificate},
        "sasl": {"username": "site", "password": "sesame"},
    }
    yield broker
    broker.stop()


@pytest.fixture
def secured(secured_broker):
    return secured_broker.client


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-512"])
async def test_the_pipeline_runs_over_tls_and_sasl(secured, store, mechanism):
    changes = {"sasl": secured["sasl"] | {"mechanism": mechanism}, "topic_prefix": mechanism}
    async with toy_on(secured | changes, store) as toy:
        await toy.add(2, 3)
        await toy.settle()
        assert [total.total for total in await toy.read(TOTALS)] == [5]
        async with toy.log.reader({(TOTALS, 0): 1}) as reader:
            await reader.read(1, 0.2)
            leaving = monotonic()
        assert monotonic() - leaving < 1, "it waited for the end of a long poll"


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"sasl": {"username": "site", "password": "hunter2"}}, "Authentication failed"),
        ({"tls": {}}, "certificate verify failed"),
    ],
)
async def test_a_refused_connection_says_why_and_keeps_the_secret(secured, store, changes, reason):
    with pytest.raises(Unreachable, match=reason) as refusal:
        async with toy_on(secured | changes, store):
            pass
    assert "hunter2" not in str(refusal.value)


def as_admin(broker, act):
    async def run():
        admin = AIOKafkaAdminClient(bootstrap_servers=broker.address)
        await admin.start()
        try:
            await act(admin)
        finally:
            await admin.close()

    asyncio.run(run())


class Guarded:
    """A site whose commands are each given by a user of the test's choice."""

    def __init__(self, folder, broker, prefix):
        self.broker, self.prefix = broker, prefix
        hosts = [{"names": "n1", "cpu": 4, "ram": "8GiB"}]
        self.site = Site(folder, in_process=True, clusters={"alpha": {"hosts": hosts}})

    def by(self, user):
        client = json.loads(json.dumps(self.broker.client, default=str))
        client["sasl"] |= {"username": user, "mechanism": "PLAIN"}
        self.site.configure(kafka=client | {"topic_prefix": self.prefix})
        return self.site

    def grant(self, user, right, names, kind="topic"):
        async def create(admin):
            for name in names:
                resource = self.prefix + name.strip("*"), PREFIXED if name == "*" else LITERAL
                rule = f"User:{user}", "*", RIGHTS[right], ALLOW
                reply = await admin._send_request(CreateAclsRequest(KINDS[kind], *resource, *rule))
                assert reply.creation_responses[0][0] == 0

        as_admin(self.broker, create)

    def grant_as_documented(self, role):
        page = (ROOT / "docs" / "kafka.md").read_text().partition("## ACLs")[2]
        [row] = re.findall(rf"^\| `{role}`[^|]*\|(.*)\|$", page, re.MULTILINE)
        read, write, group = (re.findall("`(.+?)`", cell) for cell in row.split("|"))
        write += [topic.name for topic in INPUTS] if "all inputs" in row else []
        self.grant(role, "Read", read)
        self.grant(role, "Write", write + ["accounting.jobs"] * ("inputs that" in row))
        self.grant(role, "Read", group, "group")


def test_each_role_works_with_the_documented_rights_alone(tmp_path, secured_broker):
    guarded = Guarded(tmp_path, secured_broker, "roles.")
    by = guarded.by
    for role in ROLES:
        guarded.grant_as_documented(role)
    by("site").run("status")

    followed = tmp_path / "jobs.jsonl"
    followed.write_text(json.dumps(JOB | {"job_id": "2"}) + "\n")
    guarded.site.configure(accounting={"follow": [{"path": str(followed), "format": "jsonl"}]})
    by("sources").run("run", "--once", "--only", "sources")
    by("ingest").run("ingest", "-", stdin=f"{json.dumps(JOB)}\nbroken\n", status=None)
    guarded.site.configure(accounting={})
    for role in SPECS:
        by(role).run("run", "--once", "--only", role)
    with by("allocate").running("--only", "allocate"):
        wait_for(lambda: "running" in (tmp_path / "stderr.log").read_text(), "its start")
        by("submit").run("allocate", "a", "--cpu", 1, "--ram", "1GiB")
    shutil.rmtree(tmp_path / "data")
    for role in SPECS:  # now each restores its store
        by(role).run("run", "--once", "--only", role)
    assert by("query").json("usage")[0]["jobs"] == 2
    assert [row["status"] for row in by("query").json("allocations")] == ["placed"]
    assert len(by("query").json("dead-letters")) == 1
    by("web").run("dead-letters", "dismiss", "--all")
    by("web").run("forget", "--cluster", "alpha", "--yes")


def test_a_missing_right_is_named_and_not_retried(tmp_path, secured_broker):
    guarded = Guarded(tmp_path, secured_broker, "missing.")

    def refusal(*command):
        return guarded.by("narrow").run(*command, stdin=json.dumps(JOB), status=2).stderr

    assert "on topic missing.settings" in refusal("ingest", "-")
    guarded.grant("narrow", "Read", ["settings", "accounting.jobs"])
    assert "missing.settings does not exist, and user narrow lacks the right Create" in refusal(
        "ingest", "-"
    )
    guarded.by("site").run("run", "--once", "--only", "rank")
    for right in ("Read", "Write"):
        guarded.grant("narrow", right, ["accounting.loads"])
    assert "user narrow lacks the right Write on topic missing.accounting.jobs" in refusal(
        "ingest", "-"
    )
    guarded.grant("narrow", "Write", ["journal"])
    assert "Write on topic missing.accounting.jobs" in refusal("ingest", "-")
    guarded.grant("narrow", "Describe", ["*"])
    guarded.by("narrow").run("usage")
    assert "Read on topic missing.journal" in refusal(
        "tail", "journal", "--from-start", "--no-follow"
    )
    guarded.grant("narrow", "Read", ["journal"])
    worker = guarded.by("narrow").start("run", "--only", "usage")
    try:
        assert worker.wait(20) == 2
    finally:
        worker.kill()
    assert "Read on group missing.usage" in (tmp_path / "stderr.log").read_text()


def test_what_we_may_not_mend_is_refused_with_the_command(tmp_path, secured_broker):
    guarded = Guarded(tmp_path, secured_broker, "unmended.")
    new = NewTopic("unmended.accounting.jobs", 1, 1)
    as_admin(secured_broker, lambda admin: admin.create_topics([new]))
    for right in ("Read", "DescribeConfigs"):
        guarded.grant("narrow", right, ["*"])
    changes = "retention.ms=-1,max.message.bytes=8388608"
    wanted = f"--alter --entity-type topics --entity-name {new.name} --add-config {changes}"
    assert wanted in guarded.by("narrow").run("status", status=2).stderr
    configs = dict(change.split("=") for change in changes.split(","))
    mended = ConfigResource(ConfigResourceType.TOPIC, new.name, configs)
    as_admin(secured_broker, lambda admin: admin.alter_configs([mended]))
    wanted = f"--alter --topic {new.name} --partitions 4"
    assert wanted in guarded.by("narrow").run("status", status=2).stderr

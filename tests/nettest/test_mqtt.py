import asyncio
import json
import signal
import socket
import subprocess
from types import SimpleNamespace

import paho.mqtt.client as paho
import pytest

from pipeline.nettest.events import SAMPLES, Sample
from streams.errors import Unreachable
from streams.log.embedded import EmbeddedLog
from streams.settings import MqttSettings
from streams.sources.mqtt import bridge, publish
from testbed.services.mosquitto import Mosquitto
from testbed.services.servers import require, stop, wait_for

TOPIC = "gridtide/nettest.samples"
ONCE = ("run", "--once", "--only", "sources,usage,health")


def sample(number):
    return json.dumps({"source": f"n{number % 50}", "at_ms": 10**12 + number, "rtt_us": 2})


def subscribe(site, broker):
    """The broker keeps messages only for a bridge that it has seen."""
    site.configure(mqtt=broker.settings)
    site.run("run", "--once", "--only", "sources")


def test_any_input_event_arrives_and_a_bad_one_becomes_a_dead_letter(each_site, mosquitto):
    site = each_site
    subscribe(site, mosquitto)
    job = {"cluster": "a", "job_id": "7", "ended_ms": 1_700_000_000_000}
    mosquitto.send("gridtide/accounting.jobs/login1", [json.dumps(job, indent=2)])
    mosquitto.send(TOPIC, [sample(1), b"\xff", '{"source": "n1"}', sample(1)])
    mosquitto.send("gridtide/host.health", ["{}"])
    site.run(*ONCE)
    assert [row["job_id"] for row in site.json("jobs")] == ["7"]
    assert [row["samples"] for row in site.json("nettest", "report")] == [1]
    garbled, empty, output = site.events("dead-letters")
    assert (garbled["origin"], garbled["topic"]) == (f"mqtt:{TOPIC}", "nettest.samples")
    assert "needs rtt_us" in empty["reason"]
    assert "names no input topic" in output["reason"]


def test_a_retained_message_arrives_once_and_not_at_each_connection(site, mosquitto):
    subscribe(site, mosquitto)
    mosquitto.send(TOPIC, [sample(1)], retain=True)
    site.run(*ONCE)
    site.run(*ONCE)
    assert len(site.events("nettest.samples")) == 1


async def test_what_the_log_did_not_take_is_not_acknowledged(mosquitto):
    taken = []

    async def refuse(*batches):
        if any(batches):
            raise Unreachable("the log is away")

    async def take(*batches):
        taken.extend(value.decode() for batch in batches for value in batch.values)

    def run(deliver):
        context = SimpleNamespace(deliver=deliver, once=True)
        return bridge(MqttSettings(**mosquitto.settings), [SAMPLES], context)

    await run(take)
    mosquitto.send(TOPIC, sent := [sample(number) for number in range(50)])
    with pytest.raises(Unreachable, match="the log is away"):
        await run(refuse)
    await run(take)
    await run(take)
    assert taken == sent


def test_killing_the_bridge_and_the_broker_loses_none_of_20000_messages(site, mosquitto):
    """Mosquitto itself loses what it has not saved, so it is killed only after a save."""
    subscribe(site, mosquitto)
    publisher = paho.Client(paho.CallbackAPIVersion.VERSION2)
    publisher.reconnect_delay_set(0.1, 0.5)
    publisher.connect("127.0.0.1", mosquitto.port)
    publisher.loop_start()

    def send(numbers):
        return [publisher.publish(TOPIC, sample(number), qos=1) for number in numbers]

    def acknowledged(receipts):
        wait_for(lambda: all(receipt._published for receipt in receipts), "the broker", 200)

    def in_log():
        async def count():
            log = EmbeddedLog(site.folder / "data")
            (span,) = await log.bounds(SAMPLES)
            await log.aclose()
            return len(span)

        return asyncio.run(count())

    def start_and_await_more():
        before, process = in_log(), site.start("run", "--only", "sources")
        wait_for(lambda: in_log() > before, "the bridge")
        return process

    first = send(range(10_000))
    running = start_and_await_more()
    try:
        running.kill()
        assert in_log() < 20_000
        acknowledged(first)
        second = send(range(10_000, 15_000))
        running.wait()
        running = start_and_await_more()
        mosquitto.stop()
        mosquitto.start()
        acknowledged(second)

        running.send_signal(signal.SIGSTOP)
        acknowledged(send(range(15_000, 20_000)))
        mosquitto.saved.unlink()
        mosquitto.process.send_signal(signal.SIGUSR1)
        wait_for(mosquitto.saved.exists, "the broker to save")
        running.send_signal(signal.SIGCONT)
        mosquitto.process.kill()
        mosquitto.process.wait()
        mosquitto.start()

        def times():
            return {event["at_ms"] for event in site.events("nettest.samples")}

        wait_for(lambda: len(times()) == 20_000, "the bridge to reconnect by itself", 120)
    finally:
        running.send_signal(signal.SIGCONT)
        stop(running)
        publisher.disconnect()
        publisher.loop_stop()
    assert sum(row["samples"] for row in site.json("nettest", "report")) == 20_000
    assert "Traceback" not in (site.folder / "stderr.log").read_text()


@pytest.fixture
def guarded(tmp_path):
    """A broker with TLS and passwords, on which `reader` may not publish."""
    certificate, key, passwords, rights = (tmp_path / n for n in ("crt", "key", "users", "acl"))
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    openssl = [require("openssl", "openssl"), *request.split(), "-keyout", key, "-out", certificate]
    subprocess.run(openssl, check=True, capture_output=True)
    passwords.write_text("writer:secret\nreader:secret\n")
    subprocess.run([require("mosquitto_passwd", "mosquitto"), "-U", passwords], check=True)
    rights.write_text(
        "user writer\ntopic readwrite gridtide/#\nuser reader\ntopic read gridtide/#\n"
    )
    files = {
        "certfile": certificate,
        "keyfile": key,
        "password_file": passwords,
        "acl_file": rights,
    }
    broker = Mosquitto(tmp_path, *(f"{name} {path}" for name, path in files.items()))
    tls = {"ca_file": str(certificate)}
    broker.settings |= {"username": "writer", "password": "secret", "tls": tls}
    yield broker
    broker.stop()


def test_samples_travel_over_tls_with_a_password(site, guarded, agents):
    subscribe(site, guarded)
    ran = site.json("nettest", "run", *agents.start(2), "--mqtt")
    assert site.json("nettest", "report") == []
    site.run(*ONCE)
    assert len(site.json("nettest", "report")) == len(ran)


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ({"password": "wrong"}, "Not authorized"),
        ({"tls": {}}, "certificate verify failed"),
        ({"username": "reader"}, "refuses messages"),
    ],
)
async def test_a_broker_that_will_not_take_events_is_an_error(guarded, fault, reason):
    with pytest.raises(Unreachable, match=reason):
        await publish(MqttSettings(**guarded.settings | fault), SAMPLES.encode([Sample(rtt_us=1)]))


def test_an_absent_broker_is_one_clear_line(site, mosquitto):
    site.configure(mqtt=mosquitto.settings)
    mosquitto.stop()
    site.run("usage")
    (line,) = site.run(*ONCE, status=3).stderr.splitlines()
    assert f"cannot use the MQTT broker at 127.0.0.1:{mosquitto.port}" in line


def test_an_agent_sends_its_own_samples(site, mosquitto, agents):
    subscribe(site, mosquitto)
    (peer,) = agents.start()
    site.configure(nettest={"peers": peer, "every": "2s", "sizes": 1})
    agents.start(1, "--port", "0", "--mqtt")
    site.configure(nettest={})
    with site.running("--only", "sources"):
        (row,) = wait_for(lambda: site.json("nettest", "report"), "a sample")
    assert (row["source"], row["target"], row["error"]) == (socket.gethostname(), peer, None)

import json
import signal
import socket
import subprocess
from contextlib import ExitStack, closing
from itertools import permutations
from pathlib import Path

import pytest
from pytest import approx

from pipeline.nettest.probes.agent import peer_guard
from pipeline.nettest.probes.sweep import Sweep
from pipeline.nettest.probes.wire import HEADER, FrameSigner, ProbeRequest, Refused, address_of, ask
from pipeline.nettest.settings import NettestSettings
from testbed.services.namespaces import Network
from testbed.services.rdma_guest import run_in_guest
from testbed.services.servers import free_port, wait_for
from testbed.sites import GRIDTIDE

KEY = "a key for these tests only"
GREET = ProbeRequest(part="greet")


def pairs_of(rows):
    return {
        (row["source"], row["target"])
        for row in rows
        if row["test"] == "pingpong" and not row["error"] and row["source"] != row["target"]
    }


def test_a_run_measures_all_pairs_and_the_tree_and_the_report_shows_them(site, agents):
    ends = agents.start(5)
    ran = site.json("nettest", "run", *ends, "--duration", "0.02", "--stream")
    rows = site.json("nettest", "report")
    assert len(rows) == len(ran) == 20 * 4 + 3 + 3
    assert pairs_of(rows) == set(permutations(ends, 2))
    for row in rows:
        if row["test"] == "stream":
            assert row["bandwidth_bytes_per_s"] > 1e6
            continue
        assert 0 < row["rtt_min_us"] <= row["rtt_us"] <= row["rtt_p99_us"]
        payload = 2 * row["size_bytes"] * (5 if row["test"] == "bcast_reduce" else 1)
        assert row["bandwidth_bytes_per_s"] == approx(payload / row["rtt_us"] * 1e6)
    assert "TO 5" in site.run("nettest", "report", "--size", "1KiB").stdout

    document = json.loads(site.run("nettest", "report", "--as", "h2o").stdout)
    assert sorted(document["nodes"]) == sorted(ends)
    assert document["table"]["description"] == f"Launched from {ends[0]}"
    assert all(map(all, [*document["microseconds"], document["microseconds_collective"]]))


def test_one_origin_tests_each_of_the_others(site, agents):
    origin, *others = agents.start(3)
    rows = site.json("nettest", "run", *others, "--from", origin, "--sizes", "1")
    assert pairs_of(rows) == {(origin, other) for other in others}
    rows = site.json("nettest", "run", others[0], "--sizes", "1")
    assert pairs_of(rows) == {(socket.gethostname(), others[0])}


def test_dead_and_hung_agents_are_failed_samples_and_the_rest_finish(site, agents):
    hung, *alive = agents.start(3)
    agents.processes[hung].send_signal(signal.SIGSTOP)
    dead = f"127.0.0.1:{free_port()}"
    rows = site.json("nettest", "run", hung, dead, *alive, "--timeout", "2s", status=1)
    assert pairs_of(rows) == set(permutations(alive))
    assert {
        row["target"]: row["error"] for row in site.json("nettest", "report") if row["error"]
    } == {
        hung: f"{hung}: no answer within 2 s",
        dead: f"{dead}: Connection refused",
    }
    assert "Connection refused" in site.run("nettest", "run", dead, status=3).stderr

    agents.processes[hung].send_signal(signal.SIGCONT)
    site.run("nettest", "run", hung)
    assert [row["target"] for row in site.json("nettest", "report") if row["error"]] == [dead]


async def test_an_agent_that_hangs_in_a_sweep_is_dropped_and_its_paths_are_not_blamed(agents):
    hung, *alive = agents.start(4)

    def hang(done, total):
        if done == 1:
            agents.processes[hung].send_signal(signal.SIGSTOP)

    settings = NettestSettings(sizes=[1], duration=0.01, timeout=2)
    samples = await Sweep(settings, "a", hang).run([hung, *alive])
    assert pairs_of(sample.model_dump() for sample in samples) >= set(permutations(alive, 2))
    assert len([sample for sample in samples if sample.error]) == 2  # one test, and its greeting
    assert not any(sample.timed_out for sample in samples)
    assert samples[-2].participants == 3


def test_the_scheduled_source_sweeps_the_peers(site, agents):
    ends = agents.start(2)
    site.configure(nettest={"peers": ends, "every": "1h", "sizes": 64})
    site.run("run", "--once", "--only", "sources,health")
    assert pairs_of(site.json("nettest", "report")) == set(permutations(ends))


def test_an_agent_does_not_leave_loopback_without_a_key(site):
    done = site.run("nettest", "agent", "--listen", "192.0.2.1", status=2)
    assert "needs a shared key" in done.stderr


@pytest.mark.parametrize(
    ("listen", "endpoint", "allowed"),
    [
        ("127.0.0.1", "127.0.0.2:9", True),
        ("127.0.0.1", "[::1]:9", True),
        ("127.0.0.1", "N2:7471", True),
        ("127.0.0.1", "192.0.2.7:7471", False),
        ("127.0.0.1", "127.0.0.1.example:7471", False),
        ("192.0.2.1", "n2:7471", True),
        ("192.0.2.1", "n2:22", False),
        ("192.0.2.1", "n3:7471", False),
        ("192.0.2.1", "127.0.0.1:7471", False),
        ("0.0.0.0", "localhost:7471", False),
    ],
)
def test_an_agent_may_probe_only_its_peers_or_loopback_from_loopback(listen, endpoint, allowed):
    assert peer_guard(NettestSettings(listen=listen, peers="n[1-2]"))(endpoint) == allowed


async def test_an_agent_answers_only_those_who_have_its_key(site, agents):
    site.configure(nettest={"key": KEY})
    (agent,) = agents.start()
    assert (await ask(agent, GREET, KEY.encode(), 10)).error is None
    for key in (b"", b"another key"):
        assert "not have the same nettest.key" in (await ask(agent, GREET, key, 10)).error


def test_a_frame_is_good_once_and_on_its_own_connection_only():
    caller, agent, later = (
        FrameSigner(b"key", calling=calling) for calling in (True, False, False)
    )
    for one, other in ((caller, agent), (agent, caller), (later, caller)):
        one.handshake(other.greeting)
    frame = caller.frame(GREET)
    parts = frame[: HEADER.size], frame[HEADER.size :], ProbeRequest
    assert agent.verify(*parts) == GREET
    for signer in (agent, later, caller):
        with pytest.raises(Refused):
            signer.verify(*parts)


@pytest.mark.parametrize("field", ["size_bytes", "duration_s", "timeout_s"])
async def test_an_agent_refuses_a_test_over_its_limits(agents, field):
    (agent,) = agents.start()
    request = ProbeRequest(part="lead", others=[agent]).model_copy(update={field: 10**9})
    reply = await ask(agent, request, b"", 10)
    assert reply.error.startswith(f"{field}: Input should be less than")


def test_an_agent_caps_its_connections_and_drops_idle_ones(site, agents):
    site.configure(nettest={"max_connections": 2})
    (agent,) = agents.start()
    with ExitStack() as stack:

        def is_served():
            return bool(stack.enter_context(socket.create_connection(address_of(agent))).recv(99))

        assert [is_served() for _ in range(3)] == [True, True, False]
        wait_for(is_served, "the idle connections to be dropped", 20)


def test_an_agent_stops_cleanly(agents):
    process = agents.processes[agents.start()[0]]
    process.terminate()
    assert process.wait(20) == 0


def test_rdma_that_is_not_there_says_what_to_install_and_tcp_goes_on(site, agents):
    if Path("/sys/class/infiniband").exists():
        pytest.skip("this host has RDMA")
    done = site.run("nettest", "run", *agents.start(2), "--transport", "rdma,tcp", status=1)
    assert "install" in done.stderr
    assert len(pairs_of(site.json("nettest", "report", "--transport", "tcp"))) == 2


@pytest.fixture
def network():
    with closing(Network(4)) as network:
        yield network


def run_inside(network, site, *arguments):
    command = [*network.inside(0), GRIDTIDE, "nettest", "run", *arguments]
    return subprocess.run(command, cwd=site.folder, env=site.env, capture_output=True, text=True)


def test_a_host_behind_a_slowed_link_is_degraded_until_it_recovers(site, agents, network):
    cluster = {
        "hosts": [{"names": "n[1-4]", "cpu": 1, "ram": "1GiB"}],
        "aliases": {"192.0.2.[1-4]": "n[1-4]"},
    }
    site.configure(clusters={"a": cluster}, nettest={"key": KEY, "peers": "192.0.2.[1-4]"})
    for number, address in enumerate(network.addresses, 1):
        agents.start(1, "--listen", address, inside=network.inside(number))
        network.limit(number, "400mbit")  # so that links set the pace, and not this machine's load

    def degraded_after_a_sweep():
        done = run_inside(network, site)
        assert done.returncode == 0, done.stderr
        return {h["host"]: h["reasons"] for h in site.json("hosts") if h["status"] != "healthy"}

    network.limit(3, "80mbit")
    degraded = degraded_after_a_sweep()
    assert list(degraded) == ["n3"]
    assert "bandwidth" in degraded["n3"][0]
    network.limit(3, "400mbit")
    assert degraded_after_a_sweep() == {}


def test_an_agent_off_loopback_refuses_a_target_that_is_not_its_peer(site, agents, network):
    """Both agents are in the test's own namespace, so the target is there to be reached."""
    site.configure(nettest={"key": KEY, "peers": "192.0.2.[1-4]"})
    (origin,) = agents.start(1, "--listen", "192.0.2.254", inside=network.inside(0))
    (unlisted,) = agents.start(inside=network.inside(0))
    done = run_inside(network, site, unlisted, "--from", origin)
    assert done.returncode == 1
    assert f"{unlisted} is not among this agent's nettest.peers" in done.stderr


def test_rdma_tests_run_and_failed_completions_are_named_in_the_soft_roce_guest(tmp_path):
    result = json.loads(run_in_guest(Path(__file__).with_name("in_guest.py"), tmp_path))
    samples = result["samples"]
    assert [sample["error"] for sample in samples if sample["error"]] == []
    assert {sample["test"] for sample in samples} == {"pingpong", "stream", "bcast_reduce"}
    assert len(pairs_of(samples)) == 6
    assert all(sample["bandwidth_bytes_per_s"] > 0 for sample in samples)
    # Six streams of at least 1 MiB, in packets of at most 4 KiB, went through the device.
    assert result["packets"] > 6 * 256
    assert result["lost"] == {"error": "RDMA: retry exceeded error", "timed_out": True}
    assert result["too_long"]["error"].startswith("RDMA: remote ")
    assert not result["too_long"]["timed_out"]

"""Who is let in without a token: the server's own user and root, by the owner of the socket."""

import json
import os
import socket
import subprocess
import sys

import pytest

from pipeline.web.peers import owner_of
from testbed.services.servers import missing

NOBODY = 65534
ASK_AS_NOBODY = f"""
import http.client, os, sys
import encodings.idna
os.setuid({NOBODY})
for request in sys.argv[2:]:
    server = http.client.HTTPConnection(sys.argv[1])
    server.request(*request.split())
    print((reply := server.getresponse()).status, reply.read(300))
"""


@pytest.fixture
def as_root():
    if os.geteuid():
        missing("a second user", "run the tests as root")


@pytest.mark.usefixtures("as_root")
@pytest.mark.parametrize(
    ("listen", "connect"),
    [
        ("127.0.0.1", "127.0.0.1"),
        ("::1", "::1"),
        ("127.0.0.1", "::ffff:127.0.0.1"),
        ("::ffff:127.0.0.1", "127.0.0.1"),
        ("::ffff:127.0.0.1", "::ffff:127.0.0.1"),
    ],
)
def test_the_owner_is_known_until_the_socket_is_closed(listen, connect):
    def socket_for(host):
        return socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)

    with socket_for(listen) as listener, socket_for(connect) as client:
        os.fchown(client.fileno(), NOBODY, -1)
        listener.bind((listen, 0))
        listener.listen()
        client.connect((connect, listener.getsockname()[1]))
        accepted, peer = listener.accept()
        with accepted:
            ends = peer[:2], accepted.getsockname()[:2]
            assert owner_of(*ends) == NOBODY
            client.close()
            assert owner_of(*ends) is None


def test_a_listener_on_the_peers_port_is_not_taken_for_the_peer():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        assert owner_of(listener.getsockname(), listener.getsockname()) is None


@pytest.mark.usefixtures("as_root")
def test_another_user_gets_only_the_probes_and_metrics_that_name_no_user_or_job(site, serving):
    job = {"cluster": "alpha", "job_id": "job-x", "user": "user-x", "name": "name-x"}
    site.ingest("-", stdin=json.dumps(job | {"account": "a", "ended_ms": 1_700_000_000_000}))
    closed = ["GET /", "GET /api/jobs", "GET /api/board/state", "GET /api/events/alerts"]
    closed += ["GET /openapi.json", "POST /api/allocations", "POST /api/call/jobs"]
    opened = ["GET /healthz", "GET /readyz", "GET /metrics"]
    with serving(site, allocation={"budgets": [{"account": "a", "granted": 9}]}) as web:
        assert web.post("/api/allocations", json={"id": "run-x"}).is_success
        command = [sys.executable, "-c", ASK_AS_NOBODY, web.url.removeprefix("http://")]
        replies = subprocess.check_output([*command, *closed, *opened], text=True).splitlines()
        metrics = web.get("/metrics").text
    assert [reply[:3] for reply in replies] == ["403"] * len(closed) + ["200"] * len(opened)
    assert "set web.token" in replies[0]
    assert 'account="a"' in metrics
    assert "-x" not in metrics

"""Other tools' results, through the commands."""

import base64
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import combinations

import pytest
from pytest import approx

from testbed.services.servers import free_port
from testbed.sites import public_data
from tests.nettest.test_formats import H2O, OSU
from tests.nettest.test_nccl import nccl_row, run


def test_an_h2o_reply_is_reported_and_loading_it_again_changes_nothing(each_site):
    reply = public_data("nettest/h2o/networktest_3node_origin0_call40.json")
    each_site.ingest(reply)
    rows = each_site.json("nettest", "report")
    pair = ("127.0.0.1:55321", "127.0.0.1:55323", 1)
    (found,) = (one for one in rows if (one["source"], one["target"], one["size_bytes"]) == pair)
    assert (len(rows), found["rtt_us"]) == (12, approx(1258.95, abs=0.01))
    each_site.ingest(reply)
    assert each_site.json("nettest", "report") == rows
    assert len(each_site.json("nettest", "report", "--host", "127.0.0.1:55323")) == 3
    assert len(each_site.json("nettest", "report", "--from", "127.0.0.1", "--size", "1KiB")) == 4
    each_site.run("replay", "--verify")


def test_files_that_name_no_hosts_are_kept_apart(site):
    (site.folder / "a").write_text(OSU)
    (site.folder / "b").write_text(OSU.replace("1.25", "3.25"))
    (site.folder / "copy").write_text(OSU)
    site.ingest("a", "b", "copy")
    assert sorted(row["rtt_us"] for row in site.json("nettest", "report", "--size", 8)) == [
        2.5,
        6.5,
    ]
    assert "osu mpi pingpong in b\n" in site.run("nettest", "report").stdout
    assert "known origin" in site.run("nettest", "report", "--as", "h2o", status=1).stderr


def test_nccl_pairs_blame_the_slow_host_and_larger_runs_blame_nobody(site):
    pairs = list(combinations(["g1", "g2", "g3", "g4", "g5"], 2))
    runs = [run(pair, nccl_row(time_us=300 if "g3" in pair else 100)) for pair in pairs]
    # With four ranks on each host the same collective takes longer.
    runs += [run(["g6"] * 4 + [other] * 4, nccl_row(time_us=900)) for other in ("g1", "g2", "g4")]
    runs += [run(["g1", "g2", last], nccl_row(time_us=900)) for last in ("g4", "g5")]
    (site.folder / "job.out").write_text("".join(runs))
    site.ingest("job.out")
    assert [one["host"] for one in site.json("hosts", "--status", "degraded")] == ["g3"]
    with_g5 = site.json("nettest", "report", "--host", "g5")
    assert [one["source"] for one in with_g5 if not one["target"]] == ["g[1-2,5]"]


@pytest.fixture
def h2o_url():
    """A stand-in for an H2O cluster, which asks for a password and is slow the first time."""
    replies = [H2O.replace("400.0", "9000.0"), H2O, "<html>", "<html>"]

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            known = self.headers["Authorization"] == f"Basic {base64.b64encode(b'h2o:pw').decode()}"
            self.send_response(401 if not known else 200 if self.path == "/3/NetworkTest" else 404)
            self.end_headers()
            self.wfile.write(replies.pop(0).encode() if known else b"")

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_the_poller_discards_the_cold_first_reply_and_names_each_fault(site, h2o_url):
    def poll(status, **h2o):
        site.configure(nettest={"h2o": [h2o]})
        return site.run("run", "--once", "--only", "sources,health", status=status).stderr

    poll(0, url=h2o_url, username="h2o", password="pw")
    rows = site.json("nettest", "report")
    assert sorted((row["rtt_us"], row["samples"]) for row in rows) == [(20, 1), (400, 1)]
    assert "gave no NetworkTestV3" in poll(1, url=h2o_url, username="h2o", password="pw")
    assert "401 Unauthorized" in poll(3, url=h2o_url)
    assert "cannot reach" in poll(3, url=f"http://127.0.0.1:{free_port()}")

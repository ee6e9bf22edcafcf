import json
import time

import pytest

from pipeline.accounting.events import JOBS, Job
from pipeline.health.impact import FaultImpact
from streams import clock
from testbed.fat_tree import START_S, FatTree

HOUR_MS = 3_600_000
FIRST_MS = START_S * 1000 + HOUR_MS
ALPHA = {
    "hosts": [{"names": "cn[1-7],cn9", "cpu": 4, "ram": "8G"}],
    "aliases": {"n[0001-0007]": "cn[1-7]"},
}


@pytest.fixture
def fabric():
    return FatTree(8, radix=8)


def load(site, fabric, **options):
    return site.ingest("-", stdin=fabric.dump(), **options)


def test_a_cable_fails_and_returns(each_site, fabric):
    site = each_site
    site.configure(clusters={"alpha": ALPHA})
    old = fabric.dump()
    site.ingest("-", stdin=old)
    far = fabric.unplug("n0002 HCA-1")
    load(site, fabric)
    unwell = site.json("hosts", "--status", "down,unknown")
    assert [(row["host"], row["status"]) for row in unwell] == [("cn2", "down"), ("cn9", "unknown")]
    assert "older" in site.run("ingest", "-", stdin=old, status=1).stderr
    fabric.plug(("n0002 HCA-1", 1), far)
    load(site, fabric)
    changes = [(row["kind"], row["hosts"]) for row in site.json("fabric", "changes")]
    assert changes == [("link_down", ["cn2"]), ("link_up", ["cn2"])]
    assert [(a["kind"], a["status"]) for a in site.json("alerts")] == [("host_down", "resolved")]
    assert site.json("fabric", "show", "--at", FIRST_MS + HOUR_MS)["links"] == 15
    assert site.json("fabric", "show")["links"] == 16
    site.run("replay", "--verify")


async def test_impact_lists_the_jobs_that_met_a_fault_on_a_host(site, fabric):
    site.configure(clusters={"alpha": ALPHA})
    text = fabric.dump()
    far = fabric.unplug("leaf1", 5)
    text += fabric.dump()
    fabric.plug(("leaf1", 5), far)
    site.ingest("-", stdin=text + fabric.dump())
    since_ms, until_ms = FIRST_MS + HOUR_MS, FIRST_MS + 2 * HOUR_MS
    runs = {
        "before": ("cn1", FIRST_MS, since_ms),
        "during": ("cn[3-6]", FIRST_MS, since_ms + 1),
        "elsewhere": ("cn[5-6]", since_ms, until_ms),
        "after": ("cn1", until_ms, until_ms + HOUR_MS),
    }
    jobs = [
        Job(cluster="alpha", job_id=name, hosts=hosts, started_ms=start, ended_ms=end)
        for name, (hosts, start, end) in runs.items()
    ]
    async with site.open() as app:
        await app.log.publish(JOBS.encode(jobs))
    assert site.json("fabric", "impact", "--since", until_ms) == []
    [row] = site.json("fabric", "impact")
    assert (row["job_id"], row["hosts"], row["kind"]) == ("during", "cn[3-4]", "link_down")
    assert (row["since_ms"], row["until_ms"]) == (since_ms, until_ms)


def test_a_job_that_is_known_as_finished_and_as_running_counts_once():
    interval = {"id": "f", "kind": "host_down", "summary": "", "since_ms": 10, "until_ms": None}
    impact = FaultImpact([interval | {"hosts": [["a", "n1"]]}], None, None, None)
    job = dict.fromkeys(("name", "user", "account")) | {"cluster": "a", "hosts": "n[1-2]"}
    running = job | {"state": "running", "started_ms": 5, "ended_ms": None}
    impact.check([running | {"job_id": "1", "state": "failed", "ended_ms": 20}])
    impact.check([running | {"job_id": "1"}, running | {"job_id": "2"}])
    assert [row.state for row in impact.affected()] == ["failed", "running"]


async def test_names_that_match_nothing_are_listed_and_left_out_of_topology_conf(site, fabric):
    site.configure(clusters={"alpha": ALPHA})
    load(site, fabric)
    names = [row for row in site.json("status") if row["kind"] == "names"]
    unmatched = {row["name"]: row["detail"].partition(": ")[2] for row in names}
    assert unmatched == {"cluster alpha": "cn9", "fabric alpha": "n0008"}
    assert site.run("fabric", "export", "--as", "slurm").stdout.splitlines() == [
        "SwitchName=leaf1 Nodes=cn[1-4]",
        "SwitchName=leaf2 Nodes=cn[5-7]",
        "SwitchName=spine1 Switches=leaf1,leaf2",
    ]
    assert site.json("hosts", "n0005")[0]["switches"] == ["leaf2", "spine1"]
    assert site.run("fabric", "export", "--as", "xml", "CN2").stdout.count("<Network ") == 1
    assert "no host called x" in site.run("fabric", "export", "--as", "xml", "x", status=1).stderr


def test_what_an_operator_accepts_stops_being_a_fault(site, fabric):
    load(site, fabric)
    fabric.unplug("n0001 HCA-1")
    fabric.narrow("leaf2", 5, "4xSDR")
    load(site, fabric)
    assert len(site.json("fabric", "accept")) == 3
    accepted = site.json("fabric", "accept", "n0001", "--yes")
    assert [row["kind"] for row in accepted] == ["link_removed", "node_removed"]
    assert [row["kind"] for row in site.json("alerts", "--status", "firing")] == ["link_degraded"]
    site.run("fabric", "accept", "--yes")
    fabric.at_s = int(time.time())
    load(site, fabric)
    assert site.json("alerts", "--status", "firing") == []
    assert site.json("fabric", "show")["adapters"] == 7


def test_a_host_that_is_down_lowers_its_ces_rank_and_takes_no_job(site, fabric):
    site.configure(
        clusters={"alpha": {"hosts": [{"names": "n[0001-0002]", "cpu": 4, "ram": "8G"}]}}
    )
    load(site, fabric)
    [before] = site.json("rank")
    fabric.unplug("n0001 HCA-1")
    load(site, fabric)
    [after] = site.json("rank")
    assert after["rank"] < before["rank"]
    placed = site.json("allocate", "job", "--cpu", 4, "--ram", "1G")
    assert placed["placements"] == [{"host": "n0002", "count": 1}]


def test_a_dump_loaded_without_a_cluster_speaks_of_the_clusters_that_list_its_hosts(site, fabric):
    lists = {"alpha": "n[0001-0003]", "beta": "n[0003-0004]"}
    hosts = {name: [{"names": names, "cpu": 4, "ram": "8G"}] for name, names in lists.items()}
    site.configure(clusters={name: {"hosts": hosts[name]} for name in lists})
    load(site, fabric)
    for host in ("n0001", "n0003", "n0004"):
        fabric.unplug(f"{host} HCA-1")
    load(site, fabric)
    down = [(row["cluster"], row["host"]) for row in site.json("hosts", "--status", "down")]
    assert down == [("alpha", "n0001"), ("beta", "n0004"), ("default", "n0003")]
    assert all(row["rank"] < 0 for row in site.json("rank"))


def test_a_cable_that_only_one_end_lists_stays_and_is_remarked_on(site, fabric):
    load(site, fabric)
    lines = fabric.dump().splitlines(keepends=True)
    text = "".join(line for line in lines if not (line[0] == "[" and "n0001" in line))
    assert "only one of its ends" in site.run("ingest", "-", stdin=text).stderr
    assert site.json("fabric", "changes") == []


def test_impact_lists_a_job_that_the_scheduler_still_runs(site, fabric):
    site.configure(clusters={"alpha": ALPHA})
    load(site, fabric)
    fabric.unplug("n0002 HCA-1")
    load(site, fabric)
    job = {"job_state": "RUNNING", "partition": "batch", "cpus": 2, "start_time": START_S}
    jobs = [job | {"job_id": 1, "nodes": "cn[1-2]"}, job | {"job_id": 2, "nodes": "cn3"}]
    site.ingest("-", "--format", "squeue", stdin=json.dumps({"jobs": jobs}))
    rows = site.json("fabric", "impact")
    assert [(r["job_id"], r["state"], r["hosts"]) for r in rows] == [("1", "running", "cn2")]


def test_a_command_with_the_clock_a_year_ahead_is_mended_and_replays(site, fabric, monkeypatch):
    load(site, fabric)
    far = fabric.unplug("n0002 HCA-1")
    with monkeypatch.context() as ahead:
        ahead.setattr(clock, "time_ns", lambda: time.time_ns() + 365 * 86_400 * 10**9)
        site.ingest("-", stdin=fabric.rows())
    [change] = site.json("fabric", "changes")
    assert change["at_ms"] == site.events("alerts")[-1]["since_ms"] <= clock.now_ms()
    fabric.plug(("n0002 HCA-1", 1), far)
    load(site, fabric)
    assert site.json("hosts", "--status", "down") == []
    site.run("replay", "--verify")

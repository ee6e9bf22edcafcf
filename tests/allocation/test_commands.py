import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import pytest

from pipeline.accounting.events import JOBS
from pipeline.allocation.events import Request
from pipeline.app import requests
from pipeline.app.api.allocation import AllocationsQuery, BudgetsQuery, HostLoadsQuery
from streams.clock import now_ms
from streams.errors import Unreachable
from streams.topic import ProducerBatch
from testbed.services.servers import require
from tests.allocation.ledgers import cluster

CORES = ("--ram", "1GiB", "--cpu")


def test_an_allocation_from_request_to_release(each_site):
    site = each_site
    budgets = [{"account": "phys", "granted": 100}]
    site.configure(clusters={"a": cluster("n1")}, allocation={"budgets": budgets})
    with site.running("--only", "allocate") if site.on_kafka else nullcontext():
        placed = site.json("allocate", "x", *CORES, 8, "--time", "2h", "--account", "phys")
        assert (placed["ce"], placed["placements"]) == ("a", [{"host": "n1", "count": 1}])
        assert site.json("allocate", "x", *CORES, 1) == placed
        assert site.json("allocate", "y", *CORES, 4, "--lease", "1h")["status"] == "waiting"
        assert site.json("allocate", "z", *CORES, 9, status=1)["status"] == "refused"
        assert [(b["reserved"], b["left"]) for b in site.json("budgets")] == [(16, 84)]
        assert "no room" in site.run("resize", "x", "--count", 2, status=1).stderr
        assert "no allocation" in site.run("release", "w", status=1).stderr
        assert "released" in site.run("release", "x").stdout
        assert "sbatch --comment=gridtide:y" in site.run("renew", "y").stdout
    assert [row["status"] for row in site.json("allocations")] == ["refused", "placed", "released"]
    assert [row["cpu_free"] for row in site.json("allocations", "--by-host")] == [4]


def test_commands_that_run_at_once_never_share_a_core(site):
    site.configure(clusters={"a": cluster()})
    with ThreadPoolExecutor(4) as threads:
        states = list(threads.map(lambda n: site.json("allocate", n, *CORES, 8), range(4)))
    assert sorted(one["host"] for state in states for one in state["placements"]) == ["n1", "n2"]


@pytest.mark.parametrize(
    ("options", "named"),
    [
        (("--ram", "lots"), "--ram"),
        (("--ram", "8000"), "give a unit"),
        (("--ram", "1G", "--count", 0), "--count"),
    ],
)
def test_a_bad_option_is_wrong_usage(site, options, named):
    assert named in site.run("allocate", "x", "--cpu", 1, *options, status=2).stderr


async def test_without_an_answer_the_service_is_unreachable(kafka_site, monkeypatch):
    monkeypatch.setattr(requests, "ANSWER_WITHIN_S", 0.5)
    async with kafka_site.open() as app:
        with pytest.raises(Unreachable, match="no answer for x"):
            await requests.submit(app, Request(id="x"))


async def test_a_finished_job_ends_its_allocation_and_a_requeue_does_not(site):
    budgets = [{"account": "phys", "granted": 100}]
    site.configure(clusters={"a": cluster()}, allocation={"budgets": budgets})
    job = {"cluster": "a", "job_id": "7", "account": "phys", "cpus": 4, "wall_s": 3600}
    async with site.open() as app:
        await requests.submit(app, Request(id="x", cpu=4, wall_s=36_000, account="phys"))
        seen = []
        for state, ago_ms in [("requeued", 1000), ("completed", 0)]:
            run = job | {"state": state, "ended_ms": now_ms() - ago_ms, "allocation_id": "x"}
            await app.log.publish(ProducerBatch(JOBS, [b"a"], [json.dumps(run).encode()]))
            [row], [budget] = await AllocationsQuery().run(app), await BudgetsQuery().run(app)
            seen.append((row.status, round(budget.used, 3), budget.reserved))
    assert seen == [("placed", 4, 40), ("released", 8, 0)]


def test_a_lost_store_gets_its_placements_back_from_the_log(site):
    site.configure(clusters={"a": cluster()})
    for id_ in "xyz":
        site.run("allocate", id_, *CORES, 8)
    before = site.json("allocations")
    for file in (site.folder / "data").glob("allocate.sqlite*"):
        file.unlink()
    assert site.json("allocations") == before
    site.run("release", "x")
    assert site.json("allocations", "--status", "waiting") == []


def test_a_request_that_kcat_wrote_is_answered(kafka_site):
    site, kafka = kafka_site, kafka_site.settings["kafka"]
    site.configure(clusters={"a": cluster()})
    site.settle()
    topic = kafka["topic_prefix"] + "allocation.requests"
    command = [require("kcat", "kcat"), "-P", "-b", kafka["bootstrap_servers"], "-t", topic]
    subprocess.run(command, input=b'{"id": "x", "count": 2, "cpu": 8}\n', check=True)
    site.settle()
    [answer] = site.events("allocations")
    assert [one["host"] for one in answer["placements"]] == ["n1", "n2"]


async def test_the_hosts_loads_that_a_process_keeps_follow_the_ledger(site):
    site.configure(clusters={"a": {"hosts": [{"names": "n1", "cpu": 8, "ram": "8G"}]}})
    free = []
    async with site.open() as app:
        for action in ("allocate", "renew", "release"):
            await requests.submit(app, Request(id="x", action=action, cpu=3))
            free += [row.cpu_free for row in await HostLoadsQuery().run(app)]
    assert free == [5, 5, 8]


def test_padding_never_makes_the_options_ask_for_more_cores_than_a_host_has(site):
    site.configure(clusters={"a": {"hosts": [{"names": "n1", "cpu": 8, "ram": "8G"}]}})
    plan = site.json("allocate", "x", "--cpu", 2, "--ram", "1G", "--count", 3, "--padding", 0.1)
    assert "--ntasks-per-node=3 --cpus-per-task=2 " in plan["sbatch"]

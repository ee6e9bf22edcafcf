import asyncio
import shlex

import pytest

from pipeline.app.api.ranking import RankQuery
from pipeline.ranking import settings
from pipeline.ranking.events import HostListing, HostReport
from pipeline.ranking.live.reserved import UsableSizes, scontrol_command
from pipeline.ranking.state.records import running_jobs
from streams.errors import Unreachable
from testbed.services.bdii import Bdii
from testbed.services.servers import wait_for
from testbed.services.slurm import Slurm
from testbed.sites import public_data
from tests.ranking.ldif import GLUE1, GLUE2, LONG

SLOWER = """\
dn: GlueCEUniqueID=lone,o=grid
changetype: modify
replace: GlueCEStateEstimatedResponseTime
GlueCEStateEstimatedResponseTime: 600
"""


@pytest.fixture
def bdii(tmp_path):
    server = Bdii(tmp_path)
    yield server
    server.stop()


@pytest.fixture
def slurm():
    """Not shared, since the test drains its node. Jobs can have 8 of its 10 CPUs."""
    server = Slurm("Sockets=1 CoresPerSocket=5 ThreadsPerCore=2 CoreSpecCount=1 MemSpecLimit=2000")
    yield server
    server.stop()


def ranks(site):
    async def ask():
        async with site.open() as app:
            app.serving = True
            return {row.ce: row.rank for row in await RankQuery().run(app)}

    return asyncio.run(ask())


def test_a_live_bdii_is_followed_and_its_silence_drops_its_ces(site, bdii):
    bdii.change("grid", GLUE1)
    bdii.change("glue", GLUE2)
    polled = {"url": bdii.url, "every": 0.3, "silent_after": 4}
    site.configure(ranking={"bdii": [polled, polled | {"glue": 2}]})
    with site.running("--only", "sources,rank"):
        wait_for(lambda: ranks(site) == {"lone": -60, "arc/grid": -120, LONG: -300}, "the CEs")
        bdii.change("grid", SLOWER)
        wait_for(lambda: ranks(site).get("lone") == -600, "the new figure")
        bdii.stop()
        wait_for(lambda: not ranks(site), "silence")
        assert "is silent" in site.json("rank", "--explain", status=1)[0]["reason"]
        bdii.start()
        wait_for(lambda: len(ranks(site)) == 3, "their return")
    sent = [event.get("ce") for event in site.events("ce.state")]
    assert sent.count(None) > 0
    assert sent.count(LONG) == 2  # once for each time that the source began


def test_a_live_slurm_gives_partitions_running_jobs_and_drained_nodes(site, slurm):
    commands = {name: str(slurm.programs / name) for name in ("sinfo", "squeue")}
    site.configure(ranking={"slurm": {"cluster": "north", "every": 0.3, **commands}})

    def running():
        async def ask():
            async with site.open() as app:
                app.serving = True
                return await app.query("rank", running_jobs)

        return [(job["cluster"], job["job_id"], job["hosts"]) for job in asyncio.run(ask())]

    site.run("run", "--once", "--only", "sources")
    for cpu, mib in ((9, 100), (1, 6001)):
        assert not slurm.run("sbatch", f"-n{cpu}", f"--mem={mib}", "--wrap=true", check=False)
        site.run("allocate", f"over-{cpu}", "--cpu", cpu, "--ram", f"{mib}MiB", status=1)
    plan = site.json("allocate", "all", "--cpu", 8, "--ram", "6000MiB", "--time", "1m")
    slurm.run("sbatch", "--test-only", *shlex.split(plan["sbatch"]), "--wrap=true")
    site.run("release", "all")

    with site.running("--only", "sources,rank"):
        wait_for(lambda: ranks(site) == {"north/batch": 0, "north/short": 0}, "the partitions")
        job = slurm.submit("sleep 300", "--ntasks=8", "--time=20")
        wait_for(lambda: running() == [("north", job, "node01")], "the job")
        wait_for(lambda: -600 <= ranks(site)["north/short"] < -500, "a wait on the shared node")
        slurm.run("scancel", job)
        wait_for(lambda: not running() and ranks(site)["north/batch"] == 0, "its end")
        slurm.run("scontrol", "update", "nodename=node01", "state=drain", "reason=fans|noise")
        wait_for(lambda: ranks(site)["north/batch"] < -(10**6), "the drain")


@pytest.mark.parametrize(
    ("sinfo", "scontrol"),
    [
        ("sinfo", "scontrol"),
        ("ssh head /opt/bin/sinfo -p a -M north", "ssh head /opt/bin/scontrol --clusters=north"),
        ("site-wrapper", ""),
    ],
)
def test_scontrol_is_run_as_sinfo_is(sinfo, scontrol):
    assert scontrol_command(settings.Slurm(sinfo=sinfo.split())) == scontrol.split()


async def test_what_slurm_reserves_stands_while_scontrol_fails(caplog):
    def listed(cpus):
        return [HostListing(cluster="a", hosts=[HostReport(name="n1", cpus=cpus)])]

    answers = [listed(6)]

    async def ask():
        if not answers:
            raise Unreachable("scontrol timed out")
        return answers.pop()

    sizes = UsableSizes("slurm:a", ask)
    assert [await sizes.applied(listed(8)) for _ in range(3)] == [listed(6)] * 3
    assert caplog.text.count("scontrol timed out") == 1


async def test_condor_status_is_polled(site):
    """A stand-in prints a real pool's ads."""
    ads = public_data("ranking/condor/status-long.ads")
    command = ["sh", "-c", 'cat "$0"', str(ads)]
    site.configure(ranking={"condor": {"cluster": "pool", "condor_status": command}})
    site.run("run", "--once", "--only", "sources,rank")
    [row] = site.json("rank", "--explain")
    assert (row["ce"], row["rank"], row["hosts"]) == ("pool", 0, 1)
    assert row["age_s"] < 60

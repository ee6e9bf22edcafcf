import time

import pytest

from pipeline.app.wiring import formats
from pipeline.ingest.recognition import recognise
from testbed.sites import public_data
from tests.ranking.ldif import GLUE1, LONG
from tests.ranking.rig import Rig, cluster, read

RED = "red.unl.edu:2119/jobmanager-condor-"


def ranks(rows):
    return [(row["ce"].removeprefix(RED), row["rank"]) for row in rows]


def test_a_real_site_is_ranked_as_by_glite_and_a_second_ingest_changes_nothing(each_site):
    path = public_data("ranking/ldif/glue13-nebraska.ldif")
    each_site.ingest(path)
    cms = [("group_cms_user", 0), ("group_cms_prod", -60), ("group_lcgadmin", -60)]
    assert ranks(each_site.json("rank", "--vo", "cms")) == cms
    published = each_site.events("ce.rankings")
    assert [match["rank"] for match in published[-1]["matches"]] == [0, 0, -60, -60, -60]
    each_site.ingest(path)
    assert each_site.events("ce.rankings") == published


@pytest.mark.parametrize(
    ("path", "ce", "free_cpus"),
    [
        ("slurm/22.05/sinfo.json", "default/batch", 14),
        ("slurm/22.05/sinfo_drained.json", "default/batch", 0),
        ("slurm/rivos-sinfo_out.json", "default/hw", 188),
        ("condor/status-long.ads", "default", 8),
    ],
)
async def test_real_lists_of_hosts_give_their_free_cores(store, path, ce, free_cpus):
    rig = Rig(store)
    assert await rig.load(public_data(f"ranking/{path}").read_bytes()) == []
    assert rig.ranks("Rank = other.GlueCEStateFreeCPUs;") == {ce: free_cpus}


async def test_real_queues_give_their_jobs():
    [listing], _ = await read(public_data("ranking/slurm/22.05/squeue.json").read_bytes())
    states = {job.job_id: job.state for job in listing.jobs}
    assert states == {
        "8": "held",
        "9_[1-20%4]": "held",
        "10": "running",
        "11": "running",
        "14": "waiting",
    }
    [listing], _ = await read(public_data("ranking/slurm/rivos-squeue_out.json").read_bytes())
    assert [(job.hosts, job.tasks) for job in listing.jobs] == [("cs75", 1), (None, 10)]


async def test_every_public_ldif_file_loads_unless_it_holds_no_ce():
    for path in public_data("ranking/ldif").iterdir():
        text = path.read_text()
        events, rejected = await read(text)
        has_ce = "objectClass: GlueCE\n" in text or "objectClass: GLUE2ComputingShare\n" in text
        assert (bool(events), bool(rejected)) == (has_ce, not has_ce)
        assert all("describes no CE" in reason for reason in rejected)


def test_no_public_accounting_file_is_taken_for_a_scheduler_list():
    for path in public_data("accounting/slurm").rglob("*"):
        if path.is_file() and "expected" not in path.name:
            head = path.read_bytes()[: 2**16]
            assert recognise(head, formats()).name not in ("sinfo", "squeue"), path


def test_a_jdl_is_ranked_explained_and_listed_as_by_glite(site):
    site.ingest("-", stdin=GLUE1)
    (site.folder / "job.jdl").write_text("Requirements = other.GlueHostMainMemoryRAMSize > 4096;")
    assert ranks(site.json("rank", "job.jdl")) == [(LONG, -300)]
    explained = site.run("rank", "job.jdl", "--explain").stdout
    assert "published 5 min" in explained
    assert "lone  excluded\n   because   fails other.GlueHostMainMemoryRAMSize > 4096" in explained
    assert f" - {LONG}   -300\n" in site.run("rank", "job.jdl", "--glite").stdout


def test_no_match_a_ranking_error_and_a_bad_jdl_each_say_so(site):
    assert "No CE is known" in site.run("rank", status=1).stderr
    site.ingest("-", stdin=GLUE1)
    assert site.json("rank", "--vo", "alice", status=1) == []
    misspelt = site.run("rank", "-", stdin="Rank = other.PredictedWaitSecs;", status=1).stderr
    assert "Ranking error" in misspelt
    assert "did you mean PredictedWaitSeconds" in misspelt
    assert "line 2, column" in site.run("rank", "-", stdin="A = 1;\nRank = (;", status=1).stderr
    assert "cannot read no.jdl" in site.run("rank", "no.jdl", status=1).stderr


def test_a_collection_is_ranked_node_by_node(site):
    site.configure(clusters={"alpha": cluster(), "beta": cluster("m1")})
    (site.folder / "big.jdl").write_text("CpuNumber = 16;")
    jdl = 'Type = "collection"; Nodes = {[NodeName = "one"], [NodeName = "two"; File = "big.jdl"]};'
    found = [(row["node"], row["ce"]) for row in site.json("rank", "-", stdin=jdl)]
    assert found == [("one", "alpha"), ("one", "beta"), ("two", "alpha")]


def test_the_past_is_answered_with_its_own_ces_and_profiles(site):
    (site.folder / "job.jdl").write_text('VirtualOrganisation = "cms";')
    site.configure(ranking={"profiles": {"cms": {"file": "job.jdl"}}})
    site.ingest("-", stdin=GLUE1)
    then = round(time.time() * 1000)
    (site.folder / "job.jdl").unlink()
    assert "ranking.profiles.cms: cannot read" in site.run("rank", status=2).stderr
    site.configure(ranking={}, clusters={"alpha": cluster()})
    site.run("forget-ce", LONG)
    assert ranks(site.json("rank")) == [("alpha", 0), ("lone", -60)]
    assert ranks(site.json("rank", "--profile", "cms", "--at", then)) == [(LONG, -900)]


def test_a_profile_with_a_bad_jdl_is_a_configuration_error(site):
    site.configure(ranking={"profiles": {"broken": {"jdl": "Rank = 1 +;"}}})
    assert "ranking.profiles.broken: line 1, column" in site.run("rank", status=2).stderr

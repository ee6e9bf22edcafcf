"""`correct`, as a user runs it."""

import getpass
import time

import pytest

import gridtide
from tests.accounting.test_commands import figures, job, publish


async def test_a_correction_reaches_totals_and_budgets_and_stays(each_site):
    site = each_site
    site.configure(allocation={"budgets": [{"account": "q", "granted": 100}]})
    await publish(site, job(1), job(2, 30), job(3, 30, cluster="beta"), job(4, 60))
    began_ms = time.time() * 1000
    site.run("correct", "1", "--set", "account=q", "--set", "cpus=10", "--set", "user=")
    site.settle()
    day = "--since", "2026-03-02", "--until", "2026-03-03"
    done = site.json("correct", "--account", "p", *day, "--set", "account=q")
    assert [(row["cluster"], row["jobs"]) for row in done] == [("alpha", 1), ("beta", 1)]
    await publish(site, job(1, cpus=3), job(2, 30, cpus=4))

    assert figures(site, "account", "core_s") == {"p": 7200, "q": 16 * 3600}
    assert site.json("budgets")[0]["used"] == 16
    event = next(e for e in site.events("accounting.jobs") if e.get("job_id") == "1" and "by" in e)
    assert event["values"] == {"account": "q", "cpus": 10, "user": None}
    assert (event["by"], event["at_ms"] >= began_ms) == (getpass.getuser(), True)
    site.run("replay", "--verify")


async def test_an_id_means_all_runs_of_one_job(site):
    await publish(
        site, job(1, state="requeued"), job(1, 14), job(2), job(2, 99), job(2, cluster="b")
    )
    with gridtide.open(config=site.folder / "config.yaml") as python:
        assert python.correct(1, set={"cpus": 1})[0].jobs == 2
    words = ["correct", "2", "--set", "cpus=1"]
    assert "each of alpha, b" in site.run(*words, status=2).stderr
    assert "--since" in site.run(*words, "--cluster", "alpha", status=2).stderr
    assert site.json(*words, "--cluster", "alpha", "--since", "2026-03-02")[0]["jobs"] == 1
    site.run("correct", "3", "--set", "cpus=1", status=1)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--set cpus=1", "name a job"),
        ("1 --set cpus", "is not FIELD=VALUE"),
        ("1 --set cpus=many", "cpus: "),
        ("1 --set ended_ms=5", "ended_ms cannot be set"),
        ("1 --set started_ms=1872323200000", "it ends before it starts"),
    ],
)
async def test_a_wrong_correction_is_explained_and_not_published(site, words, message):
    await publish(site, job(1))
    assert message in site.run("correct", *words.split(), status=2).stderr
    assert len(site.events("accounting.jobs")) == 1


async def test_a_correction_over_http_is_in_the_next_answer(site, serving):
    await publish(site, job(1))
    with serving(site) as client:
        reply = client.post("/api/correct", json={"user": "ann", "set": {"account": "q"}})
        assert reply.json()[0]["jobs"] == 1
        assert client.get("/api/jobs").json()[0]["account"] == "q"

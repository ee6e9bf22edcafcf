"""Replay as an operator uses it, on the demo's history."""

import json
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import yaml

from pipeline.accounting.events import JOBS
from pipeline.fabric.counters.events import COUNTERS
from pipeline.nettest.events import SAMPLES
from streams.clock import now_ms
from streams.topic import ProducerBatch
from testbed.sites import Site

QUESTIONS = (["usage", "--by", "cluster,day"], ["allocations"], ["hosts"], ["alerts"])


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("original"), in_process=True)
    site.run("demo", "--no-serve")
    demo = site.folder / "gridtide-demo"
    site.configure(**yaml.safe_load((demo / "config.yaml").read_text()))
    shutil.move(demo / "data", site.folder)
    site.run("run", "--once")
    site.answers = ask(site)
    return site


@pytest.fixture
def lived(original, site):
    shutil.copytree(original.folder / "data", site.folder / "data")
    site.configure(**original.settings)
    return site


def ask(site):
    return [site.json(*question) for question in QUESTIONS]


def lose_the_store(site):
    for path in (site.folder / "data").glob("*.sqlite*"):
        if not path.name.startswith("log."):
            path.unlink()


def verdicts(site, status=0):
    return {row["consumer"]: row for row in site.json("replay", "--verify", status=status)}


async def expire_measurements(site):
    async with site.open() as app:
        for topic in (SAMPLES, COUNTERS):
            [held] = await app.log.bounds(topic)
            app.log.expire((topic, 0), held.stop, now_ms())
        assert not any(await app.log.bounds(SAMPLES))


def test_verify_holds_across_a_change_of_configuration(lived):
    lived.configure(allocation={"policy": "round-robin"}, usage={"rates": [{"core_hour": 2}]})
    lived.run("allocate", "third", "--cpu", 1, "--count", 3, "--ram", "1GiB")
    assert {row["result"] for row in verdicts(lived).values()} == {"same"}


def test_verify_shows_a_job_that_was_altered_in_the_store(lived):
    with closing(sqlite3.connect(lived.folder / "data" / "usage.sqlite")) as db, db:
        db.execute("UPDATE jobs SET cpus = 1 WHERE ended_ms = (SELECT max(ended_ms) FROM jobs)")
    found = verdicts(lived, status=1)["usage"]
    assert (found["result"], found["where"]) == ("damaged", "table jobs")
    assert found["recorded"]["cpus"] == 1 < found["replayed"]["cpus"]


def test_verify_tells_other_code_from_damage(lived):
    """Here the other code is a release that pads every request."""
    (lived.folder / "sitecustomize.py").write_text(
        "import pipeline.app.version as v; v.VERSION = '9.0'\n"
        "import pipeline.allocation.settings as r\n"
        "check = r.AllocateConfig.model_validate\n"
        "r.AllocateConfig.model_validate = lambda x: check(x | {'allocation': {'padding': 0.2}})\n"
    )
    lived.in_process = False
    lived.env["PYTHONPATH"] = str(lived.folder)
    found = verdicts(lived, status=1)
    assert (found["allocate"]["result"], found["usage"]["result"]) == ("code changed", "same")


async def test_a_lost_store_comes_back_even_after_the_samples_have_expired(original, lived):
    await expire_measurements(lived)
    done = lived.run("replay", "--verify")
    assert "took host health as recorded" in done.stderr
    lose_the_store(lived)
    assert {row["result"] for row in verdicts(lived, status=1).values()} == {"behind"}
    with ThreadPoolExecutor() as pool:
        list(pool.map(lived.run, ["replay", "usage", "replay"]))
    assert ask(lived) == original.answers
    assert "degraded" in {host["status"] for host in original.answers[2]}


def test_a_store_of_the_past_answers_as_of_then(lived):
    first = min(event["at_ms"] for event in lived.events("allocations"))
    lived.run("replay", "--into", "past", "--until", first)
    then, now = (lived.json("rank", "--explain", *when) for when in (["--at", first], []))
    assert [sum(ce["hosts_down"] for ce in ranking) for ranking in (then, now)] == [0, 1]
    lived.configure(store={"folder": "past"})
    assert [row["id"] for row in lived.json("allocations")] == ["first"]
    for command in (["run", "--once"], ["replay"]):
        assert "takes no new events" in lived.run(*command, status=1).stderr


def test_a_what_if_reports_the_differences_and_publishes_nothing(lived):
    other = dict(lived.settings, usage={"rates": [{"core_hour": 2}]})
    other["clusters"] = {name: lived.settings["clusters"][name] for name in ("cedar", "maple")}
    (lived.folder / "other.yaml").write_text(yaml.safe_dump(other))
    journal = lived.events("journal")
    rows = lived.json("replay", "--what-if", "other.yaml")
    found = {(row["kind"], row["subject"]): (row["recorded"], row["what_if"]) for row in rows}
    assert [side.partition(":")[0] for side in found["placement", "first"]] == ["birch", "cedar"]
    assert ["birch" in side for side in found["ranking", "default"]] == [True, False]
    recorded, doubled = found["charge", "birch/astro"]
    assert doubled == pytest.approx(2 * recorded)
    assert lived.json("replay", "--config", "other.yaml") == rows
    assert lived.events("journal") == journal


async def test_a_site_moves_from_the_embedded_log_to_kafka(
    original, lived, tmp_path_factory, kafka_settings, postgres
):
    await expire_measurements(lived)
    lived.run("log", "export", "site.jsonl")
    moved = Site(tmp_path_factory.mktemp("moved"), in_process=True, kafka=kafka_settings)
    moved.configure(**original.settings, store={"url": postgres.new_database()})
    moved.run("log", "import", lived.folder / "site.jsonl")
    moved.run("replay")
    moved.settle()
    assert ask(moved) == original.answers
    assert {row["result"] for row in verdicts(moved).values()} == {"same"}
    assert "empty one" in moved.run("log", "import", lived.folder / "site.jsonl", status=1).stderr


async def test_a_dead_letter_is_listed_until_it_is_mended_and_sent_again(site):
    job = {"cluster": "alpha", "job_id": "7", "ended_ms": "yesterday", "script": "secret"}
    async with site.open() as app:
        await app.log.publish(ProducerBatch(JOBS, [b""], [json.dumps(job).encode()]))
    [letter] = site.json("dead-letters")
    assert "ended_ms" in letter["reason"]
    assert json.loads(letter["payload"]) == job | {"script": None}
    assert [row["count"] for row in site.json("status") if row["kind"] == "dead_letters"] == [1]

    site.run("dead-letters", "resend", "--all")
    lose_the_store(site)  # so that the first letter is published again
    [again] = site.json("dead-letters")
    mended = json.dumps(job | {"ended_ms": 1_700_000_000_000})
    site.run("dead-letters", "resend", again["id"], "--mended", "-", stdin=mended)
    assert (site.json("dead-letters"), site.json("usage")[0]["jobs"]) == ([], 1)

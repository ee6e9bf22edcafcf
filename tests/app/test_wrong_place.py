"""A command in the wrong folder, or with another site's store, says so and harms nothing."""

import json
import signal
import subprocess

import pytest
import sqlalchemy as sa

from pipeline.app.wiring import SPECS
from streams.store.progress import PROGRESS
from testbed.services.servers import stop, wait_for
from testbed.sites import GRIDTIDE, Site


def jobs(count, first=0):
    job = {"cluster": "alpha", "user": "ada", "cpus": 1, "started_ms": 1_700_000_000_000}
    ids = range(first, first + count)
    return "".join(
        json.dumps(job | {"job_id": str(n), "ended_ms": 1_700_000_060_000}) + "\n" for n in ids
    )


@pytest.fixture
def nowhere(site):
    (site.folder / "config.yaml").unlink()
    return site


@pytest.mark.parametrize("query", ["usage", "status", "rebuild", "tail alerts --no-follow"])
def test_a_query_creates_nothing_and_says_so(nowhere, query):
    assert "There is no site here" in nowhere.run(*query.split()).stderr
    assert not list(nowhere.folder.iterdir())


@pytest.mark.parametrize(
    "command",
    ["replay --verify", "replay", "log export out.jsonl", "export parquet", "config apply"],
)
def test_what_needs_a_site_exits_2(nowhere, command):
    assert "There is no site here" in nowhere.run(*command.split(), status=2).stderr
    assert not list(nowhere.folder.iterdir())


def test_what_creates_a_site_says_where_once(nowhere):
    created = f"Created a new site in {nowhere.folder / 'gridtide-data'}"
    assert created in nowhere.run("ingest", "-", stdin=jobs(1)).stderr
    assert nowhere.run("usage").stderr == ""


def test_a_file_that_is_applied_from_nowhere_names_its_own_site(nowhere):
    (file := nowhere.folder / "etc" / "site.yaml").parent.mkdir()
    file.write_text("timezone: Asia/Tokyo")
    assert str(file.parent) in nowhere.run("config", "apply", file).stderr
    assert [one.name for one in nowhere.folder.iterdir()] == ["etc"]


def test_tail_waits_for_a_site_and_misses_nothing(nowhere):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    command = [GRIDTIDE, "tail", "accounting.jobs"]
    with subprocess.Popen(command, cwd=nowhere.folder, env=nowhere.env, **pipes) as tail:
        try:
            assert "Waiting" in tail.stderr.readline()
            nowhere.run("ingest", "-", stdin=jobs(1))
            assert json.loads(tail.stdout.readline())["job_id"] == "0"
        finally:
            stop(tail)


def test_another_sites_data_folder_is_no_store(site, tmp_path_factory):
    (other := Site(tmp_path_factory.mktemp("other"), in_process=True)).run(
        "tail", "ce.state", "--no-follow"
    )
    site.configure(store={"folder": other.settings["data_dir"]})
    assert "belongs to another log" in site.run("usage", status=1).stderr
    assert not (other.folder / "data" / "usage.sqlite").exists()


async def progress(site):
    async with site.open() as app:
        found = []
        for name in SPECS:
            with app.store.read(name) as db:
                found += db.execute(sa.select(PROGRESS).filter_by(consumer=name)).all()
        return sorted(found, key=str)


async def test_a_store_of_another_log_that_is_behind_is_refused_before_any_write(
    each_site, tmp_path_factory, request
):
    site, folder = each_site, tmp_path_factory.mktemp("foreign")
    url = site.on_kafka and request.getfixturevalue("postgres").new_database()
    store = {"url": url} if url else {"folder": str(folder / "store")}
    foreign = Site(folder, in_process=True, store=store)
    foreign.run("ingest", "-", stdin=jobs(1, first=900))
    foreign.run("usage")
    for first in (0, 10):
        site.ingest("-", stdin=jobs(3, first))
        site.run("usage")
    before, journal = await progress(foreign), site.events("journal")
    own = site.settings.get("store", {})
    site.configure(store=store)
    for command in ("usage", "replay", "run --once", "run --only health,web"):
        assert "belongs to another log" in site.run(*command.split(), status=1).stderr
    assert await progress(foreign) == before
    site.configure(store=own)
    assert site.events("journal") == journal
    assert site.json("usage")[0]["jobs"] == 6


async def test_an_altered_store_stops_its_consumer_and_loses_no_event(each_site):
    async def rename(old, new):
        async with site.open() as app:
            with app.store.write("usage") as db:
                db.exec_driver_sql(f"ALTER TABLE jobs RENAME COLUMN {old} TO {new}")

    site = each_site
    site.ingest("-", stdin=jobs(1))
    await rename("account", "project")
    site.run("ingest", "-", stdin=jobs(200, first=1))
    assert "was altered" in site.run("run", "--once", status=1).stderr
    assert site.json("status", status=1)[0]["state"] == "stopped"
    await rename("project", "account")
    site.settle()
    assert (site.json("usage")[0]["jobs"], site.json("dead-letters")) == (201, [])


def test_sigterm_during_a_verification_leaves_no_scratch_store(site, tmp_path_factory):
    site.run("ingest", "-", stdin=jobs(20_000))
    site.run("usage")
    site.env["TMPDIR"] = str(scratch := tmp_path_factory.mktemp("scratch"))
    process = site.start("replay", "--verify")
    wait_for(lambda: list(scratch.glob("*/usage.sqlite")), "the scratch store")
    process.terminate()
    assert process.wait() == -signal.SIGTERM
    assert not list(scratch.iterdir())
    assert "Traceback" not in (site.folder / "stderr.log").read_text()

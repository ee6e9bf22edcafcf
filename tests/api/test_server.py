"""`gridtide --server`, from a machine that has neither the log nor the store."""

import asyncio
import io
import json
import signal
import subprocess
import sys
import threading

import numpy as np
import polars as pl
import pytest

import gridtide
from pipeline.allocation.events import Request
from pipeline.app.api.allocation import PackCommand
from pipeline.app.app import QUERY_THREADS
from pipeline.app.client import remote
from pipeline.app.requests import submit
from testbed.services.servers import free_port, listening, wait_for
from testbed.sites import GRIDTIDE

COMMANDS = [
    "jobs",
    "usage --by day,account -o csv",
    "rank --glite",
    "allocations --by-host",
    "budgets",
    "hosts nope",
    "alerts",
    "fabric show",
    "fabric changes",
    "fabric export --as slurm",
    "fabric accept",
    "nettest report",
    "dead-letters",
    "schema alerts",
    "tail alerts --no-follow",
    "forget --cluster alpha",
    "forget-ce nope",
    "rebuild",
    "release never",
    "rank --profile nope",
]


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_prints_and_exits_as_it_does_on_the_sites_machine(lived, login, command):
    here, there = (site.run(*command.split(), status=None) for site in (lived, login))
    assert (there.stdout, there.stderr, there.returncode) == (
        here.stdout,
        here.stderr,
        here.returncode,
    )
    assert list(login.folder.iterdir()) == []


def test_files_are_read_on_the_client(login):
    (login.folder / "big.jdl").write_text(
        "Requirements = other.GlueCEInfoTotalCPUs == 64 && other.Nope =?= undefined;"
    )
    (login.folder / "all.jdl").write_text('Type = "collection"; Nodes = {[File = "big.jdl";]};')
    ranked = login.run("rank", "all.jdl", "-o", "json")
    assert [row["ce"] for row in json.loads(ranked.stdout)] == ["alpha"]
    assert "all.jdl: " in ranked.stderr
    placed = login.json("allocate", "j", "--cpu", 1, "--ram", "1G", "--jdl", "big.jdl")
    assert (placed["status"], "64" in placed["jdl"]) == ("placed", True)
    tasks = '{"capacity": [10], "items": [[6], [6], [4]]}'
    assert login.json("pack", "-", stdin=tasks)["hosts"] == 2
    assert "at most" in login.run("pack", "-", "--seconds", 999, stdin=tasks, status=2).stderr


def test_files_are_written_on_the_client(lived, login):
    login.run("export", "parquet", "--account", "physics")
    assert pl.read_parquet(login.folder / "jobs.parquet")["job_id"].to_list() == ["0", "1", "2"]
    assert "--to" in login.run("export", "apel", "--month", "2023-11", status=2).stderr
    login.run("export", "apel", "--month", "2023-11", "--messages", "sync", "--to", "out")
    [message] = (login.folder / "out").glob("*/*")
    assert "NumberOfJobs: 3" in message.read_text()
    assert not {"jobs.parquet", "out", "spool"} & {path.name for path in lived.folder.iterdir()}


def test_an_upload_and_a_list_of_many_pages_are_whole_and_the_list_includes_the_upload(
    each_site, serving, jobs
):
    with serving(each_site) as web:
        server = ["--server", web.url]
        loaded = each_site.run("ingest", "-", *server, stdin=jobs(range(25_000)) + "{\n", status=1)
        assert "stdin:25001: " in loaded.stderr
        while "lag" in (listed := each_site.run("jobs", "-o", "json", *server)).stderr:
            assert each_site.on_kafka
        assert [int(job["job_id"]) for job in json.loads(listed.stdout)] == [*range(25_000)][::-1]


def test_the_machines_own_commands_are_not_served(lived, login):
    for command in ("replay", "log export -", "run --server x", "nettest agent --server x"):
        assert "own machine" in login.run(*command.split(), status=2).stderr
    assert lived.web.post("/api/call/replay", content="{}").status_code == 403
    assert lived.web.post("/api/replay").is_client_error


def test_it_imports_nothing_heavy(login):
    command = [sys.executable, "-X", "importtime", GRIDTIDE, "hosts"]
    done = subprocess.run(command, env=login.env, capture_output=True, text=True, check=True)
    loaded = {line.split()[-1] for line in done.stderr.splitlines()}
    assert "typer" in loaded
    heavy = {"sqlalchemy", "polars", "numpy", "rich", "aiokafka", "httpx", "fastapi", "asyncio"}
    assert heavy & loaded == set()


def test_the_token_comes_from_the_environment(site, serving):
    with serving(site, web=site.settings["web"] | {"token": "sésame"}) as web:
        assert "GRIDTIDE_TOKEN" in site.run("usage", "--server", web.url, status=2).stderr
        site.env["GRIDTIDE_TOKEN"] = "open"
        assert "refuses" in site.run("usage", "--server", web.url, status=2).stderr
        site.env["GRIDTIDE_TOKEN"] = "sésame\n"
        site.run("rebuild", "--server", web.url)


def test_a_server_that_is_absent_frozen_or_something_else_is_one_clear_line(
    lived, login, monkeypatch
):
    [line] = login.run(
        "usage", "--server", f"127.0.0.1:{free_port()}", status=3
    ).stderr.splitlines()
    assert "refused" in line
    assert "not a gridtide" in login.run("usage", "--server", f"{lived.web.url}/x", status=2).stderr
    assert "HOST:PORT" in login.run("usage", "--server", "file:///tmp", status=2).stderr
    monkeypatch.setattr(remote, "PATIENCE_S", 0.3)
    lived.web.process.send_signal(signal.SIGSTOP)
    try:
        assert "timed out" in login.run("usage", status=3).stderr
    finally:
        lived.web.process.send_signal(signal.SIGCONT)


def test_an_answer_that_breaks_off_is_no_success(site, serving):
    with serving(site) as web:
        command = [GRIDTIDE, "tail", "journal", "--from-start", "--server", web.url]
        with subprocess.Popen(command, env=site.env, stdout=subprocess.PIPE) as tail:
            assert json.loads(tail.stdout.readline())["batch"] == 1
            web.process.terminate()
            assert (tail.wait(20), web.process.wait(20)) == (3, 0)


async def test_slow_queries_take_no_thread_from_the_consumers(site):
    site.configure(clusters={"alpha": {"hosts": [{"names": "n1", "cpu": 4, "ram": "8GiB"}]}})
    release, reading = threading.Event(), []

    def slow(db):
        reading.append(db)
        release.wait()

    async with site.open() as app:
        app.serving = True
        consumer = asyncio.create_task(app.supervisor("allocate").serve({}))
        queries = asyncio.gather(*(app.query("usage", slow) for _ in range(50)))
        try:
            while len(reading) < QUERY_THREADS:
                await asyncio.sleep(0.01)
            assert (await submit(app, Request(id="x"))).status == "placed"
            assert len(reading) == QUERY_THREADS
        finally:
            release.set()
            consumer.cancel()
            await asyncio.gather(queries, consumer, return_exceptions=True)


def test_a_query_does_not_put_the_servers_old_settings_back_into_force(site):
    def cluster(names):
        return {"alpha": {"hosts": [{"names": names, "cpu": 4, "ram": "8GiB"}]}}

    site.configure(clusters=cluster("n[1-2]"))
    port = site.settings["web"]["port"]
    with site.running("--only", "web"):
        wait_for(lambda: listening(port), "the server")
        site.configure(clusters=cluster("n[1-3]"))
        assert len(site.json("host-loads")) == 3
        with gridtide.connect(f"127.0.0.1:{port}") as python:
            assert len(python.host_loads()) == 3


def test_a_file_whose_name_is_not_utf8_can_be_written(lived, login, tmp_path_factory):
    for site in lived, login:
        folder = tmp_path_factory.mktemp("exports")
        site.run("export", "parquet", "--to", folder / "caf\udce9")
        site.run("export", "apel", "--month", "2023-11", "--to", folder / "ap\udce9")
        assert sorted(one.name for one in folder.iterdir()) == ["ap\udce9", "caf\udce9"]


def test_an_empty_mended_file_sends_nothing(lived, login):
    (empty := login.folder / "empty").touch()
    for site in lived, login:
        refused = site.run("dead-letters", "resend", "--all", "--mended", empty, status=2)
        assert "the file is empty" in refused.stderr


async def test_searches_keep_no_query_waiting_and_end_with_their_callers(site):
    sizes = np.random.default_rng(1).integers(100, 500, (300, 6))
    lines = (" ".join(map(str, [*row, 1])) for row in sizes)
    problem = "\n".join(["6", "1000 " * 6, "300", *lines]).encode()
    async with site.open() as app:
        asked = (PackCommand(file=io.BytesIO(problem), seconds=600) for _ in range(QUERY_THREADS))
        searches = asyncio.gather(*(anext(app.answer(one)) for one in asked))
        await asyncio.sleep(0.1)
        assert await app.compute(int) == 0
        assert not searches.done()
        searches.cancel()
        await asyncio.gather(searches, return_exceptions=True)
        await asyncio.wait_for(asyncio.to_thread(app.operator_threads.shutdown), 60)

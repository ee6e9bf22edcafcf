import asyncio
import json
import pickle
import re
import subprocess
import sys
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import polars as pl
import pytest

import gridtide
from pipeline.app.api import OPERATIONS
from pipeline.app.api.validation import model_of, result_type
from testbed.sites import ROOT

LISTS = ["jobs", "usage", "rank", "allocations", "host-loads", "budgets", "hosts", "alerts"]
LISTS += ["fabric changes", "fabric impact", "fabric counters", "nettest report", "dead-letters"]


@pytest.fixture(params=["open", "connect"])
def python(request, lived):
    place = lived.folder / "config.yaml" if request.param == "open" else lived.web.url
    with getattr(gridtide, request.param)(place) as site:
        yield site


@pytest.mark.parametrize("command", LISTS)
def test_a_method_gives_its_commands_json_as_attributes_and_as_a_frame(lived, python, command):
    rows = getattr(python, re.sub("[ -]", "_", command))()
    printed = lived.json(*command.split())
    assert [
        {key: row.model_dump(mode="json")[key] for key in printed[0]} for row in rows
    ] == printed
    frame = rows.to_polars()
    assert frame.height == len(printed)
    assert frame.columns == list(printed[0]) if printed else frame.width > 5


def test_a_frame_has_the_declared_types_even_where_every_value_is_null(python):
    frame = python.jobs(account="physics").to_polars()
    assert (frame["gpus"].dtype, frame["state"].dtype) == (pl.Int64, pl.String)
    assert json.loads(frame["extra"][0]) == {"a": [1]}
    assert python.jobs(account="nobody").to_polars().schema == frame.schema
    assert python.budgets().to_polars()["since"].to_list() == [date(2020, 1, 1)]


async def test_it_works_inside_a_running_event_loop_and_from_several_threads(python):
    [row] = python.usage(by=["account"], account="physics")
    assert (row.account, row.core_s) == ("physics", 10_800)
    asking = (asyncio.to_thread(python.usage, by="account", account="physics") for _ in range(4))
    assert await asyncio.gather(*asking) == [[row]] * 4


def test_pythons_own_values_are_understood(python):
    ended = datetime.fromtimestamp(1_700_000_000.001, UTC)
    assert len(python.jobs(since=ended, account="physics")) == 2
    # It is the 15th in the site's zone.
    assert len(python.jobs(since=date(2023, 11, 15), until="2023-11-16", account="physics")) == 3
    assert [one.host for one in python.hosts("n0001", "n000[2-3]", status={"DOWN"})] == ["n0002"]
    placed = python.allocate(f"a{id(python)}", cpu=1, ram="1GiB", time=timedelta(hours=1))
    assert (placed.status, placed.ram_bytes, placed.wall_s) == ("placed", 2**30, 3600)
    assert "no room" in python.resize(placed.id, cpu=999).refusal
    assert python.release(placed.id).status == "released"


def test_errors_have_the_same_types_here_and_from_a_server(python):
    with pytest.raises(gridtide.NotFound):
        python.release("never")
    with pytest.raises(gridtide.BadInput) as syntax:
        python.rank(jdl="\nRank = ;")
    assert syntax.value.line == 2
    with pytest.raises(gridtide.BadInput, match="nowhere: No such file"):
        python.ingest("nowhere")
    with pytest.raises(gridtide.Unconfirmed, match="Forget 3 runs"):
        python.forget(cluster="alpha", until="2024-01")
    with pytest.raises(gridtide.BadArgument, match="tasks"):
        python.pack()
    with pytest.raises(TypeError):
        python.usage("account")


def test_events_can_be_followed_and_notes_are_logged(python, jobs, tmp_path, caplog):
    (file := tmp_path / "jobs").write_text(jobs([10**9], account="other") + "{\n")
    [loaded] = python.ingest(file)
    assert (loaded.records, loaded.rejected) == (1, 1)
    assert f"{file}:2: " in caplog.text
    events = python.tail("accounting.jobs", from_start=True)
    assert next(event for event in events if event["account"] == "other")["cpus"] == 2


def test_a_site_that_stays_open_takes_up_an_edit_of_its_file(site):
    with gridtide.open(site.folder / "config.yaml") as python:
        assert python.rank() == []
        site.configure(clusters={"alpha": {"hosts": [{"names": "n1", "cpu": 4, "ram": "8GiB"}]}})
        site.run("allocate", "x", "--cpu", 4, "--ram", "1GiB")
        assert python.allocate("y", cpu=4).status == "waiting"
    with pytest.raises(gridtide.GridtideError, match="closed"):
        python.rank()


def test_on_kafka_it_says_when_the_results_lag(kafka_site, jobs, caplog):
    kafka_site.run("ingest", "-", stdin=jobs(range(3)))
    with gridtide.open(kafka_site.folder / "config.yaml") as python:
        assert python.usage()[0].jobs == 0
        assert "usage has 3 events to read" in caplog.text
        kafka_site.settle()
        assert python.usage()[0].jobs == 3


def test_every_declaration_has_its_types_and_its_help():
    for operation in OPERATIONS.values():
        assert operation.__doc__
        assert model_of(operation).model_json_schema()["additionalProperties"] is False
        assert "dict" not in str(result_type(operation)) or operation.command == "schema"


def test_the_manuals_examples_run_and_have_no_type_errors(lived, tmp_path):
    examples = re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs" / "api.md").read_text())
    script = tmp_path / "example.py"
    script.write_text("\n".join(examples).replace("https://gridtide.example.org", lived.web.url))
    subprocess.run([sys.executable, script], cwd=lived.folder, env=lived.env, check=True)
    script.write_text(script.read_text() + "gridtide.open().usage()[0].acount\n")
    checked = subprocess.run([sys.executable, "-m", "mypy", script], cwd=ROOT, capture_output=True)
    [error] = re.findall(rb"error: (.*)", checked.stdout)
    assert b'"UsageTotal" has no attribute "acount"' in error


def test_a_column_of_lists_has_its_type_when_all_are_empty(python):
    assert python.allocations().to_polars()["down_hosts"].dtype == pl.List(pl.String)
    assert python.rank(explain=True).to_polars()["hints"].dtype == pl.List(pl.String)


def test_tail_starts_at_the_call_and_not_at_the_first_event_asked_for(python):
    with pytest.raises(gridtide.BadConfig, match="no topic"):
        python.tail("nope")
    events = python.tail("allocation.requests")
    python.allocate(name := f"late{id(python)}", cpu=999)
    assert next(events)["id"] == name


@pytest.mark.parametrize(
    ("method", "arguments"),
    [
        ("rank", {"jdl": 'A = "\udcff";'}),
        ("jobs", {"limit": float("nan")}),
        ("ingest", {"files": "a\0b"}),
        ("fabric_accept", {"hosts": [], "yes": True}),
        ("export_apel", {"messages": []}),
    ],
)
def test_what_only_a_program_can_give_is_a_bad_argument(python, method, arguments):
    with pytest.raises(gridtide.BadArgument) as caught:
        getattr(python, method)(**arguments)
    copy = pickle.loads(pickle.dumps(caught.value))
    assert str(copy).startswith(f"{next(iter(arguments))}: ")


def test_a_closed_site_refuses(python):
    python.close()
    with pytest.raises(gridtide.GridtideError, match="closed"):
        python.budgets()


async def test_closing_a_site_ends_those_who_follow_it(site):
    with gridtide.open(site.folder / "config.yaml") as python:
        idle = python.tail("alerts")
        waiting = asyncio.create_task(asyncio.to_thread(list, python.tail("alerts")))
        await asyncio.sleep(0.2)
    with pytest.raises(gridtide.GridtideError, match="closed"):
        await waiting
    with pytest.raises(gridtide.GridtideError, match="closed"):
        next(idle)


def test_a_site_says_so_when_it_is_used_after_a_fork(site):
    program = "import gridtide, os\nsite = gridtide.open()\nos.wait() if os.fork() else site.jobs()"
    run = subprocess.run(
        [sys.executable, "-c", program],
        cwd=site.folder,
        capture_output=True,
        timeout=30,
        check=True,
    )
    assert b"opened before a fork" in run.stderr


def test_a_change_of_folder_loses_neither_the_file_nor_its_edits(
    site, tmp_path_factory, monkeypatch
):
    monkeypatch.chdir(site.folder)
    with gridtide.open() as python:
        monkeypatch.chdir(tmp_path_factory.mktemp("elsewhere"))
        opened = []
        for count in range(2, 8):
            hosts = [{"names": f"n[1-{count}]", "cpu": 4, "ram": "8GiB"}]
            site.configure(clusters={"alpha": {"hosts": hosts}})
            assert len(python.host_loads()) == count
            opened.append(len(list(Path("/proc/self/fd").iterdir())))
    assert opened[-1] < opened[1] + 8
    assert (site.folder / "data" / "last-config").resolve() == site.folder / "config.yaml"

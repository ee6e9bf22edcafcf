"""One set of settings is in force, whichever file a process is given."""

import shutil

import pytest
import yaml

import gridtide
from pipeline.app.config.in_force import SETTINGS
from pipeline.app.config.loading import load_config
from streams.clock import now_ms
from streams.sources.runner import SOURCES, SourceState
from streams.topic import ProducerBatch
from testbed.services.servers import wait_for
from testbed.sites import Site

CONSUMERS = "--only", "usage,health,rank,allocate"


def hosts(names):
    return {"alpha": {"hosts": [{"names": names, "cpu": 4, "ram": "8GiB"}]}}


def budget(granted):
    return {"budgets": [{"account": "astro", "granted": granted}]}


def other_file(site, name="other.yaml", **settings):
    (site.folder / name).write_text(yaml.safe_dump(site.settings | settings))
    return name


def host_count(site, *options):
    return len(site.json(*options, "host-loads"))


@pytest.mark.parametrize("clusters", [{}, hosts("n[1-9]")], ids=["none", "more"])
def test_a_query_with_another_file_changes_nothing(site, clusters):
    site.configure(clusters=hosts("n1"))
    for id_ in ("first", "second"):
        site.run("allocate", id_, "--cpu", 4, "--ram", "1GiB")
    done = site.run("--config", other_file(site, clusters=clusters), "rank")
    assert "alpha" in done.stdout
    assert "other.yaml are not in force" in done.stderr
    assert [row["status"] for row in site.json("allocations")] == ["waiting", "placed"]
    assert len(site.events("settings")) == 1


def test_a_variable_of_one_command_changes_nothing(site):
    site.run("usage")
    site.env["GRIDTIDE_TIMEZONE"] = "Asia/Tokyo"
    assert "config apply" in site.run("usage").stderr
    assert [event["settings"]["timezone"] for event in site.events("settings")] == ["UTC"]
    assert site.json("config", "apply") == [
        {"setting": "timezone", "old": "UTC", "new": "Asia/Tokyo"}
    ]


def test_a_running_site_takes_applied_settings_and_a_standby_does_not_take_them_back(
    each_site, serving
):
    site, request = each_site, ("--cpu", 1, "--ram", "1GiB", "--time", "10h", "--account", "astro")
    with serving(site, allocation=budget(5)) as client:
        site.run("allocate", "dear", *request, status=1)
        raised = other_file(site, allocation=budget(1000))
        change = {"setting": "allocation.budgets[0].granted", "old": 5, "new": 1000}
        assert site.json("config", "apply", raised, "--dry-run") == [change]
        assert site.json("budgets")[0]["left"] == 5
        assert site.json("config", "apply", raised) == [change]
        assert site.json("allocate", "paid", *request)["status"] == "placed"
        assert client.get("/api/budgets").json()[0]["left"] == 990
    assert "`gridtide config apply`" in site.run("run", "--once", *CONSUMERS).stderr
    assert site.json("budgets")[0]["left"] == 990
    assert {row["result"] for row in site.json("replay", "--verify")} == {"same"}


def test_starting_run_applies_a_new_file_unless_it_only_produces(each_site):
    site = each_site
    site.configure(clusters=hosts("n[1-2]"))
    site.run("run", "--once", *CONSUMERS)
    larger = other_file(site, clusters=hosts("n[1-3]"))
    site.run("--config", larger, "run", "--once", "--only", "sources")
    assert host_count(site) == 2
    site.run("--config", larger, "run", "--once", *CONSUMERS)
    assert host_count(site) == 3


def test_any_command_adopts_an_edit_of_the_file_that_was_last_applied(site):
    site.configure(clusters=hosts("n[1-2]"))
    assert host_count(site) == 2
    site.configure(clusters=hosts("n[1-3]"))
    assert host_count(site) == 3
    site.run("config", "apply", other_file(site, clusters=hosts("n[1-4]")))
    site.configure(clusters=hosts("n[1-5]"))
    assert host_count(site) == 4
    other_file(site, clusters=hosts("n[1-2]"))
    assert host_count(site) == 2


def test_a_site_keeps_its_own_file_when_its_folder_is_copied(site, tmp_path_factory):
    site.configure(data_dir="data", clusters=hosts("n[1-2]"))
    site.run("usage")
    copy = tmp_path_factory.mktemp("copy") / "site"
    site.folder = shutil.copytree(site.folder, copy, symlinks=True)
    site.configure(clusters=hosts("n[1-3]"))
    assert host_count(site) == 3


def test_settings_from_a_client_stay_until_the_sites_own_file_is_edited(site, serving):
    with serving(site) as client, gridtide.connect(client.url) as python:
        file = site.folder / other_file(site, timezone="Asia/Tokyo")
        assert [change.new for change in python.config_apply(file)] == ["Asia/Tokyo"]
        assert site.events("settings")[-1]["settings"]["timezone"] == "Asia/Tokyo"
        site.configure(clusters=hosts("n1"))
        assert len(python.host_loads()) == 1


async def test_the_log_gives_no_program_path_or_connection(site):
    secret = site.folder / "secret.jdl"
    secret.write_text("Rank = 1;")
    own = {"apel": {"site": "A", "outgoing": "spool"}}
    site.configure(usage=own, ranking={"slurm": {"sinfo": "own-sinfo"}}, web={"token": "sesame"})
    site.run("usage")
    assert not {"own-sinfo", "spool", "sesame"} & set(str(site.events("settings")).split("'"))
    foreign = {
        "usage": {"apel": {"site": "B", "outgoing": "/elsewhere"}},
        "ranking": {"slurm": [{"sinfo": ["foreign"]}], "max_matches": 7},
        "store": {"folder": "/elsewhere"},
    }
    reads_a_file = {"ranking": {"profiles": {"spy": {"file": str(secret)}}}}
    async with site.open() as app:
        events = [SETTINGS.event(at_ms=1, by="x", settings=s) for s in (foreign, reads_a_file)]
        await app.log.publish(SETTINGS.encode(events), ProducerBatch(SETTINGS, [b""], [b"{"]))
        await app.settings.refresh()
    config, own = app.config, load_config(site.folder / "config.yaml")
    assert (config.usage.apel.site, config.ranking.max_matches) == ("B", 7)
    assert not config.ranking.profiles
    assert config.usage.apel.outgoing == own.usage.apel.outgoing
    assert (config.ranking.slurm, config.store) == (own.ranking.slurm, own.store)


def test_a_running_source_follows_the_settings_in_force(site):
    (log := site.folder / "jobs.txt").write_text("JobID|User|Start|End|AllocCPUS|State\n")
    site.configure(accounting={"follow": [{"path": "jobs.txt", "every": 0.1}]})
    with site.running("--only", "sources"):
        wait_for(lambda: site.events("sources"), "the source")
        reported = site.events("sources")
        site.run("config", "apply", other_file(site, clusters=hosts("n1")))
        wait_for(lambda: site.events("sources") != reported, "its new start")
        with log.open("a") as file:
            file.write("1|ada|2026-01-01T00:00:00|2026-01-01T01:00:00|1|COMPLETED\n")
        assert wait_for(lambda: site.json("jobs"), "the job")[0]["cluster"] == "alpha"


def test_a_source_that_is_removed_leaves_the_status_everywhere(each_site):
    def sources(*options):
        return [row["state"] for row in site.json(*options, "status") if row["kind"] == "source"]

    site = each_site
    elsewhere = "--config", other_file(site)
    site.configure(accounting={"sacct": [{"command": "false"}]})
    site.run("run", "--once", "--only", "sources", status=None)
    assert sources() == sources(*elsewhere) == ["failing"]
    site.configure(accounting={})
    assert sources() == []
    site.run("run", "--once", "--only", "sources")
    assert sources(*elsewhere) == []


def test_apply_lists_each_key_that_comes_or_goes(site):
    site.configure(clusters={"beta": {}}, allocation=budget(5))
    site.run("usage")
    site.configure(clusters={"alpha": {"vos": ["atlas"]}}, allocation={})
    assert [tuple(row.values()) for row in site.json("config", "apply")][1:4] == [
        ("clusters.alpha.vos[0]", None, "atlas"),
        ("allocation.budgets[0].account", "astro", None),
        ("allocation.budgets[0].granted", 5, None),
    ]


def test_another_sites_file_is_not_applied(site, tmp_path_factory):
    (other := Site(tmp_path_factory.mktemp("other"), in_process=True)).run("usage")
    on_kafka = other_file(site, kafka={"bootstrap_servers": "127.0.0.1:1"})
    for file in (other.folder / "config.yaml", on_kafka):
        assert "the file of the site" in site.run("config", "apply", file, status=2).stderr


def test_a_worker_whose_file_has_no_settings_wipes_none(each_site):
    site = each_site
    bare = other_file(site, "bare.yaml")
    site.configure(clusters=hosts("n[1-2]"))
    site.run("run", "--once", *CONSUMERS)
    assert "not in force" in site.run("--config", bare, "run", "--once", *CONSUMERS).stderr
    assert host_count(site) == 2


def test_settings_that_only_the_journal_has_count_as_replaced(site):
    for names in ("n1", "n[1-2]"):
        site.configure(clusters=hosts(names))
        site.run("run", "--once")
    site.run("log", "export", "all.jsonl")
    lines = (site.folder / "all.jsonl").read_text().splitlines(keepends=True)
    without = "".join(line for line in lines if not line.startswith('{"topic":"settings"'))
    site.configure(data_dir="moved")
    site.run("log", "import", "-", stdin=without)
    stale = other_file(site, clusters=hosts("n1"))
    assert "not in force" in site.run("--config", stale, "run", "--once").stderr
    assert host_count(site, "--config", stale) == 2


def test_a_long_lived_process_does_not_undo_the_edit_of_a_profiles_file(site):
    (jdl := site.folder / "wide.jdl").write_text("CpuNumber = 1;")
    site.configure(clusters=hosts("n1"), ranking={"profiles": {"wide": {"file": "wide.jdl"}}})
    with gridtide.open(site.folder / "config.yaml") as python:
        assert python.rank(profile="wide")
        jdl.write_text("CpuNumber = 100;")
        site.run("config", "apply")
        assert not python.rank(profile="wide")


def test_an_edit_that_points_the_own_file_at_another_site_is_not_adopted(site):
    site.configure(clusters=hosts("n[1-2]"))
    site.run("usage")
    old = other_file(site)
    site.configure(data_dir="second", clusters=hosts("b1"))
    assert host_count(site, "--config", old) == 2


def test_an_edit_is_adopted_with_the_variables_that_were_applied(site):
    site.env["GRIDTIDE_TIMEZONE"] = "Asia/Tokyo"
    site.run("run", "--once")
    site.env["GRIDTIDE_TIMEZONE"] = "Europe/Oslo"
    site.configure(clusters=hosts("n1"))
    assert host_count(site) == 1
    assert site.events("settings")[-1]["settings"]["timezone"] == "Asia/Tokyo"


async def test_a_source_with_a_slow_clock_is_running(site):
    state = SourceState(name="far", at_ms=now_ms() - 180_000, origin="collector:/etc/config.yaml")
    async with site.open() as app:
        await app.log.publish(SOURCES.encode([state]))
    assert [row["state"] for row in site.json("status") if row["name"] == "far"] == ["ok"]

"""The commands, as a user runs them."""

import csv
import io
import json
import subprocess
from unittest import mock

import polars as pl
import pytest

from pipeline.accounting.events import JOBS
from streams.log.protocols import partition_of
from streams.runtime import store_check
from streams.topic import ProducerBatch
from testbed.sites import GRIDTIDE

MARCH_MS = 1_772_323_200_000
HOUR_MS = 3_600_000


def job(number, hours=12, **fields):
    """It ends so many hours into March 2026."""
    least = {"cluster": "alpha", "job_id": str(number), "ended_ms": MARCH_MS + hours * HOUR_MS}
    return least | {"user": "ann", "account": "p", "cpus": 2, "wall_s": 3600} | fields


async def publish(site, *jobs, partition=None, settle=True):
    keys = [b"" if partition is not None else one["cluster"].encode() for one in jobs]
    values = [json.dumps(one).encode() for one in jobs]
    async with site.open() as app:
        await app.log.publish(ProducerBatch(JOBS, keys, values, partition=partition))
    if settle:
        site.settle()


def figures(site, key, figure):
    return {row[key]: row[figure] for row in site.json("usage", "--by", key)}


async def test_strays_forgetting_and_a_new_zone_all_survive_replay(each_site):
    site = each_site
    elsewhere = (partition_of(b"alpha", 4) + 1) % 4
    await publish(site, job(1), job(2, 20), job(2, 20), job(3, cluster="oops"), partition=elsewhere)
    assert figures(site, "cluster", "jobs") == {"alpha": 2, "oops": 1}

    assert site.json("forget", "--cluster", "oops", "--yes")[0]["jobs"] == 1
    site.configure(timezone="Asia/Tokyo")
    site.settle()
    assert "gridtide rebuild" in site.run("usage", status=2).stderr
    assert site.json("rebuild") == [{"cluster": "alpha", "from": "UTC", "to": "Asia/Tokyo"}]
    site.settle()
    assert figures(site, "day", "core_s") == {"2026-03-01": 7200, "2026-03-02": 7200}
    site.run("replay", "--verify")


async def test_forget_does_nothing_unasked_and_says_when_nothing_matches(site):
    await publish(site, job(1))
    assert "--yes" in site.run("forget", "--cluster", "alpha", status=2, stdin="").stderr
    site.run("forget", "--cluster", "alpha", "--until", "2026-03-01", "--yes", status=1)
    assert site.json("usage")[0]["jobs"] == 1


async def test_jobs_are_listed_latest_first_across_clusters(site):
    await publish(site, *(job(n, n, cluster="ab"[n % 2], user=f"={n % 3}") for n in range(60)))
    assert [run["job_id"] for run in site.json("jobs", "--limit", 3)] == ["59", "58", "57"]
    chosen = site.run("jobs", "--user", "=0", "--until", "2026-03-01T06:00", "-o", "csv").stdout
    rows = csv.DictReader(io.StringIO(chosen))
    assert [(row["job_id"], row["user"]) for row in rows] == [("3", "'=0"), ("0", "'=0")]
    assert len(site.json("jobs")) == 60
    assert "latest 50" in site.run("jobs").stderr


async def test_a_reader_that_stops_early_causes_no_complaint(site):
    await publish(site, *map(job, range(5000)))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    command = [GRIDTIDE, "jobs", "-o", "csv"]
    with subprocess.Popen(command, cwd=site.folder, env=site.env, **pipes) as process:
        assert process.stdout.readline().startswith(b"cluster,")
        process.stdout.close()
        assert process.stderr.read() == b""


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("usage", "--by", "week"), "week is none of cluster"),
        (("jobs", "--since", "2026-03", "--until", "2026-02"), "later than --since"),
        (("export", "apel"), "usage.apel.site"),
    ],
)
def test_wrong_usage_is_explained(site, arguments, message):
    assert message in site.run(*arguments, status=2).stderr


async def test_parquet_holds_what_jobs_lists(each_site):
    await publish(each_site, job(1, state="failed", started_ms=MARCH_MS), job(2, 13, subjob=True))
    assert each_site.json("export", "parquet") == [{"file": "jobs.parquet", "jobs": 2}]
    exported = pl.read_parquet(each_site.folder / "jobs.parquet").to_dicts()
    assert exported[::-1] == each_site.json("jobs")
    refusal = each_site.run("export", "parquet", "--to", "absent/jobs.parquet", status=1)
    assert "cannot write absent/jobs.parquet" in refusal.stderr


def messages(folder):
    """The records of each message, by its header."""
    found = {}
    for path in sorted(folder.glob(f"{'[0-9a-f]' * 8}/{'[0-9a-f]' * 14}")):
        header, body = path.read_text().split("\n", 1)
        records = body.removesuffix("%%\n").split("%%\n")
        lines = (record.splitlines() for record in records)
        found.setdefault(header, []).append([dict(x.split(": ", 1) for x in r) for r in lines])
    return found


async def test_apel_messages_cover_the_utc_month(site):
    cluster = {"submit_host": "ce.example.org", "score": 12.5}
    vos = {"p": "/atlas/de/Role=production"}
    apel = {"site": "EXAMPLE", "outgoing": "ssm", "clusters": {"alpha": cluster}, "vos": vos}
    site.configure(timezone="Asia/Tokyo", usage={"apel": apel})
    await publish(
        site,
        *(job(n, cpu_s=7000.4) for n in range(1000)),
        job("last", 31 * 24 - 1, account="own", user="x\nSite: OTHER\n%%"),
        job("february", -1),
        job("part", subjob=True),
        job("unlisted", cluster="beta"),
    )
    done = site.run("export", "apel", "--month", "2026-03", "--messages", "job,summary,sync")
    assert "CPU time of 1 " in done.stderr
    assert "1 jobs of beta are left out" in done.stderr
    found = messages(site.folder / "ssm")
    full, (last,) = found["APEL-individual-job-message: v0.3"]
    assert len(full) == 1000
    assert (last["Site"], last["InfrastructureType"]) == ("EXAMPLE", "local")
    assert int(last["EndTime"]) - int(last["StartTime"]) == 3600
    ((grid, _),) = found["APEL-summary-job-message: v0.2"]
    shared = {"Site": "EXAMPLE", "SubmitHost": "ce.example.org", "Month": "3", "Year": "2026"}
    assert grid == shared | {
        "VO": "atlas",
        "VOGroup": "/atlas/de",
        "VORole": "Role=production",
        "InfrastructureType": "grid",
        "ServiceLevelType": "HEPscore23",
        "ServiceLevel": "12.5",
        "NodeCount": "0",
        "Processors": "2",
        "EarliestEndTime": "1772366400",
        "LatestEndTime": "1772366400",
        "WallDuration": "3600000",
        "CpuDuration": "7000000",
        "NumberOfJobs": "1000",
    }
    assert found["APEL-sync-message: v0.1"] == [[shared | {"NumberOfJobs": "1001"}]]
    site.run("export", "apel", "--month", "2025-01", status=1)


@pytest.mark.parametrize("score", [None, 0.0001, 1e7])
async def test_apel_is_sent_nothing_without_a_score_that_it_can_hold(site, score):
    clusters = {"alpha": {"score": 10}, "beta": {"score": score}, "idle": {}}
    site.configure(usage={"apel": {"site": "EXAMPLE", "outgoing": "ssm", "clusters": clusters}})
    await publish(site, job(1), job(2, cluster="beta"))
    for kinds in "summary,sync", "job":
        done = site.run("export", "apel", "--month", "2026-03", "--messages", kinds, status=2)
        assert "usage.apel.clusters.beta.score: " in done.stderr
        assert "idle" not in done.stderr
    assert not (site.folder / "ssm").exists()


async def test_apel_gets_every_job_in_values_that_its_database_holds(each_site):
    site = each_site
    clusters = {
        "alpha": {"score": 10.0001, "submit_host": "ce"},
        "beta": {"score": 10, "submit_host": "CE"},
    }
    site.configure(usage={"apel": {"site": "EXAMPLE", "outgoing": "ssm", "clusters": clusters}})
    jobs = (
        job(1, user="zo\u00eb", queue="q" * 101, cpu_s=2**31),
        job(1, cluster="beta"),
        job("null"),
        *(job("\u00e9" * 100 + end) for end in "ab"),
    )
    await publish(site, *(one | {"cpus": None} for one in jobs))
    done = site.run("export", "apel", "--month", "2026-03", "--messages", "job,summary,sync")
    assert "CPU time of 1 jobs is over" in done.stderr
    assert "take 2 jobs for others" in done.stderr
    found = messages(site.folder / "ssm")
    [records] = found["APEL-individual-job-message: v0.3"]
    by_id = {record["LocalJobId"]: record for record in records}
    assert sorted(map(len, by_id.keys() - {"1", "1@beta", "null@alpha"})) == [255, 255]
    assert all(value.isascii() for record in records for value in record.values())
    first = by_id["1"]
    assert (first["LocalUserId"], len(first["Queue"])) == ("zo\\xeb", 100)
    assert (first["CpuDuration"], first["Processors"]) == (str(2**31 - 1), "0")
    [[summary]], [[sync]] = (found[name] for name in sorted(found)[1:])
    assert (summary["CpuDuration"], summary["NumberOfJobs"]) == (str(2**31), "5")
    assert sync["NumberOfJobs"] == "5"


async def test_nothing_is_exported_while_usage_lags(kafka_site, monkeypatch):
    monkeypatch.setattr(store_check, "PATIENCE_S", 0.1)
    site = kafka_site
    site.configure(usage={"apel": {"site": "EXAMPLE", "outgoing": "ssm"}})
    await publish(site, job(0))
    await publish(site, *map(job, range(1000)), settle=False)
    site.run("export", "apel", "--month", "2026-03", status=3)
    site.run("export", "parquet", status=3)
    assert not {"ssm", "jobs.parquet"} & {path.name for path in site.folder.iterdir()}


async def test_an_export_through_a_server_waits_for_usage(each_site, serving):
    with serving(each_site) as client:
        for count in 1, 1000:  # the second come while the worker rests
            await publish(each_site, *map(job, range(count)), settle=False)
            assert each_site.json("--server", client.url, "export", "parquet")[0]["jobs"] == count


def test_a_file_of_jobs_at_impossible_times_names_their_lines(site):
    jobs = job(1), job(2, ended_ms=7 * 10**12), job(3, ended_ms=MARCH_MS // 1000)
    done = site.run("ingest", "-", stdin="\n".join(map(json.dumps, jobs)), status=1)
    assert "stdin:2: it ends more than a day from now" in done.stderr
    assert "stdin:3: it ends in 1970" in done.stderr
    trace = "1 0 5 60 2" + " -1" * 13 + "\n"  # without a start, its times count from 1970
    site.run("ingest", "-", "--cluster", "trace", stdin=trace)
    assert figures(site, "cluster", "jobs") == {"alpha": 1, "trace": 1}


@pytest.mark.parametrize(("days", "counted"), [(3616, 0), (400, 300)])
async def test_the_longest_jobs_take_little_memory_and_time(site, days, counted):
    names = ({"user": f"u{n}", "account": f"a{n}"} for n in range(300))
    await publish(site, *(job(n, wall_s=days * 86_400, **own) for n, own in enumerate(names)))
    timed = ["/usr/bin/time", "--format", "%U %S %M", GRIDTIDE, "run", "--once"]
    done = subprocess.run(timed, cwd=site.folder, env=site.env, capture_output=True, check=True)
    user_s, system_s, peak_kb = map(float, done.stderr.splitlines()[-1].split())
    assert user_s + system_s < 25
    assert peak_kb < 700_000
    assert site.json("usage")[0]["jobs"] == counted


async def test_a_query_with_a_slow_clock_rejects_no_job(site):
    await publish(
        site,
        job(1, submitted_ms=MARCH_MS // 1000),
        job(2, wall_s=10**8, started_ms=MARCH_MS - 1),
        settle=False,
    )
    with mock.patch("streams.worker.now_ms", return_value=MARCH_MS - 365 * 86_400_000):
        site.run("usage")
    assert [(row["job_id"], row["submitted_ms"]) for row in site.json("jobs")] == [("1", None)]
    assert {row["result"] for row in site.json("replay", "--verify")} == {"same"}

"""The same jobs, loaded again after the settings that name them have changed."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from tests.accounting.formats.samples import file_of

HEADER = "JobID|User|Account|NCPUS|Submit|Start|End"


def row(job_id, hour=10, user="ann", account="p"):
    times = (f"2026-03-02T{at:02}:00:00" for at in (1, hour, hour + 1))
    return "|".join([str(job_id), user, account, "2", *times])


def load(site, *rows, options=(), header=HEADER):
    """It does not wait for the consumer."""
    (site.folder / "jobs.psv").write_text("\n".join([header, *rows, ""]))
    return site.run("ingest", "jobs.psv", *options).stderr


def counts(site):
    site.settle()
    return {line["cluster"]: line["jobs"] for line in site.json("usage", "--by", "cluster")}


def test_jobs_count_once_under_a_new_name_and_zone_and_can_be_moved(each_site):
    site = each_site
    load(site, row(1), row(2))
    site.configure(clusters={"alpha": {}})
    site.run("config", "apply")
    assert "1 of its jobs were loaded before" in load(site, row(2), row(3))
    site.configure(clusters={"alpha": {"timezone": "Asia/Tokyo"}})
    site.run("config", "apply")
    every = row(1, account="q"), row(2), row(3), row(4)
    advice = load(site, *every)
    assert counts(site) == {"default": 2, "alpha": 2}
    assert [job["cluster"] for job in site.json("jobs", "--account", "q")] == ["default"]

    for command in re.findall("`gridtide (.*?)`", advice):
        site.run(*shlex.split(command), "--yes")
    assert "loaded before" not in load(site, *every)
    assert counts(site) == {"alpha": 4}
    assert {job["ended_ms"] for job in site.json("jobs")} == {1_772_416_800_000}  # 11:00 in Tokyo


@pytest.mark.parametrize(
    ("settings", "options", "expected"),
    [
        ({"clusters": {"beta": {}}}, (), {"alpha": 1}),
        ({"clusters": {"alpha": {}, "beta": {}}}, (), {"alpha": 1}),
        ({"timezone": "America/Lima"}, ("--cluster", "alpha"), {"alpha": 1}),
        ({}, ("--timezone", "Asia/Kolkata"), {"alpha": 1}),
        ({}, ("--cluster", "beta"), {"alpha": 1, "beta": 1}),
    ],
)
def test_only_a_cluster_that_the_user_names_makes_a_new_job(site, settings, options, expected):
    site.configure(clusters={"alpha": {}})
    load(site, row(1))
    site.configure(**settings)
    load(site, row(1), options=options)
    site.run("rebuild")
    assert counts(site) == expected


def test_other_jobs_with_the_same_ids_are_all_counted(site):
    load(site, row(1), row(2), row(3))
    site.configure(clusters={"alpha": {"timezone": "Europe/Berlin"}})
    requeued, reused = row(1, hour=11), row(2, user="bob")  # the first ends at the same instant
    assert not load(site, requeued, reused)
    for name in "bc":
        assert not load(site, f"{row(4)}|{name}", header=f"{HEADER}|Cluster")
    assert counts(site) == {"default": 3, "alpha": 2, "b": 1, "c": 1}


def test_exact_times_are_matched_with_local_ones_that_were_misread(site):
    load(site, row(1))
    site.configure(clusters={"alpha": {"timezone": "Asia/Tokyo"}})
    load(site, "1|ann|p|2|1772380800|1772413200|1772416800|alpha", header=f"{HEADER}|Cluster")
    assert counts(site) == {"default": 1}


def test_a_followed_document_is_not_counted_again_under_a_new_name(site):
    site.configure(accounting={"follow": [{"path": "history.xml"}]})
    for count in 2, 3:
        (site.folder / "history.xml").write_text(file_of("loadleveler", count))
        site.run("run", "--once")
        site.configure(clusters={"alpha": {}})
    assert counts(site) == {"default": 2, "alpha": 1}


@pytest.mark.parametrize("store_is_lost", [False, True])
def test_what_the_release_recorded_keeps_its_totals_and_is_known_again(site, store_is_lost):
    """It was given jobs 1 and 2, a correction of 1, both again, and a correction of 2.

    The cluster `odd` has a job of 2191, one of 1970 and one of 463 days. All are synthetic.
    """
    shutil.unpack_archive(Path(__file__).with_name("released") / "0.1.0.tar.xz", site.folder)
    if store_is_lost:
        (site.folder / "data" / "usage.sqlite").unlink()

    def totals():
        return {line["account"]: line["core_s"] for line in site.json("usage", "--by", "account")}

    recorded = {"p": 2 * 3600, "q": 8 * 3600, None: 40_007_200}
    assert totals() == recorded
    site.configure(clusters={"alpha": {"timezone": "Asia/Tokyo"}})
    load(site, row(1), row(2))
    assert totals() == recorded
    site.run("replay", "--verify")

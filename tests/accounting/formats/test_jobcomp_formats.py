import json
from itertools import permutations

import pytest

from testbed.sites import public_data
from tests.accounting.formats.reading import has, read
from tests.accounting.formats.samples import END, START, jobcomp, jobcomp_filetxt


def test_jobcomp_leaves_the_wall_time_to_sacct_which_knows_of_suspension():
    has(read(jobcomp()).job, wall_s=None, started_ms=START * 1000)
    has(read(jobcomp(**{"@start": None})).job, wall_s=3600)


def test_a_deeply_nested_value_costs_only_its_own_line():
    reading = read(jobcomp(1).replace('"sim"', "[" * 1010 + "]" * 1010) + jobcomp(2))
    assert (reading.ids, reading.reasons) == (["2"], ["f:1: it is nested too deeply"])


def test_jobcomp_start_events_are_passed_over():
    reading = read(jobcomp(1, **{"@end": None, "state": "RUNNING"}) + jobcomp(2))
    assert (reading.ids, reading.upload.passed_over.total()) == (["2"], 1)


def test_jobcomp_messages_may_be_indented():
    text = "".join(json.dumps(json.loads(jobcomp(n)), indent=2) for n in (1, 2))
    assert read(text).ids == ["1", "2"]


@pytest.mark.parametrize("format_name", ["jobcomp", "jsonl"])
def test_a_batch_script_reaches_neither_events_nor_dead_letters(format_name):
    reading = read(jobcomp(1) + jobcomp(2, **{"@end": "never"}) + jobcomp(3)[:-4], format_name)
    assert len(reading.letters) >= 2
    assert "hunter2" not in repr((reading.jobs, reading.letters))


def test_a_job_that_never_started_is_passed_over_where_it_may_be_a_whole_array():
    waiting = {"state": "CANCELLED", "nodes": None, "@start": "2024-03-01T11:00:00", "elapsed": 0}
    reading = read(
        jobcomp(1, **waiting)
        + jobcomp(2, array_job_id=1, array_task_id=5, **waiting)
        + jobcomp(3, comment="gridtide:a", **waiting)
    )
    assert (reading.ids, reading.upload.passed_over.total()) == (["1_5", "3"], 1)
    assert read(jobcomp_filetxt(state="CANCELLED", nodes="(null)")).upload.passed_over.total() == 1


def test_a_job_that_waited_in_the_queue_counts_unless_something_shows_an_array():
    waited = {"state": "CANCELLED", "nodes": None, "@eligible": "2024-03-01T09:00:00"}
    reading = read(
        jobcomp(1, **waited)
        + jobcomp(2, std_out="run-%A_%a.out", **waited)
        + jobcomp(3, **waited)
        + jobcomp(4, array_job_id=3, array_task_id=0)
    )
    assert reading.ids == ["1", "3_0"]


def test_slurms_own_messages_alone_give_saccts_runs():
    sacct, messages = (
        read(public_data(f"accounting/slurm/26.05/{name}").read_bytes())
        for name in ("sacct.psv", "jobcomp.jsonl")
    )
    assert sorted(messages.ids) == sorted(sacct.ids)


@pytest.mark.parametrize(
    ("sluid", "started_ms"), [("s1", START * 1000), ("s2", None), (None, None)]
)
def test_a_resized_run_has_its_right_start_or_none(sluid, started_ms):
    times = {
        "@eligible": "2024-03-01T09:58:20",
        "@queue_wait": 100,
        "@start": "2024-03-01T11:00:00",
    }
    message = jobcomp(state="RESIZING", elapsed=7200, sluid=sluid, original_sluid="s1", **times)
    has(read(message).job, started_ms=started_ms, wall_s=None, state="requeued")


def test_slurms_own_messages_and_sacct_give_the_same_totals_in_any_order(site):
    files = ("sacct.psv", "sacct.json", "jobcomp.jsonl")
    for number, order in enumerate(permutations(files)):
        paths = (public_data(f"accounting/slurm/26.05/{name}") for name in order)
        site.run("ingest", "--cluster", f"c{number}", *paths)
    jobs = site.json("jobs", "--limit", "200")
    for number in range(6):
        runs = [job for job in jobs if job["cluster"] == f"c{number}"]
        assert (len(runs), sum(job["core_s"] or 0 for job in runs)) == (22, 250)
        assert all(job["started_ms"] < job["ended_ms"] for job in runs if job["job_id"] == "23")


def test_filetxt_gives_the_whole_record_in_local_time():
    line = jobcomp_filetxt(9, state="PENDING", more=" ArrayJobId=7 ArrayTaskId=0")
    job = read(line, timezone="Europe/Paris").job
    has(job, job_id="7_0", ended_ms=(END - 3600) * 1000, state="requeued", cluster="default")
    has(job, user="alice", group="phys", account="phys", queue="main", hosts="n1", exit_code=0)
    has(job, requested_wall_s=7200, nodes=1, gpus=2, ram_bytes=8 * 2**30)


@pytest.mark.parametrize("text", ["a b", "a\n# b\nc", "x ProcCnt=1 UserId=bob(2) Account=other"])
def test_filetxt_names_and_folders_may_hold_anything(text):
    folder = text.replace("\n# b", "")
    reading = read(f"# saved\n{jobcomp_filetxt(1, text, folder=folder)}{jobcomp_filetxt(2)}")
    assert (reading.ids, reading.reasons) == (["1", "2"], [])
    has(reading.jobs[0], name=text, cpus=4, user="alice", account="phys")


def test_filetxt_of_older_versions_ends_with_the_folder():
    has(read(jobcomp_filetxt().partition("ReservationName")[0] + "\n").job, cpus=4, account=None)

"""Real files from other people give the answers that come with them."""

import json

import pytest

from testbed.sites import public_data
from tests.accounting.formats.reading import has, read


def public(path):
    return read(public_data(f"accounting/{path}").read_bytes())


def expected(path):
    found = json.loads(public_data(f"accounting/{path}.expected.json").read_text())
    return list(found.values()) if isinstance(found, dict) and "type" not in found else found


@pytest.mark.parametrize(
    ("path", "format_name", "jobs", "core_s"),
    [
        ("swf/CTC-SP2-1996-3.1-cln.swf.gz", "swf", 77_222, 8_334_848_002),
        ("swf/KTH-SP2-1996-2.1-cln.swf.gz", "swf", 28_476, 2_016_591_520),
        ("slurm/xdmod/phillips.log", "sacct", 4285, 42_364_758),
        ("slurm/xdmod/accounting-logs-with-job-arrays.log", "sacct", 17, 17 * 256 * 259_200),
        ("slurm/xdmod/unknown-job-state.log", "sacct", 2, 12 * 81_142),
        ("slurm/22.05/sacct.psv", "sacct", 13, 14),
        ("slurm/22.05/sacct_duplicates.psv", "sacct", 14, 22),
        ("slurm/22.05/sacct_unitsep_epoch.txt", "sacct", 14, 22),
        ("slurm/22.05/sacct_state_cancelled.psv", "sacct", 3, 8),
        ("slurm/22.05/sacct.json", "sacct-json", 14, 22),
        ("slurm/json/slurm_21_8_8.json", "sacct-json", 1, 4 * 86_301),
        ("slurm/json/slurm_22_5_9.json", "sacct-json", 1, 96 * 124_403),
    ],
)
def test_totals(path, format_name, jobs, core_s):
    reading = public(path)
    assert (reading.upload.format.name, reading.reasons) == (format_name, [])
    assert reading.totals() == (jobs, core_s)


@pytest.mark.parametrize(
    ("path", "jobs", "unfinished"),
    [
        ("slurm/22.05/sacct_live.psv", 10, 3),
        ("slurm/xdmod/non-ended-job-state.log", 0, 2),
        ("slurm/json/slurm_23_2_6.json", 0, 1),
        ("slurm/json/slurm_23_11_5.json", 0, 1),
    ],
)
def test_unfinished_jobs_are_counted_and_not_loaded(path, jobs, unfinished):
    reading = public(path)
    assert (len(reading.jobs), reading.reasons) == (jobs, [])
    assert reading.upload.passed_over.total() == unfinished


def test_sacct_without_times_is_refused_with_a_command_that_would_do():
    [reason] = public("slurm/22.05/sacct_plain.txt").reasons
    assert "no End column" in reason
    assert "sacct --allusers" in reason


def test_slurms_text_and_json_agree_on_every_field_that_both_know():
    def runs(path):
        return {(job["job_id"], job["ended_ms"]): job for job in public(path).jobs}

    text = runs("slurm/22.05/sacct_duplicates.psv")
    for other in ("slurm/22.05/sacct.json", "slurm/22.05/sacct_unitsep_epoch.txt"):
        assert runs(other).keys() == text.keys()
        for key, job in runs(other).items():
            has(text[key], **{name: value for name, value in job.items() if value is not None})


@pytest.mark.parametrize(
    ("path", "theirs"),
    [
        ("slurm/xdmod/accounting-logs", ("user_name", "partition_name", "elapsed", "job_name")),
        ("gridengine/sge", ("owner", "qname", "ru_wallclock", "job_name")),
        ("gridengine/uge", ("owner", "qname", "ru_wallclock", "job_name")),
    ],
)
def test_fields_are_those_that_xdmod_reads(path, theirs):
    for job, known in zip(public(f"{path}.log").jobs, expected(path), strict=True):
        user, queue, wall, name = (known[key] for key in theirs)
        has(job, user=user, queue=queue or None, wall_s=float(wall), name=name)


def test_pbs_fields_are_those_that_xdmod_reads():
    path = "pbs/xdmod/accounting-logs"
    jobs = public(f"{path}.log").jobs
    for job, known in zip(jobs, expected(path), strict=True):
        has(job, job_id=known["job_id"], user=known["user"], ended_ms=int(known["end"]) * 1000)
    assert [job["cpus"] for job in jobs] == [32, 32, 4, 65, 12, 28, 28, 28, 48]
    assert [job["gpus"] for job in jobs] == [None] * 5 + [1, 4, 2, 4]
    assert [job["wall_s"] for job in jobs] == [2197, 2197, 9349, 0, 0, None, 8407, None, 36_066]


@pytest.mark.parametrize("name", ["accounting-logs", "utf8-multibyte-chars"])
def test_lsf_is_read_past_its_counted_lists(name):
    job = public(f"lsf/xdmod/{name}.log").jobs[0]
    has(job, job_id="404717", cpus=128, nodes=8, wall_s=40_368, requested_wall_s=43_200)
    has(job, account="anonproject", cpu_s=5_794_523.29, state="completed")


@pytest.mark.parametrize("name", [*(f"JobUsageRecord0{n}" for n in "123"), "UsageRecord01"])
def test_usage_records_are_what_gracc_reads(name):
    known = expected(f"ogf-ur/{name}")
    has(
        public(f"ogf-ur/{name}.xml").job,
        job_id=known["LocalJobId"],
        user=known["LocalUserId"],
        account=known["ProjectName"],
        wall_s=known["WallDuration"],
        cpu_s=known["CpuDuration"] or None,
        cpus=int(known["Processors"]),
    )


def _described(reading):
    """A job by the words that the cases use."""
    if not reading.jobs:
        return {"pending_tasks": reading.upload.passed_over.total(), "charge": 0}
    job = reading.job
    core_s = (job["cpus"] or 0) * (job["wall_s"] or 0)
    return job | {
        "allocated_core_s": core_s,
        "charge": core_s,
        "cores": job["cpus"],
        "end": job["ended_ms"] / 1000,
        "job": job["job_id"],
        "keep": True,
        "limit": job["requested_wall_s"],
        "start": job["started_ms"] and job["started_ms"] / 1000,
        "state": job["state"] and job["state"].upper(),
    }


def test_faults_reported_against_other_parsers_are_avoided():
    for line in public_data("accounting/cases.jsonl").read_text().splitlines():
        case = json.loads(line)
        kind, _, columns = case["format"].partition(":")
        text = case["input"]
        # Some cases have only the fields that they are about, and no identity.
        if columns and "End" not in columns:
            columns, text = f"{columns},End", f"{text}|2024-03-01T11:00:00"
        if kind == "classad":
            text = f"ClusterId = 7\n{text}"
        case["expected"].pop("acceptable", None)
        has(_described(read(text, columns=columns or None)), **case["expected"])


def test_htcondors_history_and_its_json_give_the_same_jobs():
    text, other = (
        {job["job_id"]: job for job in public(f"htcondor/{name}").jobs}
        for name in ("history", "history.json")
    )
    assert text == other
    assert {name: job["cpus"] for name, job in text.items()} == {
        "2.0": 1,
        "3.0": 1,
        "4.0": 1,
        "5.0": 0,
    }

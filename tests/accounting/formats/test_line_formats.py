"""What is particular to PBS, Grid Engine, LSF, HTCondor and SWF."""

import pytest

from pipeline.accounting.formats.shared import lines
from tests.accounting.formats.reading import has, read
from tests.accounting.formats.samples import END, file_of, gridengine, htcondor, lsf, pbs, swf


def test_pbs_counts_reruns_and_array_tasks_but_not_their_parent():
    reading = read(pbs(7, "Q") + pbs(7, "R") + pbs("8[1]") + pbs("8[]"))
    assert [(job["job_id"], job["state"]) for job in reading.jobs] == [
        ("7", "requeued"),
        ("8[1]", "completed"),
    ]
    assert reading.upload.passed_over.total() == 2


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ('account="a b user=eve"', {"account": "a b user=eve", "user": "alice"}),
        ("project=_pbs_project_default", {"account": None}),
        ("Exit_status=271", {"state": "cancelled"}),
        (
            "Exit_status=271 Resource_List.walltime=3600",
            {"state": "timeout", "requested_wall_s": 3600},
        ),
        ("Resource_List.nodes=2:ppn=2:gpus=2+big:gpus=1", {"gpus": 5}),
        (
            "Resource_List.mem=2gb resources_used.mem=8kb",
            {"ram_bytes": 2**31, "extra": {"max_rss_bytes": 8192}},
        ),
    ],
)
def test_pbs_notation(more, expected):
    has(read(pbs(more=more)).job, **expected)


def test_the_hosts_of_a_very_large_job_are_folded():
    hosts = "+".join(f"node{n:05}/0*2" for n in range(10_000))
    has(
        read(pbs().replace("n1/0*4", hosts)).job,
        hosts="node[00000-09999]",
        nodes=10_000,
        cpus=20_000,
    )


def test_grid_engine_counts_a_job_with_several_rows_once():
    reading = read(
        gridengine(failed=26, times="0:0") + gridengine(pe_task="1.n1") + gridengine(task=3)
    )
    assert [(job["job_id"], job["subjob"]) for job in reading.jobs] == [
        ("7/1.n1", True),
        ("7.3", None),
    ]
    assert reading.upload.passed_over == {"attempts that failed to start": 1}
    has(reading.jobs[1], requested_wall_s=7200, gpus=2, ram_bytes=4096, cpu_s=1800)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        (
            {},
            {
                "hosts": "n1,n2",
                "cpu_s": 12,
                "wall_s": 3600,
                "requested_wall_s": 7200,
                "account": "phys",
            },
        ),
        ({"index": 3}, {"job_id": "7[3]"}),
        ({"status": 32, "wait_status": 3 << 8}, {"state": "failed", "exit_code": 3}),
        ({"status": 32, "wait_status": 9, "reason": 5}, {"state": "timeout", "exit_code": 137}),
    ],
)
def test_lsf_notation(changes, expected):
    has(read(lsf(**changes)).job, **expected)


def test_htcondor_adds_up_attempts_and_takes_no_expression_for_a_value():
    more = (
        "RemoteUserCpu = 5.0\nCumulativeRemoteUserCpu = 50.0\nExitBySignal = true\nExitSignal = 9"
    )
    has(
        read(htcondor(more=more)).job,
        job_id="7.0",
        name="sim",
        cpu_s=50,
        exit_code=137,
        state="failed",
        ram_bytes=None,
    )


def test_a_removed_htcondor_job_ends_when_it_was_removed_and_an_idle_one_has_not():
    removed = htcondor(status=3, more=f"CompletionDate = 0\nEnteredCurrentStatus = {END + 5}")
    reading = read(removed + htcondor(8, status=1))
    has(reading.job, state="cancelled", ended_ms=(END + 5) * 1000)
    assert reading.upload.passed_over.total() == 1


def test_swf_gives_figures_for_the_whole_job_and_minus_one_is_unknown():
    has(read(file_of("swf", 1)).job, cpu_s=1802, ram_bytes=4 * 2**20, user="3", queue="1")
    unknown = read("; UnixStartTime: 1000\n7 5 10 -1" + " -1" * 14 + "\n").job
    has(unknown, ended_ms=1_015_000, wall_s=None, cpus=None, user=None, state=None)


def test_joined_swf_logs_each_count_from_their_own_start():
    jobs = read(f"; UnixStartTime: 1000\n{swf(1)}; UnixStartTime: 5000\n{swf(2)}").jobs
    assert [job["submitted_ms"] for job in jobs] == [1_100_000, 5_100_000]


def test_an_endless_line_is_refused_after_the_records_before_it(monkeypatch):
    monkeypatch.setattr(lines, "MAX_LINE_CHARS", 2**20)
    reading = read(pbs(1) + "x" * 3 * 2**20)
    assert (reading.ids, reading.reasons) == (
        ["1"],
        ["f:2: the line is longer than 1,048,576 characters"],
    )

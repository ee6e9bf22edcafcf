import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.accounting.formats.shared import lines
from tests.accounting.formats.reading import has, read
from tests.accounting.formats.samples import END, SACCT_HEADER, START, jobcomp, sacct, sacct_json

WHEN = "2024-03-01T11:00:00"


def with_columns(**cells):
    cells = {"JobID": "7", "End": WHEN} | cells
    return read(f"{'|'.join(cells)}\n{'|'.join(cells.values())}\n")


def in_json(**changes):
    return read(f'{{"jobs": [{sacct_json(**changes)}]}}')


def wrapped(number):
    return {"set": number is not None, "infinite": False, "number": number or 0}


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ({"TotalCPU": "02:07.600"}, {"cpu_s": 127.6}),
        ({"TotalCPU": "00:00:00", "ConsumedEnergyRaw": "0"}, {"cpu_s": None, "energy_j": None}),
        ({"ConsumedEnergy": "1.50K"}, {"energy_j": 1500}),
        ({"Elapsed": "12-01:02:03"}, {"wall_s": 12 * 86_400 + 3723}),
        ({"Elapsed": "1:02:03"}, {"wall_s": 3723}),
        ({"TimelimitRaw": "90"}, {"requested_wall_s": 5400}),
        ({"Timelimit": "UNLIMITED"}, {"requested_wall_s": None}),
        ({"AllocTRES": "cpu=4,gres/gpu=2,gres/gpu:a100=2,gres/gpumem=9G"}, {"gpus": 2, "cpus": 4}),
        (
            {"AllocTRES": "cpu=4,energy=77,mem=1.5G,node=2"},
            {"gpus": 0, "nodes": 2, "ram_bytes": 3 * 2**29},
        ),
        ({"AllocGRES": "gpu:3"}, {"gpus": 3}),
        ({"ReqMem": "2Gc", "NCPUS": "4"}, {"ram_bytes": 8 * 2**30}),
        ({"ReqMem": "1000Mn", "NNodes": "1K"}, {"ram_bytes": 1000 * 2**30, "nodes": 1024}),
        ({"ExitCode": "0:9", "State": "CANCELLED by 12"}, {"exit_code": 137, "state": "cancelled"}),
        ({"NodeList": "None assigned", "Start": WHEN}, {"hosts": None, "started_ms": None}),
        ({"JobID": "7+1", "State": "NEW_STATE"}, {"job_id": "7+1", "state": "unknown"}),
    ],
)
def test_sacct_notation(cells, expected):
    reading = with_columns(**cells)
    has(reading.job, **expected)
    assert not any("unreadable" in text for text in reading.upload.notes)


def test_an_ended_range_of_tasks_is_a_job_each_and_a_pending_one_is_counted():
    assert with_columns(JobID="7_[1-5:2,9%2]", State="CANCELLED").ids == [
        "7_1",
        "7_3",
        "7_5",
        "7_9",
    ]
    assert with_columns(JobID="7_[3-6%2]", State="PENDING").upload.passed_over.total() == 4


@pytest.mark.parametrize("job_id", ["7_[1-3,5,...", "7_[1-3,...]", "7_[0-9999999999]"])
def test_a_cut_or_vast_range_of_tasks_is_rejected(job_id):
    [reason] = with_columns(JobID=job_id, State="CANCELLED").reasons
    assert "SLURM_BITSTR_LEN" in reason


def test_a_cancellation_in_the_second_of_a_requeue_does_not_erase_the_runs_usage():
    rows = f"7|REQUEUED|50|{WHEN}\n7|CANCELLED|0|{WHEN}\n8|CANCELLED|0|{WHEN}\n"
    jobs = read(f"JobID|State|ElapsedRaw|End\n{rows}").jobs
    assert [job["wall_s"] for job in jobs] == [50, None, 0]


def test_a_finished_job_without_an_end_is_rejected_and_not_passed_over():
    assert with_columns(End="Unknown", State="COMPLETED").reasons == ["f:2: it has no end time"]


@pytest.mark.parametrize("block_lines", [1, 1000])
def test_steps_give_their_job_its_peak_memory_and_are_no_jobs(block_lines, monkeypatch):
    monkeypatch.setattr(lines, "BLOCK_LINES", block_lines)
    monkeypatch.setattr("pipeline.ingest.uploads.PIECE_CHARS", 40)
    rows = [("7", ""), ("7.batch", "2M"), ("7.0", "1740K"), ("71.0", "9G"), ("8", "")]
    reading = read(
        "JobID|MaxRSS|End\n" + "".join(f"{i}|{rss}|{WHEN}\n" for i, rss in rows), "sacct"
    )
    assert [(job["job_id"], job["extra"]) for job in reading.jobs] == [
        ("7", {"max_rss_bytes": 2**21}),
        ("8", None),
    ]
    assert reading.upload.passed_over == {"steps whose job is not above them": 1}


@settings(max_examples=30)
@given(st.from_regex(r'\Aa([a-z|"]{1,4}|[a-z"]{1,4}\n[a-z]{1,4})\Z'))
def test_a_name_may_hold_separators_and_line_breaks(name):
    reading = read(SACCT_HEADER + sacct(1) + sacct(2, name) + sacct(3))
    assert [job["name"] for job in reading.jobs] == ["sim", name, "sim"]
    has(reading.jobs[1], user="alice", cpus=4)


def test_a_stray_separator_that_could_change_the_cores_is_not_guessed_at():
    reading = read(f"JobID|Constraints|NCPUS|JobName|End\n7|a|2|4|sim|{WHEN}\n")
    assert reading.reasons == ["f:2: it has 6 fields where the columns call for 5"]


@pytest.mark.parametrize("separator", [",", ";", "\t"])
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_a_spreadsheets_copy_gives_the_same_jobs(separator, quoting):
    text = SACCT_HEADER + sacct(1) + sacct(2, 'say "a;b",c')
    header, *rows = (line.replace("01T", "01 ").split("|") for line in text.splitlines())
    copy = io.StringIO()
    writer = csv.writer(copy, delimiter=separator, quoting=quoting)
    writer.writerows([["Jobs in March"], [], [name.upper() for name in header], *rows, [""] * 11])
    reading = read(copy.getvalue())
    assert (reading.jobs, reading.reasons) == (read(text).jobs, [])


def test_a_step_whose_id_a_spreadsheet_rounded_is_still_a_step():
    job = read(f"JobID,User,MaxRSS,NCPUS,End\n7,alice,,8,{WHEN}\n7,,1K,1,{WHEN}\n").job
    has(job, cpus=8, extra={"max_rss_bytes": 1024})


def test_a_name_with_a_quote_and_line_breaks_is_read_with_any_delimiter():
    job = read(f'JobID;End;JobName\n7;{WHEN};a 5" disk\nb\nc\n').job
    has(job, name='a 5" disk\nb\nc')


def test_some_other_table_is_not_taken_for_sacct():
    assert "not recognised" in read("user,group,shell\nalice,phys,sh\n").reasons[0]


def test_joined_files_repeat_their_header():
    reading = read(SACCT_HEADER + sacct(1) + SACCT_HEADER + sacct(2))
    assert (reading.ids, reading.reasons) == (["1", "2"], [])


@pytest.mark.parametrize("line", [f"7|4|{WHEN}\n", f"7|4|{WHEN}|\n", f"7\x1f4\x1f{WHEN}\n"])
def test_columns_name_the_fields_of_a_file_without_a_header(line):
    has(read(line, columns="jobid%20,NCPUS,End").job, job_id="7", cpus=4)
    assert "--columns" in read(line).reasons[0]


def test_xdmods_files_are_in_utc_whatever_the_clusters_zone():
    line = f"7|7|c|p|q|a|g|1|u|2|{f'{WHEN}|' * 4}00:00:00|0:0|FAILED|1|1|1|1G|||00:05:00|n1|x\n"
    has(read(line, site={"timezone": "Asia/Tokyo"}).job, ended_ms=END * 1000)
    has(read(line, timezone="Europe/Paris").job, ended_ms=(END - 3600) * 1000)


def test_an_aligned_table_keeps_no_value_that_its_width_cut():
    reading = read(
        "JobID       JobName      User      State                 End \n"
        "-------- ---------- --------- ---------- ------------------- \n"
        f"7            größe averylon+ CANCELLED+ {WHEN} \n"
        f"7.batch       batch            CANCELLED {WHEN} \n"
        f"1234567+        sim     alice  COMPLETED {WHEN} \n".replace("  größe", "größe ")
    )
    has(
        reading.jobs[0], job_id="7", name="größe", user=None, state="cancelled", ended_ms=END * 1000
    )
    assert len(reading.jobs) == 1
    assert "--parsable2" in reading.reasons[0]


@pytest.mark.parametrize(
    ("text", "message", "entry"),
    [
        ("7_0", {"array_job_id": 7, "array_task_id": 0}, {"array": {"job_id": 7, "task_id": 0}}),
        (
            "7_3",
            {"array_job_id": 7, "array_task_id": 3},
            {"array": {"job_id": 7, "task_id": wrapped(3)}},
        ),
        (
            "7+1",
            {"het_job_id": 7, "het_job_offset": 1},
            {"het": {"job_id": 7, "job_offset": wrapped(1)}},
        ),
        ("9", {}, {"array": {"job_id": 0, "task_id": wrapped(None), "task": ""}}),
    ],
)
def test_a_run_has_one_identity_in_all_three_formats(text, message, entry):
    tokyo = {"timezone": "Asia/Tokyo"}
    jobs = (
        read(f"JobID|End\n{text}|2024-03-01T20:00:00\n", site=tokyo).job,
        read(jobcomp(9, **message), site=tokyo).job,
        in_json(number=9, **entry).job,
    )
    assert {(job["job_id"], job["ended_ms"]) for job in jobs} == {(text, END * 1000)}


def test_json_since_23_11_wraps_numbers_and_lists_states():
    times = {
        "start": START,
        "end": END,
        "limit": wrapped(90),
        "total": {"seconds": 2, "microseconds": 5000},
    }
    code = {"status": ["ERROR"], "return_code": wrapped(3), "signal": {"id": wrapped(None)}}
    has(
        in_json(time=times, exit_code=code, state={"current": ["FAILED"]}).job,
        requested_wall_s=5400,
        exit_code=3,
        cpu_s=2.005,
        state="failed",
    )


def test_a_failed_jobs_zero_exit_code_in_json_is_unknown():
    has(in_json(state={"current": "FAILED"}, exit_code={"return_code": 0}).job, exit_code=None)


def test_json_numbers_a_cancelled_arrays_tasks():
    assert in_json(array={"job_id": 7, "task": "0x6", "task_id": None}).ids == ["7_1", "7_2"]


def test_json_nested_without_end_is_refused():
    assert "nested too deeply" in read('{"jobs": [' + "[" * 100_000, "sacct-json").reasons[0]

"""sacct's tables and our own, in the forms that terminals and spreadsheets give them."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.accounting.formats.shared import lines
from tests.accounting.formats.reading import has, read
from tests.accounting.formats.samples import END, SACCT_HEADER, START, sacct

BEGAN, WHEN = "2024-03-01T10:00:00", "2024-03-01T11:00:00"
EVERY_KIND_OF_COLUMN = {
    "Account": "phys",
    "AdminComment": "",
    "AllocCPUS": "4",
    "AllocTRES": "cpu=4,node=1",
    "Comment": "gridtide:a1",
    "Constraints": "",
    "ConsumedEnergy": "",
    "Container": "",
    "CPUTime": "04:00:00",
    "End": WHEN,
    "Extra": "",
    "Group": "staff",
    "JobID": "7",
    "JobName": "sim",
    "Layout": "",
    "Licenses": "",
    "MaxRSS": "",
    "NCPUS": "4",
    "NNodes": "1",
    "NodeList": "n1",
    "Partition": "main",
    "Start": BEGAN,
    "State": "COMPLETED",
    "StdOut": "",
    "Submit": BEGAN,
    "SubmitLine": "sbatch x",
    "Suspended": "00:00:00",
    "SystemComment": "",
    "Timelimit": "02:00:00",
    "TotalCPU": "01:00:00",
    "UID": "1000",
    "User": "alice",
    "UserCPU": "01:00:00",
    "WCKey": "",
    "WorkDir": "/w",
}


def table(separator, *rows):
    return "".join(f"{separator.join(row)}\n" for row in (rows[0], *(r.values() for r in rows)))


def with_cells(separator="|", **cells):
    return read(table(separator, {"JobID": "7", "Start": BEGAN, "End": WHEN} | cells))


@pytest.fixture(params=[1, 1000])
def any_block_size(request, monkeypatch):
    monkeypatch.setattr(lines, "BLOCK_LINES", request.param)
    monkeypatch.setattr("pipeline.ingest.uploads.PIECE_CHARS", 150)


TEXT = st.lists(st.sampled_from(["|", "|", "\nb", "\n# c", "a", " d", '"', "7"]), max_size=8).map(
    lambda parts: f"x{''.join(parts)}x"
)


@settings(max_examples=25)
@given(name=TEXT, script=TEXT, comment=TEXT, features=st.sampled_from(["", "a|b", "[a|b|c]&d"]))
def test_all_free_texts_at_once_may_hold_separators_and_line_breaks(
    name, script, comment, features
):
    plain = EVERY_KIND_OF_COLUMN
    texts = {"JobName": name, "SubmitLine": f"sbatch --wrap={script}", "AdminComment": comment}
    odd = plain | texts | {"JobID": "8", "Constraints": features, "WorkDir": "/a|b\nc"}
    reading = read(table("|", plain, odd, plain | {"JobID": "9"}))
    assert (reading.ids, reading.reasons) == (["7", "8", "9"], [])
    assert reading.jobs[1] == reading.jobs[0] | {"job_id": "8", "name": name}


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ({"JobName": "a|b", "SubmitLine": "sbatch -J a|b\nc | d | e"}, {"name": "a|b"}),
        ({"JobName": "a|b", "User": "alice", "WorkDir": "/c|d"}, {"name": "a|b", "user": "alice"}),
        ({"Comment": "gridtide:a|b", "Constraints": ""}, {"allocation_id": "a|b"}),
        ({"JobName": '"a|b"', "Comment": '"c|\nd"'}, {"name": "a|b"}),
        ({"JobName": '"a"'}, {"name": '"a"'}),
        ({"JobName": '"a"', "State": '"FAILED"'}, {"name": "a", "state": "failed"}),
    ],
)
def test_a_stray_separator_goes_to_the_text_that_it_suits(cells, expected):
    has(with_cells(**cells, NCPUS="4").job, cpus=4, **expected)
    has(with_cells(NCPUS="4", **cells).job, cpus=4, **expected)


def test_a_text_in_the_first_column_may_hold_a_line_break_or_start_like_a_comment():
    reading = read(f"JobName|JobID|End\n#1|7|{WHEN}\na\nb|8|{WHEN}\n")
    assert ([job["name"] for job in reading.jobs], reading.reasons) == (["#1", "a\nb"], [])


def test_commas_may_separate_the_columns_and_stand_unquoted_in_lists():
    cells = {"AllocTRES": "cpu=4,node=2", "NodeList": "n[1,3]", "State": "FAILED", "JobName": "a,b"}
    has(with_cells(",", **cells).job, cpus=4, hosts="n[1,3]", name="a,b")
    assert "6 fields" in with_cells(",", NCPUS="2,048", JobName="a").reasons[0]


def test_a_cut_record_takes_nothing_from_the_next_one():
    reading = read(f"{SACCT_HEADER}1|cut\n" + sacct(2, "a\nb") + sacct(3).rstrip() + sacct(4))
    assert (reading.ids, len(reading.reasons)) == (["2"], 2)


def test_comments_prompts_and_other_headers_may_stand_between_the_records(any_block_size):
    reading = read(
        f"# sacct -P -o JobID,NCPUS,End\nJobID|NCPUS|NNodes|End\n1|4|2|{WHEN}\n#9|4|2|{WHEN}\n"
        f"[ann@login ~]$ sacct -P -o JobID,NNodes,NCPUS,End | tee -a jobs\n"
        f"JobID|NNodes|NCPUS|End\n2|2|4|{WHEN}\nJobID|NNodes|NCPUS|End\n3|2|4|{WHEN}\n"
        f"End;Job ID;AllocTRES\n{WHEN};4;cpu=4,node=2\n# done\n"
    )
    assert (reading.ids, reading.reasons) == (["1", "2", "3", "4"], [])
    assert {(job["cpus"], job["nodes"]) for job in reading.jobs} == {(4, 2)}


def test_a_comment_may_be_the_header():
    has(read(f"# JobID|NCPUS|End\n7|4|{WHEN}\n").job, cpus=4)


@pytest.mark.parametrize(
    "spaced",
    [
        lambda line: line.expandtabs(8),
        lambda line: line.expandtabs(4).rstrip(),
        lambda line: line.replace("\t", " "),
        lambda line: line.replace("\t", "    "),
        lambda line: "".join(cell.ljust(22) for cell in line.split("\t")),
    ],
)
def test_tabs_may_have_become_spaces(spaced):
    job = {"JobID": "7", "User": "alice", "NCPUS": "4", "End": "2024-03-01 11:00:00"}
    job |= {"JobName": "my sim", "State": "CANCELLED by 0", "MaxRSS": ""}
    text = table("\t", job, job | {"JobID": "7.batch", "User": "", "MaxRSS": "2M"})
    reading = read("".join(f"{spaced(line)}\n" for line in text.splitlines()))
    assert reading.job == read(text).job


def test_aligned_output_without_a_header_is_cut_at_sacct_s_widths():
    rows = [("7", "my\nsim", "alice", ""), ("7.batch", "batch", "", "2M")]
    text = "".join(f"{i:>20} {n:>10} {u:<12} {m:>10} {4:>10} {WHEN} \n" for i, n, u, m in rows)
    job = read(text, columns="JobId%20,JobName,user%-12,MaxRSS,alloc,End").job
    has(job, name="my\nsim", user="alice", cpus=4, extra={"max_rss_bytes": 2**21})


def test_a_number_wider_than_its_column_is_not_cut():
    text = f"JobID NCP                 End \n----- --- ------------------- \n7     2048 {WHEN} \n"
    has(read(text).job, cpus=2048)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ({"CPUTimeRAW": "14400"}, {"cpus": 4, "wall_s": None}),
        ({"CPUTime": "02:00:00", "ElapsedRaw": "1800"}, {"cpus": 4, "wall_s": 1800}),
        ({"CPUTime": "02:00:00", "AllocTRES": "cpu=4"}, {"cpus": 4, "wall_s": 1800}),
        ({"CPUTimeRAW": "12000"}, {"cpus": 4, "wall_s": 3000}),
        ({"Suspended": "00:10:00", "NCPUS": "4"}, {"wall_s": 3000}),
        ({"UserCPU": "01:00.500", "SystemCPU": "00:02.250"}, {"cpu_s": 62.75}),
        ({"AllocTRES": "cpu=4,energy=77"}, {"energy_j": 77}),
        ({"TRESUsageInMax": "cpu=00:00:01,mem=2M,vmem=9G"}, {"extra": {"max_rss_bytes": 2**21}}),
        ({"NodeList": "n[1-3],m7"}, {"nodes": 4}),
        ({"ReqCPUS": "2", "ReqNodes": "1"}, {"cpus": 2, "nodes": 1}),
        ({"ReqTRES": "cpu=2,gres/gpu=1", "CPUTimeRAW": "14400"}, {"cpus": 4, "gpus": 1}),
        ({"Elapsed": "0 days 00:50:00", "Timelimit": "3 days"}, {"requested_wall_s": 259_200}),
        ({"Elapsed": "12:50:00 AM", "TotalCPU": "02:07,5"}, {"wall_s": 3000, "cpu_s": 127.5}),
        ({"Elapsed": "1 day, 0:00:01", "Timelimit": "NaT"}, {"wall_s": 86_401}),
    ],
)
def test_columns_and_spellings_that_say_the_same(cells, expected):
    reading = with_cells(**cells)
    has(reading.job, **expected)
    assert not any("unreadable" in text for text in reading.upload.notes)


def test_the_start_and_the_length_give_the_end_of_a_job_that_is_known_to_be_over():
    rows = f"7|{BEGAN}|00:50:00|00:10:00|FAILED\n8|{BEGAN}|00:01:00|00:00:00|RUNNING\n"
    has(read(f"JobID|Start|Elapsed|Suspended|State\n{rows}").job, ended_ms=END * 1000)
    assert "no End column" in read(f"JobID|Start|Elapsed\n7|{BEGAN}|00:50:00\n").reasons[0]


@pytest.mark.parametrize("mark", [".", ",", " ", "\u00a0", "\u202f", "'", "\u2019"])
def test_thousands_may_be_marked(mark):
    def marked(number):
        return f"{number:,}".replace(",", mark)

    numbers = {"JobID": 1234, "NCPUS": 2048, "ElapsedRaw": 3000, "ConsumedEnergyRaw": 1_234_567}
    job = with_cells(";", User="alice", **{name: marked(n) for name, n in numbers.items()}).job
    has(job, job_id="1234", cpus=2048, wall_s=3000, energy_j=1_234_567)
    cpu_s = f"{marked(1234)}{',' if mark == '.' else '.'}5"
    ours = f"job_id;ended_ms;wall_s;cpu_s\n7;{marked(END * 1000)};{marked(3600)};{cpu_s}\n"
    has(read(ours).job, ended_ms=END * 1000, wall_s=3600, cpu_s=1234.5)


def test_a_mark_that_may_start_a_fraction_is_read_as_the_table_shows_or_not_at_all():
    has(with_cells(",", NCPUS="4.000").job, cpus=4)
    has(with_cells(";", NCPUS="4.000").job, cpus=4000)
    assert "'4.000' may be thousands or a fraction" in with_cells("\t", NCPUS="4.000").reasons[0]
    assert "'1,000' may be thousands" in with_cells(";", NCPUS="1,000").reasons[0]
    header = "job_id;ended_ms;cpu_s;wall_s\n"
    has(read(f"{header}7;{END}000;1.234;3600.0\n").job, cpu_s=1.234)
    assert "may be thousands" in read(f"{header}7;{END}000;1.234;3600\n").reasons[0]


@pytest.mark.parametrize("with_user", [True, False])
def test_ids_that_became_floats_are_their_jobs_and_steps(with_user, any_block_size):
    ids = [("7.0", "alice", "8"), ("7.0", "", "1"), ("7.1", "", "1"), ("8.0", "bob", "2")]
    rows = [
        {"JobID": i, "NCPUS": f"{cpus}.0", "Start": f"{START}.0", "End": WHEN}
        | ({"User": user} if with_user else {})
        for i, user, cpus in ids
    ]
    reading = read(table(",", *rows), "sacct")
    assert [(job["job_id"], job["cpus"]) for job in reading.jobs] == [("7", 8), ("8", 2)]
    assert not (reading.reasons or reading.upload.passed_over)


def test_a_float_id_that_starts_again_after_its_end_is_a_second_run():
    rows = f"7.0,{BEGAN},{WHEN}\n7.0,{WHEN},2024-03-01T12:00:00\n"
    assert read(f"JobID,Start,End\n{rows}").ids == ["7", "7"]


@pytest.mark.parametrize("job_id", ["1.23457E+06", "1.234"])
def test_an_id_that_was_rounded_or_may_be_a_step_is_rejected(job_id):
    assert job_id in with_cells(";", JobID=job_id).reasons[0]


def test_our_csv_keeps_an_id_with_a_point_unless_its_numbers_were_rewritten():
    has(read(f"job_id,ended_ms\n7.0,{END}000\n").job, job_id="7.0")
    assert "save it as text" in read(f"job_id,ended_ms\n7.0,{END}000.0\n").reasons[0]


def timed(columns, *rows, separator="|"):
    """A table of these rows, each of which ran for an hour on 4 cores."""
    rest = separator.join(["", "4", BEGAN, WHEN])
    header = separator.join([columns, "NCPUS", "Start", "End"])
    return read("".join([f"{header}\n", *(f"{row}{rest}\n" for row in rows)]))


@pytest.mark.parametrize("last", ["Constraints", "Comment"])
def test_the_names_of_clean_rows_show_which_text_holds_a_bar(last):
    clean = [f"{n}|sim|ann|phys|" for n in range(3, 8)]
    rows = "1|sim|ann|phys|x|y", "2|a|b|ann|phys|x", *clean
    reading = timed(f"JobID|JobName|User|Account|{last}", *rows)
    assert [job["name"] for job in reading.jobs[:2]] == ["sim", "a|b"]
    assert {(job["user"], job["account"]) for job in reading.jobs} == {("ann", "phys")}


def test_a_bar_that_no_row_explains_goes_to_the_constraints_with_a_note():
    reading = timed("JobID|JobName|User|Partition|Constraints", "1|sim|ann|batch|intel|amd|arm")
    has(reading.job, name="sim", user="ann", queue="batch")
    assert "check the user and account" in next(iter(reading.upload.notes))


def test_an_account_that_stays_in_doubt_is_left_empty_and_the_job_is_kept():
    reading = timed("JobID|User|JobName|Account|Comment", "1|ann|sim|phys|x|y")
    has(reading.job, user="ann", account=None, cpus=4)
    assert "left empty" in next(iter(reading.upload.notes))


def test_a_script_s_line_may_have_as_many_bars_as_a_record():
    reading = read(f"JobID|End|SubmitLine\n1|{WHEN}|sbatch --wrap a\nb | c | d\n2|{WHEN}|srun\n")
    assert (reading.ids, reading.reasons) == (["1", "2"], [])


@pytest.mark.parametrize(
    ("separator", "written"),
    [
        (",", "1:00 2:00 3:00"),
        (",", "0.041666667 0.083333333 0.125"),
        (";", "0,04167 0,08333 0,125"),
    ],
)
def test_the_start_and_end_show_the_unit_of_a_spreadsheet_s_durations(separator, written):
    cells = dict(zip(("Elapsed", "Timelimit", "TotalCPU"), written.split(), strict=True))
    has(with_cells(separator, **cells).job, wall_s=3600, requested_wall_s=7200, cpu_s=10_800)


@pytest.mark.parametrize(("elapsed", "wall_s"), [("60:00", 3600), ("7:00", None), ("0.3", None)])
def test_a_duration_in_no_unit_that_agrees_is_left_empty(elapsed, wall_s):
    reading = with_cells(Elapsed=elapsed)
    has(reading.job, wall_s=wall_s)
    assert any("unit is unknown" in text for text in reading.upload.notes) == (wall_s is None)


@pytest.mark.parametrize(
    ("columns", "rows", "ids"),
    [
        ("JobID,User", "7.0, 8.0,bob 8.0, 9.0,", "7 8 9"),
        ("JobID,User", "7.0, 8.0,", ""),
        ("JobID", "7.0 7.batch 7.0 8.0", "7 8"),
        ("JobID", "7.batch 7.0", ""),
        ("JobID,User", "7.000,ann 7.100, 8.000,ann", "7 8"),
        ("JobID,User", "6.999,ann 7.000,ann", "6999 7000"),
    ],
)
def test_float_ids_are_told_from_steps_and_from_thousands(columns, rows, ids):
    reading = timed(columns, *rows.split(), separator=",")
    assert (reading.ids, reading.reasons) == (ids.split(), [])


@pytest.mark.parametrize("end", [END // 10, END * 100])
def test_an_epoch_cut_on_the_last_line_is_rejected(end):
    reading = read(f"JobID|NCPUS|End\n1|4|{END}\n2|4|{end}")
    assert (reading.ids, len(reading.reasons)) == (["1"], 1)


def test_a_long_list_of_constraints_is_not_taken_for_two_records_run_together():
    header = "JobID|User|Constraints|End\n"
    has(read(f"{header}1|ann|a|b|c|d|e|f|{WHEN}\n").job, user="ann")
    assert not read(f"{header}1|ann|a|{WHEN}2|ann|b|{WHEN}\n").jobs

"""nccl-tests' hosts, checks and log lines. The printouts are synthetic."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.nettest.test_formats import read

HEADER = "#  size  count  type  redop  root  time  algbw  busbw {0}  time  algbw  busbw {0}\n"
OK, FAILED = "# Out of bounds values : 0 OK\n", "# Out of bounds values : 2 FAILED\n"


def parts(size=1000000, time_us=100, checks=(0, 0)):
    halves = (f"  {time_us:7.1f}   10.00   10.00  {check:>6}" for check in checks)
    return [f"{size:12} {size // 4:12}     float     sum      -1", *halves, "\n"]


def nccl_row(*arguments, **options):
    return "".join(parts(*arguments, **options))


def run(hosts, rows, verdict=OK, check="#wrong", groups=None):
    ranks = (
        f"#  Rank {rank:2} Group {groups[rank] if groups else 0:2} Pid 77 on {host:>10} device  0\n"
        for rank, host in enumerate(hosts)
    )
    return f"# Using devices\n{''.join(ranks)}{HEADER.format(check)}{rows}{verdict}"


def ends(text):
    samples, reasons = read(text)
    assert not reasons
    return [(one.source, one.target) for one in samples]


@pytest.mark.parametrize(
    ("hosts", "expected"),
    [
        (["G2", "G2", "G1", "G1"], ("G2", "G1")),
        (["g1", "g1"], ("g1", "g1")),
        (["g1", "g2", "g3", "g7"], ("g[1-3,7]", None)),
        (["localhost"] * 2, (None, None)),
        ([], (None, None)),
    ],
)
def test_each_run_has_the_hosts_of_its_own_ranks(hosts, expected):
    assert ends(run(["a", "b"], nccl_row()) + run(hosts, nccl_row())) == [("a", "b"), expected]


def test_two_hosts_that_did_not_talk_to_each_other_are_no_pair():
    hosts = ["g1", "g1", "g2", "g2"]
    assert ends(run(hosts, nccl_row(), groups=[0, 0, 1, 1])) == [("g[1-2]", None)]
    assert ends(run(hosts, nccl_row(), groups=[0, 1, 0, 1])) == [("g1", "g2")]
    without_mpi = run(["g1", "g2"], nccl_row()).replace("Rank  1", "Rank  0")
    assert ends(without_mpi) == [(None, None)]


def test_a_hosts_line_renames_only_the_next_run():
    text = f"# hosts: x y\n{run('ab', nccl_row())}{run('cd', nccl_row())}"
    assert ends(text) == [("x", "y"), ("c", "d")]


@pytest.mark.parametrize("verdict", [OK, FAILED, ""])
@pytest.mark.parametrize("wrong", ["1", "2.09715e+06", "4e+09", "0.5", "-3", "nan", "inf"])
@pytest.mark.parametrize("order", [1, -1])
def test_a_row_with_wrong_values_in_either_column_is_rejected(wrong, order, verdict):
    rows = nccl_row(8) + nccl_row(16, checks=(wrong, "0")[::order])
    samples, reasons = read(run("ab", rows, verdict))
    assert [one.size_bytes for one in samples] == [8]
    assert reasons == ["file:6: the collective gave wrong values"]


@pytest.mark.parametrize("cell", ["+3", ".5", "1E+06", "0x1F", "0,5", "NaN", "-INF", "???", "bad"])
@pytest.mark.parametrize("log", ["", "a:7:9 [0] NCCL INFO x", " c:7:9 [0] NCCL INFO x"])
def test_no_form_of_a_wrong_count_loads(cell, log):
    for checks in (cell, 0), (0, cell):
        row = nccl_row(16, checks=checks).replace("\n", f"{log}\n")
        samples, reasons = read(run("ab", nccl_row(8) + row))
        assert [one.size_bytes for one in samples] == [8]
        assert reasons == ["file:6: the collective gave wrong values"]


@pytest.mark.parametrize("cell", ["+3", "0,5", "NaN", "bad"])
def test_a_wrong_count_that_runs_into_an_unlisted_hosts_log_does_not_load(cell):
    row = nccl_row(checks=(0, cell)).replace("\n", "c:7:9 [0] NCCL INFO x\n")
    samples, reasons = read(run("ab", row))
    assert (len(samples), len(reasons)) == (0, 1)


def test_an_unreadable_time_does_not_hide_the_check_after_it():
    start, first, second, end = parts(checks=(0, 3))
    samples, reasons = read(run("ab", start + first + second.replace("100.0", "?") + end))
    assert (samples, reasons) == ([], ["file:5: the collective gave wrong values"])


def test_another_programs_words_between_a_rows_parts_change_nothing():
    row = " libfabric: retrying send\n".join(parts()[:3]) + "\n"
    assert read(run("ab", row)) == read(run("ab", nccl_row()))


@pytest.mark.parametrize(
    ("check", "cells", "verdict", "kept"),
    [
        ("#wrong", ("N/A", "N/A"), OK, [8, 16]),
        ("#wrong", ("0", "N/A"), "", [8, 16]),
        ("#wrong", ("N/A", "N/A"), FAILED, []),
        ("#wrong", ("0", "0"), FAILED, []),
        ("error", ("2e-07", "2e-07"), "", [8, 16]),
        ("error", ("2e-07", "2e-07"), FAILED, []),
        ("error", ("0e+00", "3e-02"), FAILED, [8]),
        ("error", ("3e-02", "0e+00"), "", [8]),
        ("error", ("1e+00", "0e+00"), OK, [8]),
        ("error", ("0e+00", "NaN"), OK, [8]),
        ("error", ("0e+00", "inf"), OK, [8]),
        ("error", ("0e+00", "???"), OK, [8]),
        ("error", ("0e+00", "1e+00"), OK, [8, 16]),  # an in-place all-to-all
    ],
)
def test_the_closing_line_decides_what_the_rows_leave_open(check, cells, verdict, kept):
    text = run("ab", nccl_row(8) + nccl_row(16, checks=cells), verdict, check)
    samples, reasons = read(run("ab", nccl_row(4)) + text + run("ab", nccl_row(32)))
    assert [one.size_bytes for one in samples] == [4, *kept, 32]
    assert len(reasons) == (len(kept) < 2)


@given(
    st.lists(st.booleans(), min_size=8, max_size=8),
    st.sampled_from(["g1", "7f3a", "e+01"]),
    st.sampled_from(["0", "N/A", "12"]),
    st.sampled_from(
        ["{}:7:9 [0] NCCL INFO 8 Bytes -> Algo 0\n", "\n{}:7:9 [0] ib.cc:12 NCCL WARN retry\n"]
    ),
)
def test_log_lines_inside_rows_change_nothing(breaks, host, check, log):
    pieces = [*parts(8), *parts(16, 250, (0, check))]
    logged = (
        log.format(host) * 2 * broken + part for broken, part in zip(breaks, pieces, strict=True)
    )
    samples, reasons = read(run([host, "g2"], "".join(logged)))
    clean, clean_reasons = read(run([host, "g2"], "".join(pieces)))
    assert (samples, len(reasons)) == (clean, len(clean_reasons))


def test_a_time_in_exponent_form_and_a_timestamp_are_read():
    row = nccl_row().replace("  100.0", "1.2e+07").replace("\n", "  2026-09-01 10:00:00\n")
    (sample,), reasons = read(run("ab", row).replace("#wrong\n", "#wrong timestamp\n"))
    assert (sample.rtt_us, reasons) == (1.2e7, [])

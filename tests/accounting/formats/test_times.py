from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.accounting.formats.reading import has, read
from tests.accounting.formats.samples import END


def ends(*texts, **options):
    return read(
        "JobID|NCPUS|End\n" + "".join(f"{n}|1|{t}\n" for n, t in enumerate(texts)), **options
    )


@pytest.mark.parametrize(
    "text",
    [
        *("2024-03-01T11:00:00", "2024-03-01 11:00:00", " 2024-03-01T11:00:00.000 "),
        *("2024-03-01T11:00:00Z", "2024-03-01T06:00:00-05:00", "2024-03-01 12:00:00+0100"),
        *("2024/03/01 11:00:00", "01.03.2024 11:00:00", "1 Mar 2024 11:00:00"),
        *("01.03.24 11:00:00", "01-Mar-24 11:00:00", "March 1st, 2024, 11:00:00 AM"),
        *("Fri Mar  1 11:00:00 2024", "Fri Mar  1 12:00:00 CET 2024", "2024-03-01-11:00:00"),
        *("Fri, 01 Mar 2024 16:30:00 +0530", "11:00:00 2024-03-01", "01/Mar/2024:11:00:00"),
        *(
            "20240301-11:00:00",
            "20240301T110000",
            "20240301110000",
            "2024-03-01 11:00:00.000000000 UTC",
        ),
        *("2024-03-01 07:30:00-03:30", "Fri 01 Mar 2024 12:00:00 AM -11", "2024-03-01_11-00-00"),
        *(END, END * 1000, f"{END}.0", END * 10**9, f"{END:,}", f"{END:,}".replace(",", ".")),
    ],
)
def test_spellings_of_one_time(text):
    has(ends(text).job, ended_ms=END * 1000)


@pytest.mark.parametrize(
    ("text", "other"),
    [
        *(("01/03/2024", "13/03/2024"), ("3/1/2024", "3/13/2024"), ("01-03-2024", "13-03-2024")),
        *(("01/03/24", "13/03/24"), ("3/1/24", "3/13/24")),
    ],
)
def test_slashed_dates_are_read_only_where_the_file_shows_their_order(text, other):
    assert ends(f"{text} 11:00:00", f"{other} 11:00:00").jobs[0]["ended_ms"] == END * 1000
    assert "which number is the day" in ends(f"{text} 11:00:00").reasons[0]


@pytest.mark.parametrize("text", ["45352.4583", "13/03/2024 11:00", "1.71E+09", "soon"])
def test_a_time_that_a_spreadsheet_has_spoilt_is_rejected(text):
    reading = ends(text)
    assert not reading.jobs
    assert repr(text) in reading.reasons[0]


@pytest.mark.parametrize("days", [("24/03/15", "24/03/16"), ("24-03-15",), ("13/1/24", "1/13/24")])
def test_dates_that_may_start_with_the_year_or_that_disagree_are_not_guessed_at(days):
    reading = ends(*(f"{day} 11:00:00" for day in days))
    assert (reading.jobs, len(reading.reasons)) == ([], len(days))


@pytest.mark.parametrize("day", ["2024-03-01T", "2024-03-01 ", "15 Mar 2024 ", "3/15/2024 "])
@pytest.mark.parametrize("rest", ["4", "4Z", "4+01:00", ""])
def test_a_time_cut_in_its_seconds_is_rejected(day, rest):
    assert "is cut in its seconds" in ends(f"{day}11:00:{rest}").reasons[0]


@pytest.mark.parametrize("text", ["Mon 12:34:56", "03/15-11:00:00", "1 Mar 2024 11:00:00 CST"])
def test_a_time_without_a_year_or_in_an_unknown_zone_is_rejected(text):
    assert "lacks a full date, or has an unknown zone" in ends(text).reasons[0]


def test_each_cluster_has_its_own_zone_and_the_option_overrides_them():
    text = "JobID|Cluster|End\n1|east|2024-03-01T20:00:00\n2|west|2024-03-01T11:00:00\n"
    site = {"timezone": "Europe/London", "clusters": {"east": {"timezone": "Asia/Tokyo"}}}
    assert [job["ended_ms"] for job in read(text, site=site).jobs] == [END * 1000] * 2
    assert read(text, site=site, timezone="UTC").jobs[0]["ended_ms"] == (END + 9 * 3600) * 1000


def test_an_end_that_the_zone_skips_is_rejected():
    [reason] = ends("2024-03-31T01:30:00", timezone="Europe/London").reasons
    assert "does not exist in Europe/London" in reason


@settings(max_examples=20)
@given(
    st.lists(
        st.tuples(st.integers(-9000, 9000), st.integers(3600, 20_000)), min_size=1, max_size=30
    )
)
@pytest.mark.parametrize("change", ["2024-10-27T01:00", "2024-03-31T01:00"])
def test_the_elapsed_time_settles_runs_across_a_change_of_clocks(change, runs):
    at = int(datetime.fromisoformat(change).replace(tzinfo=UTC).timestamp())
    spans = [(at + offset, at + offset + wall) for offset, wall in runs]
    spans += [(start - (end - start), start) for start, end in spans]

    def clock(seconds):
        return f"{datetime.fromtimestamp(seconds, ZoneInfo('Europe/London')):%Y-%m-%dT%H:%M:%S}"

    rows = "".join(f"7|{clock(start)}|{clock(end)}|{end - start}\n" for start, end in spans)
    jobs = read(f"JobID|Start|End|ElapsedRaw\n{rows}", timezone="Europe/London").jobs
    assert [(job["started_ms"] // 1000, job["ended_ms"] // 1000) for job in jobs] == spans


def test_a_job_does_not_start_before_it_is_submitted_in_the_repeated_hour():
    times = "|".join(f"2024-10-27T01:{minute}:00" for minute in (50, 10, 20))
    job = read(f"JobID|Submit|Start|End|ElapsedRaw\n7|{times}|600\n", timezone="Europe/London").job
    assert job["started_ms"] - job["submitted_ms"] == 20 * 60_000

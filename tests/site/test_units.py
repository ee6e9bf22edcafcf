import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.site.units import format_size, parse_duration, parse_moment, parse_size


@pytest.mark.parametrize(
    ("text", "size"),
    [("512", 512), ("1TB", 10**12), ("256GiB", 2**38), ("4g", 2**32), (" 1.5 kib ", 1536)],
)
def test_sizes(text, size):
    assert parse_size(text) == size


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90", 90), ("15m", 900), ("1h 30min", 5400), ("1-12:00:00", 129_600), ("0.5D", 43_200)],
)
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


def test_a_duration_that_could_be_minutes_or_hours_is_refused():
    with pytest.raises(ValueError, match="not a duration"):
        parse_duration("01:30")


@pytest.mark.parametrize(
    ("text", "at_s"),
    [
        ("2024-07", 1_719_788_400),
        ("2024-07-01 01:00", 1_719_792_000),
        ("2024-07-01T00:00:00Z", 1_719_792_000),
        ("2h ago", 2800),
    ],
)
def test_a_moment_without_a_zone_is_in_the_sites(text, at_s):
    assert parse_moment(text, "Europe/London", 10_000_000) == at_s * 1000


@given(st.integers(1, 2**53))
def test_a_printed_size_reads_back_nearly_the_same(size):
    assert parse_size(format_size(size)) == pytest.approx(size, rel=0.05)

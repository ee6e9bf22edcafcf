"""A job's three times, in any spelling and any zone, as epoch milliseconds."""

import re
from functools import partial

import polars as pl

from pipeline.accounting.formats.shared.dates import read_dates
from pipeline.accounting.formats.shared.values import in_turn, map_distinct, stated, ungrouped
from streams.errors import BadInput

TIMES = ("submitted", "started", "ended")
ROUNDED = r"^ *\d(?:[.,]\d{0,6})?[eE]"

_OFFSETS = {
    "Z": "+00",
    "UTC": "+00",
    "GMT": "+00",
    "WET": "+00",
    "WEST": "+01",
    "CET": "+01",
    "CEST": "+02",
    "EET": "+02",
    "EEST": "+03",
    "JST": "+09",
    "EST": "-05",
    "EDT": "-04",
    "MST": "-07",
    "MDT": "-06",
    "PST": "-08",
    "PDT": "-07",
}
"""CST, BST, IST and others each name several zones."""
_COMPACT = r"^((?:19|20)\d\d)-?(\d\d)-?(\d\d)[T _-]?(\d\d)[.:-]?(\d\d)[.:-]?(\d\d)(Z|[+-]\d{4})?$"
_AROUND_A_CLOCK = (
    r"^(?P<before>|.*?[^\d])(?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d):(?P<second>[0-5]\d)"
    r"(?:[.,](?P<fraction>\d{1,9}))?(?:\s*(?P<half>[AaPp])\.?[Mm]\.?)?"
    rf"(?:\s*(?:(?:UTC|GMT)?(?P<offset>[+-]\d\d(?::?\d\d)?)|(?P<zone>{'|'.join(_OFFSETS)})))?"
    r"(?P<after>|[\s,].*(?:\d{4}|[-/.]\d\d))$"
)
_MILLISECONDS_FROM = 10**11
"""As seconds this is the year 5138, and as milliseconds 1973."""
_DAY_NUMBERS_BELOW = 10**6


def read_times(text: pl.Series) -> tuple[pl.Series, pl.Series, pl.Series]:
    """Each time as an instant, or else as a clock's reading in no zone; and its text."""
    clock = _spelt("%Y-%m-%dT%H:%M:%S", 19, text)
    if clock.null_count() == text.null_count():
        return clock.clear(len(clock)), clock, text
    text = stated(text)
    text = text.set(text.is_in(["0", "-1", "0.0"]), None)
    rest = text.set(clock.is_not_null(), None)
    instant = in_turn(
        rest,
        _epoch,
        partial(_spelt, "%Y-%m-%dT%H:%M:%SZ", 20),
        partial(_spelt, "%Y-%m-%dT%H:%M:%S%:z", 25),
    )
    rest = rest.set(instant.is_not_null(), None)
    if rest.null_count() < len(rest):
        clock = clock.fill_null(_spelt("%Y-%m-%d %H:%M:%S", 19, rest))
        rest = rest.set(clock.is_not_null(), None)
    if rest.null_count() < len(rest):
        reading, offset = _in_any_spelling(rest)
        instant = instant.fill_null(reading - offset).fill_null(_epoch(ungrouped(rest)))
        clock = clock.fill_null(reading.set(offset.is_not_null(), None))
    return instant, clock, text


def _spelt(spelling: str, length: int, text: pl.Series) -> pl.Series:
    """Failing to parse is slow, and half of the seconds would pass, so the length is checked."""
    text = text.set(text.str.len_bytes() != length, None)
    return text.str.to_datetime(spelling, strict=False, cache=False, time_unit="ms").dt.epoch("ms")


def _epoch(text: pl.Series) -> pl.Series:
    number = text.cast(pl.Float64, strict=False)
    if number.null_count() < len(number):
        # A spreadsheet may have made a day number of it, like 46389.37, or rounded it: 1.71E+09.
        days = (number < _DAY_NUMBERS_BELOW) & (number != number.round())
        digits_of_a_date = number.is_between(10**13, 10**14)
        number = number.set(days | digits_of_a_date | text.str.contains(ROUNDED), None)
        for _ in range(2):  # pandas counts in microseconds or nanoseconds
            number = number.zip_with(number < _MILLISECONDS_FROM * 1000, number / 1000)
    milliseconds = number.zip_with(number >= _MILLISECONDS_FROM, number * 1000)
    return milliseconds.round().cast(pl.Int64, strict=False)


def _in_any_spelling(text: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The reading of the clock, and its offset from UTC if that is stated."""
    text = text.str.replace(_COMPACT, "$1-$2-$3 $4:$5:$6$7")
    parts = text.str.extract_groups(_AROUND_A_CLOCK).struct.unnest()
    written = parts["before"].str.strip_suffix("T") + parts["after"]
    dates = read_dates(written.drop_nulls().unique().to_list())
    days = map_distinct(written, dates.get, pl.Date).cast(pl.Int64)

    def number(digits: pl.Expr) -> pl.Expr:
        return digits.cast(pl.Int64, strict=False)

    hour, minute, second = (number(pl.col(name)) for name in ("hour", "minute", "second"))
    half = pl.col("half").str.to_lowercase()
    hour = pl.when(half.is_null()).then(hour).when(hour <= 12).then(hour % 12 + (half == "p") * 12)
    fraction = number(pl.col("fraction").str.pad_end(3, "0").str.head(3)).fill_null(0)
    offset = pl.coalesce("offset", pl.col("zone").replace(_OFFSETS)).str.replace(":", "")
    offset_hhmm = number(offset.str.pad_end(5, "0"))
    offset_minutes = offset_hhmm.sign() * (offset_hhmm.abs() // 100 * 60 + offset_hhmm.abs() % 100)
    found = parts.select(
        reading=(((pl.lit(days) * 24 + hour) * 60 + minute) * 60 + second) * 1000 + fraction,
        offset=offset_minutes * 60_000,
    )
    return found["reading"], found["offset"]


def why_unread(text: str | None, zone: str, is_clock: bool) -> str:
    """Why a record's end gave no time."""
    if text is None:
        return "it has no end time"
    if is_clock:
        return f"the end {text!r} does not exist in {zone}, whose clocks skip it; check the zone"
    doubts = {
        r"\d:\d\d:\d?(?!\d)": "is cut in its seconds",
        r"(?<![:\d])\d\d?:\d\d(?![:\d])(?<![+-]\d\d:\d\d)": "does not show the seconds",
        r"^\d\d?[/-]\d\d?[/-]\d+[^\d:]+\d+:": "does not show which number is the day",
        r"\d:\d\d:\d\d": "lacks a full date, or has an unknown zone",
    }
    doubt = next((doubts[sign] for sign in doubts if re.search(sign, text[:80])), "is no time")
    return f"the end {text[:80]!r} {doubt}; write it like 2026-03-01T14:30:00"


def in_zone(clocks: pl.DataFrame, zone: str) -> pl.DataFrame:
    """The instants of the clock readings in `TIMES`. One that the zone skips is null.

    In the hour that a change of clocks repeats, the readings that best fit `wall_s` are taken.
    """
    if zone == "UTC":
        return clocks.select(TIMES)
    try:
        sure = clocks.select(_instant(name, zone, "null") for name in TIMES)
    except pl.exceptions.ComputeError:
        raise BadInput(
            f"the time zone {zone} cannot be used; name one like Europe/London"
        ) from None
    if sure.null_count().equals(clocks.select(TIMES).null_count()):
        return sure
    return _best_fit(clocks, zone)


def _instant(name: str, zone: str, ambiguous: str) -> pl.Expr:
    reading = pl.col(name).cast(pl.Datetime("ms"))
    placed = reading.dt.replace_time_zone(zone, ambiguous=pl.lit(ambiguous), non_existent="null")
    return placed.dt.epoch("ms")


def _best_fit(clocks: pl.DataFrame, zone: str) -> pl.DataFrame:
    passes = ("earliest", "latest")
    both = clocks.with_columns(
        _instant(name, zone, which).alias(f"{name} {which}") for name in TIMES for which in passes
    )
    submits, starts, ends = ([pl.col(f"{name} {which}") for which in passes] for name in TIMES)

    def misfit(start: pl.Expr, end: pl.Expr) -> pl.Expr:
        gap = (end - start - pl.col("wall_s") * 1000).abs().fill_null(0)
        before_submit = (pl.coalesce(start, end) < submits[0]).fill_null(False)
        return pl.when(end < start).then(float("inf")).otherwise(gap + before_submit)

    first, across, second = (misfit(starts[s], ends[e]) for s, e in ((0, 0), (0, 1), (1, 1)))
    start = pl.when(second < pl.min_horizontal(first, across)).then(starts[1]).otherwise(starts[0])
    end = pl.when(pl.min_horizontal(across, second) < first).then(ends[1]).otherwise(ends[0])
    submit = pl.when(submits[1] <= pl.coalesce(start, end)).then(submits[1]).otherwise(submits[0])
    return both.select(submitted=submit, started=start, ended=end)

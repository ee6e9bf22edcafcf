"""A job's three times, in any spelling and any zone, as epoch milliseconds."""

from functools import partial

import polars as pl

from pipeline.accounting.formats.shared.values import in_turn, stated
from streams.errors import BadInput

TIMES = ("submitted", "started", "ended")
ROUNDED = r"^ *\d(?:[.,]\d{0,6})?[eE]"

_SPELLINGS = (
    "%Y-%m-%d %H:%M:%S%.f",
    "%Y-%m-%dT%H:%M:%S%.f",
    "%Y/%m/%d %H:%M:%S",
    "%d.%m.%Y %H:%M:%S",
    "%d %b %Y %H:%M:%S",
)
_MILLISECONDS_FROM = 10**11
"""As seconds this is the year 5138, and as milliseconds 1973."""
_DAY_NUMBERS_BELOW = 10**6


def read_times(text: pl.Series) -> tuple[pl.Series, pl.Series, pl.Series]:
    """Each time as an instant, or else as a clock's reading in no zone; and its text."""
    # Failing to parse is slow, and so the length sorts out what is worth trying.
    clock = _spelt("%Y-%m-%dT%H:%M:%S", text.set(text.str.len_bytes() != 19, None))
    if clock.null_count() == text.null_count():
        return clock.clear(len(clock)), clock, text
    text = stated(text)
    text = text.set(text.is_in(["0", "-1"]), None)
    rest = text.set(clock.is_not_null(), None)
    instant = in_turn(rest, _epoch, partial(_spelt, "%Y-%m-%dT%H:%M:%SZ"), _zoned)
    rest = rest.set(instant.is_not_null(), None)
    if rest.null_count() < len(rest):
        readers = (partial(_spelt, spelling) for spelling in _SPELLINGS)
        clock = clock.fill_null(in_turn(rest, *readers, _slashed))
    return instant, clock, text


def _spelt(spelling: str, text: pl.Series) -> pl.Series:
    return text.str.to_datetime(spelling, strict=False, cache=False, time_unit="ms").dt.epoch("ms")


def _zoned(text: pl.Series) -> pl.Series:
    return _spelt("%Y-%m-%dT%H:%M:%S%.f%#z", text.str.replace(" ", "T", literal=True))


def _epoch(text: pl.Series) -> pl.Series:
    number = text.cast(pl.Float64, strict=False)
    if number.null_count() < len(number):
        # A spreadsheet may have made a day number of it, like 46389.37, or rounded it: 1.71E+09.
        days = (number < _DAY_NUMBERS_BELOW) & (number != number.round())
        number = number.set(days | text.str.contains(ROUNDED), None)
    milliseconds = number.zip_with(number >= _MILLISECONDS_FROM, number * 1000)
    return milliseconds.round().cast(pl.Int64, strict=False)


def _slashed(text: pl.Series) -> pl.Series:
    """01/02/2027 is read only where other dates show whether the day or the month comes first."""
    clocks = ("%H:%M:%S", "%I:%M:%S %p")
    day_first, month_first = (
        in_turn(text, *(partial(_spelt, f"{date} {clock}") for clock in clocks))
        for date in ("%d/%m/%Y", "%m/%d/%Y")
    )
    some_day_first = (day_first.is_not_null() & month_first.is_null()).any()
    some_month_first = (month_first.is_not_null() & day_first.is_null()).any()
    if some_day_first != some_month_first:
        return day_first if some_day_first else month_first
    return day_first.set(day_first.ne_missing(month_first), None)


def why_unread(text: str | None, zone: str, is_clock: bool) -> str:
    """Why a record's end gave no time."""
    if text is None:
        return "it has no end time"
    if is_clock:
        return f"the end {text!r} does not exist in {zone}, whose clocks skip it; check the zone"
    doubt = "does not show the seconds, or which number is the day" if "/" in text else "is no time"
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

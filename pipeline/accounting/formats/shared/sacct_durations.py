"""sacct's durations where a spreadsheet has made `H:MM` or a number of days of them."""

import polars as pl

from pipeline.accounting.formats.shared import values
from pipeline.accounting.formats.shared.normaliser import note, with_blanks
from pipeline.accounting.formats.shared.times import read_times
from pipeline.ingest.uploads import Upload

_TWO_PARTS = r"^\d+:\d\d$"
_NUMBER = r"^\d+(?:\.\d+)?(?:[eE]-\d+)?$"
_FRACTION = r"^\d+\.\d*[1-9]\d*(?:[eE]-\d+)?$"
_THOUSANDS = r"^[1-9]\d{0,2}\.\d{3}$"
_SCALES = {_TWO_PARTS: 60, _NUMBER: 86_400}
"""By spelling, how many times longer a spreadsheet means it than sacct would."""
_CLOCKS = {"wall_s": "elapsed", "requested_wall_s": "timelimit", "cpu_s": "totalcpu"}


def in_seconds(upload: Upload, rows: pl.DataFrame, chosen: dict[str, str]) -> pl.DataFrame:
    """End - Start shows the unit of Elapsed, and that of other durations which are spelt alike."""
    clocks = [name for name, theirs in _CLOCKS.items() if chosen.get(name) == theirs]
    names = [name for name in ("wall_s", "requested_wall_s") if name in rows]
    if not any(_is_odd(rows[name], name in clocks) for name in names):
        return rows
    span_s = _span_s(rows)
    scales = _scales_shown(rows["wall_s"], span_s) if "wall_s" in clocks else {}
    for name in dict.fromkeys((*names, *clocks)):
        text = _plain(rows[name])
        as_written = values.seconds(text)
        meant = as_written.clear(len(text))
        for spelling, scale in scales.items() if name in clocks else ():
            meant = (as_written * scale).zip_with(text.str.contains(spelling), meant)
        unknown = text.str.contains(_FRACTION) & ~text.str.contains(_THOUSANDS)
        two_parts = text.str.contains(_TWO_PARTS)
        if name == "wall_s":
            meant = span_s.set(~_agrees(text, meant, span_s), None)
            unknown = (unknown | (two_parts & span_s.is_not_null())) & ~_is_near(as_written, span_s)
            unknown |= text.str.contains(_NUMBER) & (_NUMBER in scales) & (as_written != span_s)
            unchecked = two_parts & span_s.is_null()
            _note(upload, rows, unchecked, "a wall_s of two parts was read as minutes and seconds")
        elif name == "requested_wall_s":
            unknown |= two_parts & (as_written < span_s)
        else:  # sacct's own CPU time has fractions
            unknown = pl.repeat(False, len(text), eager=True)
        unknown = unknown.fill_null(False) & meant.is_null()
        _note(upload, rows, unknown, f"a {name} whose unit is unknown was left empty")
        seconds = meant.round().cast(pl.Int64, strict=False).cast(pl.String)
        rows = rows.with_columns(seconds.fill_null(rows[name].set(unknown, None)).alias(name))
    return rows


def _is_odd(text: pl.Series, is_clock: bool) -> bool:
    if is_clock:
        text = text.unique() if text.name == "requested_wall_s" else text  # a site has few limits
        rest = text.filter(text.str.slice(-6, 1) != ":")  # quicker than the pattern
        return rest.str.contains(r"^ *[0-9]+(?:[:.,][0-9eE-]+)? *$").any()
    return not values.all_integers(text) and _plain(text).str.contains(_FRACTION).any()


def _plain(text: pl.Series) -> pl.Series:
    return text.str.strip_chars().str.replace(",", ".", literal=True)


def _span_s(rows: pl.DataFrame) -> pl.Series:
    rows = with_blanks(rows, "started", "ended")
    start, end = (read_times(rows[name]) for name in ("started", "ended"))
    return (end[0] - start[0]).fill_null(end[1] - start[1]) / 1000


def _scales_shown(elapsed: pl.Series, span_s: pl.Series) -> dict[str, int]:
    """Those by which more run times agree with their spans than as they are written."""
    text = _plain(elapsed)
    as_written = values.seconds(text)
    shown = {}
    for spelling, scale in _SCALES.items():
        telling = text.str.contains(spelling) & (as_written > 0)
        scaled = telling & _agrees(text, as_written * scale, span_s)
        if scaled.sum() > (telling & _is_near(as_written, span_s)).sum():
            shown[spelling] = scale
    return shown


def _agrees(text: pl.Series, meant_s: pl.Series, span_s: pl.Series) -> pl.Series:
    """To within the last digit that is shown."""
    decimals = text.str.extract(r"\.(\d+)$").str.len_bytes().cast(pl.Float64)
    last_digit_s = (86_400 / 10**decimals).fill_null(60).clip(lower_bound=1)
    return ((meant_s - span_s).abs() < last_digit_s).fill_null(False)


def _is_near(seconds: pl.Series, span_s: pl.Series) -> pl.Series:
    return ((seconds - span_s).abs() <= 1).fill_null(False)


def _note(upload: Upload, rows: pl.DataFrame, where: pl.Series, what: str) -> None:
    if len(lines := rows["line"].filter(where)):
        note(upload, what, len(lines), lines[0])

"""Numbers and durations from text, in whole columns or singly. What cannot be read is null."""

from collections.abc import Callable, Collection
from typing import Any

import polars as pl

from pipeline.site.hostlists import fold_hosts
from pipeline.site.slurm import amount

ColumnParser = Callable[[pl.Series], pl.Series]

UNSET = ["", "None", "Unknown", "UNLIMITED", "Partition_Limit", "INVALID", "NaT", "<NA>", "NA"]
"""What schedulers, pandas and R write in a typed column that has no value."""
GROUP_MARKS = "'\u2019 \u00a0\u2009\u202f"
"""What may stand between thousands, and never before a fraction."""

_ISO_DURATION = r"^P(?:0+Y)?(?:0+M)?(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:([\d.]+)S)?)?$"
_CLOCK = r"^(?:(\d+)[-:])??(?:(\d+):)?(\d+):(\d\d(?:\.\d+)?)$"
_DAYS_IN_WORDS = r"^(\d+) days?(?:,? (\d+):(\d\d):(\d\d(?:\.\d+)?))?$"


def stated(text: pl.Series) -> pl.Series:
    """The text without padding, and null where it stands for no value."""
    text = text.str.strip_chars()
    return text.set(text.is_in(UNSET), None)


def all_integers(text: pl.Series) -> bool:
    """Quicker than any pattern."""
    return text.cast(pl.UInt64, strict=False).null_count() == text.null_count()


def in_turn(text: pl.Series, first: ColumnParser, *others: ColumnParser) -> pl.Series:
    """Give each reader the rows that those before it could not read."""
    values = first(text)
    for reader in others:
        if values.null_count() == text.null_count():
            break
        if values.null_count() == len(values):
            values = reader(text)
        else:
            unread = (values.is_null() & text.is_not_null()).arg_true()
            values = values.scatter(unread, reader(text.gather(unread)))
    return values.alias(text.name)


def unread_rows(text: pl.Series, values: pl.Series) -> pl.Series:
    """The positions at which a text that states something gave no value."""
    rows = (values.is_null() & text.is_not_null()).arg_true()
    return rows.filter(stated(text.gather(rows)).is_not_null())


def _cast(dtype: type[pl.DataType]) -> ColumnParser:
    return lambda text: text.cast(dtype, strict=False)


def numbers(text: pl.Series) -> pl.Series:
    return in_turn(text, _cast(pl.Float64), lambda rest: _cast(pl.Float64)(rest.str.strip_chars()))


def integers(text: pl.Series) -> pl.Series:
    return in_turn(text, _cast(pl.Int64), _whole_numbers)


def _whole_numbers(text: pl.Series) -> pl.Series:
    values = numbers(text)
    return values.set(values != values.round(), None).cast(pl.Int64, strict=False)


def seconds(text: pl.Series) -> pl.Series:
    """From a number, `[[D-]H:]M:SS[.fraction]`, pandas' `2 days 01:00:00`, or ISO 8601."""
    spellings = map(_parts, (_CLOCK, _ISO_DURATION, _DAYS_IN_WORDS))
    return in_turn(text, _cast(pl.Float64), _two_digit_clock, numbers, *spellings, _as_in_sheets)


def _as_in_sheets(text: pl.Series) -> pl.Series:
    """A spreadsheet writes a decimal comma, or takes half an hour for `12:30:00 AM`."""
    text = text.str.strip_chars().str.replace(r"(:\d\d),", "$1.")
    afternoon = text.str.ends_with(" PM").cast(pl.Float64) * 12 * 3600
    clock = text.str.replace(r"^12(:.* [AP]M)$", "0$1").str.replace(r"\s[AP]M$", "")
    return _parts(_CLOCK)(clock) + afternoon


def ungrouped(text: pl.Series) -> pl.Series:
    """Whole numbers without the marks between their thousands; null for any other text."""
    grouped = "|".join(rf"(?:[{marks}]\d{{3}})+" for marks in (".", ",", GROUP_MARKS))
    fits = text.str.contains(rf"^[1-9]\d{{0,2}}(?:{grouped})$")
    return text.set(~fits, None).str.replace_all(r"\D", "")


def _two_digit_clock(text: pl.Series) -> pl.Series:
    """`[D-]HH:MM:SS`, whose parts stand at known places from the end."""
    clock = pl.first()
    days = clock.str.head(-9).cast(pl.Int64, strict=False).fill_null(0)
    hours, minutes, rest = (
        clock.str.slice(at, 2).cast(pl.Int64, strict=False) for at in (-8, -5, -2)
    )
    total = ((days * 24 + hours) * 60 + minutes) * 60 + rest
    fits = clock.str.contains(r"^(?:[0-9]{1,9}-)?[0-9]{2}:[0-9]{2}:[0-9]{2}$")
    return text.to_frame().select(pl.when(fits).then(total).cast(pl.Float64)).to_series()


def _parts(pattern: str) -> ColumnParser:
    """The pattern's groups are days, hours, minutes and seconds."""

    def read(text: pl.Series) -> pl.Series:
        groups = text.str.strip_chars().str.extract_groups(pattern)
        parts = groups.struct.unnest().cast(pl.Float64, strict=False)
        days, hours, minutes, rest = (part.fill_null(0) for part in parts)
        total = ((days * 24 + hours) * 60 + minutes) * 60 + rest
        return total.set(parts.select(pl.coalesce(pl.all()).is_null()).to_series(), None)

    return read


def per_distinct(
    text: pl.Series, read: Callable[[str], tuple[Any, ...]], **types: Any
) -> pl.DataFrame:
    """The columns that `read` makes of the texts, called once for each distinct one; null is ''."""
    text = text.fill_null("")
    distinct = text.head(1) if (text == text.head(1)).all() else text.unique()
    table = pl.DataFrame(list(map(read, distinct.to_list())), types, orient="row", strict=False)
    if len(distinct) <= 1:
        return pl.DataFrame(
            [column.new_from_index(0, len(text)) if len(text) else column for column in table]
        )
    return table[_places(text, distinct)]


def _places(text: pl.Series, distinct: pl.Series) -> pl.Series:
    return text.cast(pl.Enum(distinct)).to_physical().cast(pl.UInt32)


def once_each(read: ColumnParser, text: pl.Series) -> pl.Series:
    """What `read` gives, sooner for a column of few different texts."""
    distinct = text.unique().drop_nulls()
    if 0 < len(distinct) < len(text) // 2:
        return read(distinct).gather(_places(text, distinct))
    return read(text)


def map_distinct(text: pl.Series, read: Callable[[str], Any], dtype: Any) -> pl.Series:
    """As `per_distinct`, for one column, which keeps the name of `text`."""
    return per_distinct(text, lambda each: (read(each),), value=dtype)["value"].alias(text.name)


FOLD_FROM_HOSTS = 200
"""Folding a list is slow, and only a long one needs it to fit the job record."""


def positive(text: str | None) -> float | None:
    try:
        number = float(text or 0)
    except ValueError:
        return None
    return number if 0 < number < 2**63 else None


def clock_s(text: str | None) -> float | None:
    """From seconds or `H:M:S`."""
    parts = (text or "").split(":")[-3:]
    return sum((positive(part) or 0) * 60**at for at, part in enumerate(reversed(parts))) or None


def size_bytes(text: str | None) -> int | None:
    """From `15240kb` or `1.5G`, in powers of 1024."""
    size = amount(text.rstrip("bB")) if text else None
    return size if size and size < 2**63 else None


def host_list(names: Collection[str]) -> str:
    return fold_hosts(names) if len(names) >= FOLD_FROM_HOSTS else ",".join(names)

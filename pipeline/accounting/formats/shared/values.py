"""Numbers and durations from whole columns of text. What cannot be read is null."""

from collections.abc import Callable, Sequence
from typing import Any

import polars as pl

Reader = Callable[[pl.Series], pl.Series]

UNSET = ["", "None", "Unknown", "UNLIMITED", "Partition_Limit", "INVALID"]
"""What schedulers write in a typed column that has no value."""

_ISO_DURATION = r"^P(?:0+Y)?(?:0+M)?(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:([\d.]+)S)?)?$"
_CLOCK = r"^(?:(\d+)[-:])??(?:(\d+):)?(\d+):(\d\d?(?:\.\d+)?)$"


def stated(text: pl.Series) -> pl.Series:
    """The text without padding, and null where it stands for no value."""
    text = text.str.strip_chars()
    return text.set(text.is_in(UNSET), None)


def in_turn(text: pl.Series, first: Reader, *others: Reader) -> pl.Series:
    """Give each reader the rows that those before it could not read."""
    values = first(text)
    for reader in others:
        if values.null_count() > text.null_count():
            unread = (values.is_null() & text.is_not_null()).arg_true()
            values = values.scatter(unread, reader(text.gather(unread)))
    return values.alias(text.name)


def numbers(text: pl.Series) -> pl.Series:
    return text.cast(pl.Float64, strict=False)


def whole(values: pl.Series) -> pl.Series:
    return values.set(values != values.round(), None).cast(pl.Int64, strict=False)


def integers(text: pl.Series) -> pl.Series:
    return in_turn(text, lambda t: t.cast(pl.Int64, strict=False), lambda t: whole(numbers(t)))


def seconds(text: pl.Series) -> pl.Series:
    """From a number, `[[D-]H:]M:S[.fraction]`, or an ISO 8601 duration."""
    return in_turn(text, numbers, _parts(_CLOCK), _parts(_ISO_DURATION))


def _parts(pattern: str) -> Reader:
    """The pattern's groups are days, hours, minutes and seconds."""

    def read(text: pl.Series) -> pl.Series:
        parts = text.str.extract_groups(pattern).struct.unnest().cast(pl.Float64, strict=False)
        days, hours, minutes, rest = (part.fill_null(0) for part in parts)
        total = ((days * 24 + hours) * 60 + minutes) * 60 + rest
        return total.set(parts.select(pl.coalesce(pl.all()).is_null()).to_series(), None)

    return read


def per_distinct(
    frame: pl.DataFrame, keys: Sequence[str], read: Callable[..., tuple[Any, ...]], **types: Any
) -> pl.DataFrame:
    """The columns that `read` makes of the keys, calling it once for each distinct row."""
    given = frame.select(pl.col(key).alias(f"_{key}") for key in keys)
    distinct = given.unique()
    rows = [read(*row) for row in distinct.iter_rows()]
    table = distinct.hstack(pl.DataFrame(rows, types, orient="row", strict=False))
    found = given.join(table, given.columns, "left", nulls_equal=True, maintain_order="left")
    return found.select(*types)

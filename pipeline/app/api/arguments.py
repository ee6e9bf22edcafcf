"""The types that only arguments have."""

import re
from collections.abc import Sized
from datetime import date
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo

from pipeline.accounting.events import JobValues
from pipeline.site.fields import Size
from pipeline.site.hostlists import expand_hosts
from pipeline.site.units import parse_moment, parse_size
from streams.clock import now_ms
from streams.topic import Name

T = TypeVar("T")


def _moment(value: object, info: ValidationInfo) -> int:
    return parse_moment(str(value), (info.context or {})["timezone"], now_ms())


def _month(value: object) -> date:
    if not (match := re.fullmatch(r"((?:19|2\d)\d\d)-(0?[1-9]|1[0-2])(-01)?", str(value).strip())):
        raise ValueError(f"{value!r} is not a month; write it like 2026-03")
    return date(int(match[1]), int(match[2]), 1)


def _each(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _items(value: object) -> list[object]:
    parts = (part for one in _each(value) for part in str(one).split(","))
    return list(dict.fromkeys(filter(None, (part.strip().lower() for part in parts))))


def _some(values: Sized) -> Sized:
    if not values:
        raise ValueError("the list is empty")
    return values


def _with_unit(value: object) -> object:
    # Slurm would read such a number as MiB, and booking bytes instead would overfill hosts.
    if isinstance(value, str) and value.strip()[-1:].isdigit() and 0 < parse_size(value) < 2**20:
        raise ValueError("give a unit, like 8000MiB")
    return value


def _assigned(value: object) -> object:
    if isinstance(value, dict):
        return value
    values: dict[str, str | None] = {}
    for pair in _each(value):
        name, equals, text = (part.strip() for part in str(pair).partition("="))
        if not equals or name in values:
            raise ValueError(f"{pair!r:.80} is not FIELD=VALUE, or sets a field twice")
        values[name] = text or None
    return values


Moment = Annotated[int, BeforeValidator(_moment, json_schema_input_type=str)]
"""Epoch milliseconds, from those, from an ISO time in the site's zone, or from `2h ago`."""
Month = Annotated[date, BeforeValidator(_month, json_schema_input_type=str)]
Limit = Annotated[int, Field(ge=0, le=2**53)]
Offset = Annotated[int, Field(ge=0, le=10**9)]
Choice = Annotated[T, BeforeValidator(lambda value: str(value).strip().lower())]
Listed = Annotated[tuple[T, ...], BeforeValidator(_items)]
"""A list, or its items with commas between them, in any letter case."""
Several = Annotated[tuple[T, ...], BeforeValidator(_each)]
Some = Annotated[T, AfterValidator(_some)]
"""A program's list that happens to be empty must not choose everything."""
HostNames = Annotated[Some[Several[str]], AfterValidator(lambda each: expand_hosts(",".join(each)))]
JobId = Annotated[Name, BeforeValidator(lambda id_: str(id_) if type(id_) is int else id_)]
Assignments = Annotated[
    JobValues, BeforeValidator(_assigned, json_schema_input_type=dict[str, Any] | list[str] | str)
]
"""A job's fields and their values, as an object or as texts like `account=physics`."""
BookedSize = Annotated[Size, BeforeValidator(_with_unit, json_schema_input_type=int | str)]

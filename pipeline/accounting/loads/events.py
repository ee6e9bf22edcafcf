"""How jobs were read. A producer may have no store, so this is kept in the log."""

from collections.abc import Iterable, Iterator
from typing import Annotated, Literal

import polars as pl
from pydantic import Field

from pipeline.accounting.events import MAX_LISTED
from pipeline.site.fields import Zone
from streams.clock import DAY_MS
from streams.topic import Event, Name, Topic

END_DAY = (pl.col("ended_ms") // DAY_MS).alias("day")


class Naming(Event):
    """What the settings gave to some records, and so to the identity of their runs."""

    cluster: Name
    assumed: bool
    """Neither the records nor the user named the cluster."""
    timezone: Zone | None
    """In which local times were read; null for times that need no zone."""


class LoadedDays(Event):
    """The days, counted from 1970 in UTC, on which jobs ended that were named in one way."""

    kind: Literal["days"] = "days"
    naming: Naming
    days: list[Annotated[int, Field(ge=0, le=10**6)]] = Field(max_length=MAX_LISTED)


class Surveyed(Event):
    """The jobs that were in the log before this topic was in use have their days here too."""

    kind: Literal["surveyed"] = "surveyed"


LOADS = Topic[LoadedDays | Surveyed](
    "accounting.loads",
    Annotated[LoadedDays | Surveyed, Field(discriminator="kind")],
    ("kind",),
    "Under which cluster, and in which time zone, the jobs of each day were loaded.",
)


def loaded_days(naming: Naming, days: Iterable[int]) -> Iterator[LoadedDays]:
    ordered = sorted(days)
    for start in range(0, len(ordered), MAX_LISTED):
        yield LoadedDays(naming=naming, days=ordered[start : start + MAX_LISTED])

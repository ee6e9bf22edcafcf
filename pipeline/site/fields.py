"""The types of the fields that events and settings of several areas have."""

from typing import Annotated

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    StrictBool,
    StrictFloat,
    StrictInt,
    StrictStr,
)

from pipeline.site.hostlists import expand_hosts
from pipeline.site.units import MAX_BYTES, MAX_DURATION_S, check_zone, parse_duration, parse_size
from streams.topic import NO_NUL, Name

MAX_VALUE_CHARS = 8192

Scalar = (
    StrictBool
    | Annotated[StrictInt, Field(ge=-(2**63), lt=2**63)]
    | StrictFloat
    | Annotated[StrictStr, Field(max_length=MAX_VALUE_CHARS, pattern=NO_NUL)]
)
Value = Scalar | Annotated[list[Scalar], Field(max_length=50_000)] | None
Attributes = Annotated[dict[Name, Value], Field(max_length=1000)]
"""What a CE says of itself, by name, for a job's Requirements and Rank to read."""

Size = Annotated[
    int,
    BeforeValidator(lambda value: parse_size(value) if isinstance(value, str) else value),
    Field(ge=0, le=MAX_BYTES),
]
Duration = Annotated[
    float,
    BeforeValidator(lambda value: parse_duration(value) if isinstance(value, str) else value),
    Field(gt=0, le=MAX_DURATION_S),
]
Zone = Annotated[str, AfterValidator(check_zone)]


def _checked(hostlist: str) -> str:
    if not expand_hosts(hostlist):
        raise ValueError("the host list is empty")
    return hostlist


HostList = Annotated[str, AfterValidator(_checked)]

Cores = Annotated[float, Field(ge=0, le=10**5)]
Bytes = Annotated[int, Field(ge=0, le=MAX_BYTES)]

Seconds = Annotated[float, Field(ge=0, le=MAX_DURATION_S)]

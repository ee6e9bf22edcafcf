"""What a CE says of itself, by name, for a job's Requirements and Rank to read."""

from typing import Annotated

from pydantic import Field, StrictBool, StrictFloat, StrictInt, StrictStr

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

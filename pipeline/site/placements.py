"""The answer to an allocation request. It is declared here because ranking reads it too."""

from typing import Literal

from pydantic import Field

from streams.topic import Event, Name, Text, TimeMs, Topic, Version


class Placement(Event):
    host: Name
    count: int = Field(ge=1, le=10**6)


class Allocation(Event):
    """The current state of one request."""

    id: Name
    version: Version
    at_ms: TimeMs
    status: Literal["placed", "waiting", "refused", "released", "expired"]
    reason: Text | None = None
    ce: Name | None = None
    cluster: Name | None = None
    placements: list[Placement] = []
    sbatch: Text | None = None
    count: int | None = Field(None, ge=1, le=10**6)
    cpu: float | None = Field(None, ge=0, le=10**5)
    """Cores for each instance."""
    wall_s: float | None = Field(None, ge=0, le=10**9)
    placed_ms: TimeMs | None = None


ALLOCATIONS = Topic[Allocation](
    "allocations", Allocation, ("id",), "Each request's state and schedule plan.", state=True
)

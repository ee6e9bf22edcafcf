"""A host's health."""

from typing import Literal

from pydantic import Field

from streams.topic import Event, Name, Text, Topic, Version


class Neighbour(Event):
    host: Name
    rtt_us: float | None = Field(None, ge=0)
    bandwidth_bytes_per_s: float | None = Field(None, ge=0)


class HostHealth(Event):
    """The current state of one host, under the scheduler's name for it."""

    cluster: Name
    host: Name
    version: Version
    status: Literal["healthy", "degraded", "down", "unknown"]
    reasons: list[Text] = []
    capacity: float = Field(1, ge=0, le=1)
    """The share of its usual fabric bandwidth that it has now."""
    switches: list[Name] = []
    """Its place in the switch tree, from its leaf upwards."""
    rtt_us: float | None = Field(None, ge=0)
    bandwidth_bytes_per_s: float | None = Field(None, ge=0)
    nearest: list[Neighbour] = []
    """The hosts that it is measured to be closest to."""


HOST_HEALTH = Topic[HostHealth](
    "host.health", HostHealth, ("cluster", "host"), "Each host's health, with reasons.", state=True
)

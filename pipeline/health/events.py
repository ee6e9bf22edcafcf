"""A host's health, and the jobs that its faults touched."""

from collections.abc import Iterator
from typing import Literal

from pydantic import Field

from pipeline.site.results import Result
from streams.topic import Event, Fact, Name, Text, Topic, Version

HostStatus = Literal["healthy", "degraded", "down", "unknown"]


class Neighbour(Event):
    host: Name
    rtt_us: float | None = Field(None, ge=0)
    bandwidth_bytes_per_s: float | None = Field(None, ge=0)


class HostHealth(Event):
    """The current state of one host, under the scheduler's name for it."""

    cluster: Name
    host: Name
    version: Version
    status: HostStatus
    reasons: list[Text] = []
    capacity: float = Field(1, ge=0, le=1)
    """The share of its usual fabric bandwidth that it has now."""
    switches: list[Name] = []
    """Its place in the switch tree, from its leaf upwards."""
    rtt_us: float | None = Field(None, ge=0)
    bandwidth_bytes_per_s: float | None = Field(None, ge=0)
    nearest: list[Neighbour] = []
    """The hosts that it is measured to be closest to."""

    def facts(self) -> Iterator[Fact]:
        yield Fact("host", f"{self.cluster}/{self.host}", self.status)


HOST_HEALTH = Topic[HostHealth](
    "host.health", HostHealth, ("cluster", "host"), "Each host's health, with reasons.", state=True
)


class AffectedJob(Result):
    """A job and a fault that met on some hosts. It is an answer, and on no topic."""

    cluster: str
    job_id: str
    name: str | None
    user: str | None
    account: str | None
    state: str | None
    started_ms: int | None
    ended_ms: int | None
    hosts: str
    fault: str
    kind: str
    summary: str
    since_ms: int
    until_ms: int | None

"""The events that several areas publish or read: allocations and alerts."""

from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import Field

from pipeline.site.fields import Bytes, Cores
from pipeline.site.hostlists import fold_hosts
from pipeline.site.resources import Resource, millicores
from streams.topic import Event, Fact, Name, Text, TimeMs, Topic, Version

AllocationStatus = Literal["placed", "waiting", "refused", "released", "expired"]
Action = Literal["allocate", "renew", "resize", "release"]
Policy = Literal["aligned", "best-fit", "first-fit", "round-robin", "data-locality"]

InstanceCount = Annotated[int, Field(ge=1, le=10**6)]
InstanceGpus = Annotated[int, Field(ge=0, le=10**4)]
Padding = Annotated[float, Field(ge=0, le=10)]
RunSeconds = Annotated[float, Field(ge=0, le=10**9)]


class Placement(Event):
    """How many task instances run on one host."""

    host: Name
    count: InstanceCount


class Answer(Event):
    """What became of one request."""

    action: Action
    token: Name | None = None
    refusal: Text | None = None
    """Why it was not carried out. The allocation is then as it was."""
    repeat: bool = False
    """The id had been requested before, so nothing was booked."""


class Allocation(Event):
    """The current state of one id, and its schedule plan."""

    id: Name
    version: Version
    """It stays the same when a repeated request is answered."""
    at_ms: TimeMs
    status: AllocationStatus
    reason: Text | None = None
    """Why it is placed there, waits, was refused or has ended."""
    ce: Name | None = None
    cluster: Name | None = None
    placements: list[Placement] = Field(default_factory=list)
    """Where it is placed; once it has ended, where it was."""
    sbatch: str | None = Field(None, max_length=2**22)
    """The options that launch it, quoted for a POSIX shell."""
    count: InstanceCount | None = None
    cpu: Cores | None = None
    """Cores for each instance. This and the next three are without padding."""
    ram_bytes: Bytes = 0
    disk_bytes: Bytes = 0
    gpus: InstanceGpus = 0
    padding: Padding = 0
    wall_s: RunSeconds | None = None
    lease_s: RunSeconds | None = None
    account: Name | None = None
    jdl: Text | None = None
    policy: Policy | None = None
    near: Text | None = None
    data_bytes: Bytes | None = None
    sequence: Version | None = None
    """Its place in the order of arrival. Null in the answer about an id that is not known."""
    requested_ms: TimeMs | None = None
    placed_ms: TimeMs | None = None
    expires_ms: TimeMs | None = None
    reserved: float | None = Field(None, ge=0)
    """Its cost, which its account's budget holds back while it is placed."""
    waits_for: Name | None = None
    """The CE that keeps room for it while it waits."""
    down_hosts: list[Name] = Field(default_factory=list)
    """Its hosts that are down now."""
    replacement: list[Placement] = Field(default_factory=list)
    """Where their instances would fit. Nothing is booked there until a resize."""
    answers: list[Answer] = Field(default_factory=list)
    """The requests that this event answers, if they had a token or were refused."""

    def need(self) -> Resource:
        """What each instance is booked with."""
        asked = Resource(self.ram_bytes, self.disk_bytes, millicores(self.cpu or 0), self.gpus)
        return asked.padded(self.padding)

    def facts(self) -> Iterator[Fact]:
        if self.status == "placed":
            hosts = fold_hosts(placement.host for placement in self.placements)
            yield Fact("placement", self.id, f"{self.ce}: {hosts}")
        elif self.status in ("waiting", "refused"):
            yield Fact("placement", self.id, self.status)


ALLOCATIONS = Topic[Allocation](
    "allocations", Allocation, ("id",), "Each request's state and schedule plan.", state=True
)


class Alert(Event):
    """The current state of one alert."""

    id: str
    version: Version
    status: Literal["firing", "resolved"]
    kind: str
    summary: str
    since_ms: TimeMs
    resolved_ms: TimeMs | None = None


ALERTS = Topic[Alert]("alerts", Alert, ("id",), "Alerts, as they fire and resolve.", state=True)

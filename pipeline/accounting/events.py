"""The job record, and what the `usage` consumer tells the others."""

from typing import Annotated, Any, Literal

from pydantic import Field

from streams.topic import Event, Name, Text, TimeMs, Topic, Version

State = Literal[
    "completed",
    "failed",
    "cancelled",
    "timeout",
    "out_of_memory",
    "node_failed",
    "preempted",
    "requeued",
    "unknown",
]
Seconds = Annotated[float, Field(ge=0, le=10 * 366 * 86_400)]
Count = Annotated[int, Field(ge=0, le=10**8)]


class Job(Event):
    """One run of a job. Cluster, end and job id identify it."""

    cluster: Name
    job_id: Name
    ended_ms: TimeMs
    name: Text | None = None
    user: Name | None = None
    group: Name | None = None
    account: Name | None = None
    queue: Name | None = None
    state: State | None = None
    exit_code: int | None = Field(None, ge=-(2**32), le=2**32)
    submitted_ms: TimeMs | None = None
    started_ms: TimeMs | None = None
    wall_s: Seconds | None = None
    cpu_s: float | None = Field(None, ge=0, le=10**13)
    requested_wall_s: Seconds | None = None
    nodes: Count | None = None
    cpus: Count | None = None
    gpus: Count | None = None
    ram_bytes: int | None = Field(None, ge=0, le=2**56)
    energy_j: float | None = Field(None, ge=0, le=10**15)
    hosts: Text | None = None
    allocation_id: Name | None = None
    """From a `gridtide:ID` comment."""
    subjob: bool | None = None
    """Recorded, but neither counted nor charged."""
    extra: dict[str, Any] | None = None


class AccountCharges(Event):
    """An account's whole charge on each day that changed, and the allocations that this ends."""

    kind: Literal["charges"] = "charges"
    version: Version
    cluster: Name
    account: Name | None
    days: dict[str, float]
    ended_allocations: list[Name] = []


class FinishedJobs(Event):
    """The latest jobs that a batch saw for the first time in one queue, as parallel columns."""

    kind: Literal["finished"] = "finished"
    version: Version
    cluster: Name
    queue: Name | None
    submitted_ms: list[TimeMs | None]
    started_ms: list[TimeMs | None]
    ended_ms: list[TimeMs]
    cpus: list[Count | None]
    requested_wall_s: list[Seconds | None]
    state: list[State | None]


UsageEvent = AccountCharges | FinishedJobs

JOBS = Topic[Job]("accounting.jobs", Job, ("cluster",), "Finished jobs.", partitioned=True)
USAGE = Topic[UsageEvent](
    "accounting.usage",
    Annotated[UsageEvent, Field(discriminator="kind")],
    ("kind", "cluster", "day", "account", "user", "queue"),
    "Daily usage, charges and observed waits, as they change.",
)

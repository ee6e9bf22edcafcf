"""The job record, and what the `usage` consumer tells the others."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Discriminator, Field, Tag, ValidationError, model_validator

from pipeline.site.fields import Seconds, Zone
from streams.errors import explain
from streams.topic import Event, Fact, Name, Text, TimeMs, Topic, Version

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
Count = Annotated[int, Field(ge=0, le=10**8)]
Day = Annotated[str, Field(pattern=r"^[0-9]{4}-[0-9]{2}-[0-9]{2}$")]
Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{16}$")]
Amount = Annotated[float, Field(ge=0, le=1e40)]

MAX_FINISHED = 256
MAX_LISTED = 2000
MAX_ROWS = 500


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
    energy_j: float | None = Field(None, ge=0, le=10**14)
    hosts: Text | None = None
    allocation_id: Name | None = None
    """From a `gridtide:ID` comment."""
    subjob: bool | None = None
    """Recorded, but neither counted nor charged."""
    extra: dict[str, Any] | None = None
    """Whatever else the scheduler recorded, in up to 64 KiB."""


class Forget(Event):
    """Take back a cluster's runs that ended in a half-open range, by default all of them."""

    kind: Literal["forget"] = "forget"
    cluster: Name
    since_ms: TimeMs | None = None
    until_ms: TimeMs | None = None


class Rebuild(Event):
    """Add up the stored jobs of a cluster again, by the days of another time zone."""

    kind: Literal["rebuild"] = "rebuild"
    cluster: Name
    timezone: Zone


_ANY_RUN = {"cluster": "any", "job_id": "any", "ended_ms": 0}
CORRECTABLE = [name for name in Job.model_fields if name not in (*_ANY_RUN, "extra")]


def _job_values(values: dict[str, Any]) -> dict[str, Any]:
    if not values:
        raise ValueError("no field is set")
    for name in values:
        if name not in CORRECTABLE:
            raise ValueError(f"{name:.40} cannot be set; these can: {', '.join(CORRECTABLE)}")
    try:
        return Job.model_validate(_ANY_RUN | values).model_dump(include=set(values))
    except ValidationError as error:
        raise ValueError(explain(error)) from None


JobValues = Annotated[dict[str, Any], AfterValidator(_job_values)]


class Correction(Event):
    """Set fields of the runs that are stored and match. No scheduler's record undoes it."""

    kind: Literal["correct"] = "correct"
    cluster: Name
    job_id: Name | None = None
    account: Name | None = None
    user: Name | None = None
    since_ms: TimeMs | None = None
    until_ms: TimeMs | None = None
    values: JobValues
    """Fields of a job. Here a null does erase."""
    by: Name
    at_ms: TimeMs

    @model_validator(mode="after")
    def _chooses(self) -> "Correction":
        if not (self.job_id or self.account or self.user):
            raise ValueError("it names no job_id, account or user")
        return self


class SeenRecords(Event):
    """Records that came before the store remembered any: each one's end, job id and digest."""

    kind: Literal["seen"] = "seen"
    cluster: Name
    records: list[tuple[TimeMs, Name, Digest]] = Field(max_length=MAX_LISTED)


def _kind(event: Any) -> str:
    """Any client may write a job, so a job needs no `kind`."""
    kind = event.get("kind") if isinstance(event, dict) else getattr(event, "kind", None)
    return str(kind) if kind in ("forget", "rebuild", "correct", "seen") else "job"


class AccountCharges(Event):
    """An account's whole charge on each day that changed, and the allocations that this ends."""

    kind: Literal["charges"] = "charges"
    version: Version
    cluster: Name
    account: Name | None
    days: dict[Day, Amount] = Field(max_length=MAX_LISTED)
    ended_allocations: list[Name] = Field([], max_length=MAX_LISTED)

    def facts(self) -> Iterator[Fact]:
        yield Fact("charge", f"{self.cluster}/{self.account or '-'}", self.days)


class FinishedJobs(Event):
    """The latest jobs that a batch saw for the first time in one queue, as parallel columns."""

    kind: Literal["finished"] = "finished"
    version: Version
    cluster: Name
    queue: Name | None
    submitted_ms: list[TimeMs | None] = Field(max_length=MAX_FINISHED)
    started_ms: list[TimeMs | None] = Field(max_length=MAX_FINISHED)
    ended_ms: list[TimeMs] = Field(max_length=MAX_FINISHED)
    cpus: list[Count | None] = Field(max_length=MAX_FINISHED)
    requested_wall_s: list[Seconds | None] = Field(max_length=MAX_FINISHED)
    state: list[State | None] = Field(max_length=MAX_FINISHED)

    @model_validator(mode="after")
    def _parallel(self) -> "FinishedJobs":
        if len({len(value) for _, value in self if isinstance(value, list)}) > 1:
            raise ValueError("the columns differ in length")
        return self


class UsageRow(Event):
    """The whole usage of one account, user and queue on a day. It is all 0 once taken back."""

    account: Name | None
    user: Name | None
    queue: Name | None
    jobs: int = Field(ge=0, lt=2**53)
    core_s: Amount | None
    cpu_s: Amount | None
    gpu_s: Amount | None
    energy_j: Amount | None


class DailyUsage(Event):
    """The rows of a cluster's day that changed. Keep the highest version of each row."""

    kind: Literal["daily"] = "daily"
    version: Version
    cluster: Name
    day: Day
    timezone: Name
    rows: list[UsageRow] = Field(max_length=MAX_ROWS)


JobRequest = Forget | Rebuild | Correction | SeenRecords
JobEvent = Job | JobRequest
UsageEvent = AccountCharges | FinishedJobs | DailyUsage

JOBS = Topic[JobEvent](
    "accounting.jobs",
    Annotated[
        Annotated[Job, Tag("job")]
        | Annotated[Forget, Tag("forget")]
        | Annotated[Rebuild, Tag("rebuild")]
        | Annotated[Correction, Tag("correct")]
        | Annotated[SeenRecords, Tag("seen")],
        Discriminator(_kind),
    ],
    ("cluster",),
    "Finished jobs, and requests to correct them, forget them or add them up again.",
    partitioned=True,
)
USAGE = Topic[UsageEvent](
    "accounting.usage",
    Annotated[UsageEvent, Field(discriminator="kind")],
    ("kind", "cluster", "day", "account", "queue"),
    "Daily usage, charges and observed waits, as they change.",
)

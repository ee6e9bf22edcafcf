"""What CEs and schedulers report, and the rankings that follow from it."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Discriminator, Field, Tag, model_validator

from pipeline.site.fields import Attributes, Bytes, Cores, Seconds
from pipeline.site.hostlists import MAX_HOSTS, count_hosts
from pipeline.site.units import MAX_DURATION_S
from streams.topic import NO_NUL, Event, Fact, Name, Text, TimeMs, Topic, Version

PLACEHOLDERS = (2_146_660_842, 999_999_999, 444_444)
"""What information providers publish for a figure that they do not know."""
MAX_CELLS = 1_000_000
"""How many values a CE may have once each sub-cluster is combined with each view."""

ReportedCount = Annotated[int, Field(ge=0, le=10**9)]
HostGpus = Annotated[int, Field(ge=0, le=1000)]
Remark = Annotated[str, Field(max_length=1000, pattern=NO_NUL)]


def in_minutes(seconds: float | None) -> float | None:
    """As GLUE 1.3 gives time limits."""
    return seconds and (seconds / 60 if seconds % 60 else int(seconds // 60))


class Report(Event):
    source: Name | None = None
    """Who reports it."""
    at_ms: TimeMs | None = None
    """When it was so. Without it, the report is dated when it first changes something."""
    silent_after_s: float | None = Field(None, gt=0, le=MAX_DURATION_S)
    """Set by a live source: the CEs drop out when it has not reported for this long."""


class CeState(Report):
    """All that one CE says of itself. It replaces what the CE said before."""

    kind: Literal["ce"] = "ce"
    ce: Name
    removed: bool = False
    """Forget the CE."""
    cluster: Name | None = None
    queue: Name | None = None
    status: Name | None = "Production"
    response_time_s: float | None = Field(None, ge=0, lt=2**31)
    """The estimated time from submission to start."""
    total_cpus: ReportedCount | None = None
    free_slots: ReportedCount | None = None
    running_jobs: ReportedCount | None = None
    waiting_jobs: ReportedCount | None = None
    max_wall_s: Seconds | None = None
    vos: list[Name] | None = Field(None, max_length=1000)
    """The VOs or FQANs that may use it; by default, all."""
    attributes: Attributes = {}
    """Under GLUE 1.3's names or any others. They override the fields above."""
    subclusters: list[Attributes] = Field([], max_length=1000)
    """Each kind of host. The CE matches if any of them does."""
    views: list[Attributes] = Field([], max_length=1000)
    """What differs for the VOs in a view's `GlueCEAccessControlBaseRule`."""
    close_storage: list[Attributes] = Field([], max_length=1000)

    @model_validator(mode="after")
    def _of_sane_size(self) -> "CeState":
        rows = max(len(self.subclusters), 1) * (len(self.views) + 1)
        widest = sum(max(map(len, parts), default=0) for parts in (self.subclusters, self.views))
        if rows * (len(self.attributes) + widest + 30) > MAX_CELLS:
            raise ValueError(f"its sub-clusters and views give more than {MAX_CELLS:,} values")
        return self


class Unchanged(Report):
    """A live source has seen these CEs again, just as it last reported them."""

    kind: Literal["unchanged"] = "unchanged"
    ces: list[Name] = Field(max_length=100_000)


class Listing(Report):
    """A scheduler's list. Whatever it leaves out is gone, unless it holds only changes."""

    cluster: Name
    removed: bool = False
    """With an empty list: forget that the scheduler ever reported."""
    changes_only: bool = False
    gone: list[Name] = Field([], max_length=MAX_HOSTS)
    after: Name | None = None
    """A long list comes in parts: this one speaks only of names that sort after this."""
    through: Name | None = None
    """The last name that this part speaks of."""


class HostReport(Event):
    """One host, as its scheduler sees it."""

    name: Name
    cpus: Cores | None = None
    ram_bytes: Bytes | None = None
    disk_bytes: Bytes | None = None
    gpus: HostGpus | None = None
    used_cpus: Cores | None = None
    used_ram_bytes: Bytes | None = None
    used_gpus: HostGpus | None = None
    closed: Remark | None = None
    """Why it takes no new jobs, if it does not."""
    queues: list[Name] = Field([], max_length=200)
    attributes: Attributes = {}


class QueueReport(Event):
    status: Name = "Production"
    max_wall_s: Seconds | None = None


class HostListing(Listing):
    """A cluster's hosts. Each of their queues is a CE; with no queues, the cluster is one."""

    kind: Literal["hosts"] = "hosts"
    hosts: list[HostReport] = Field(max_length=MAX_HOSTS)
    queues: dict[Name, QueueReport | None] = Field({}, max_length=10_000)
    """A queue given as null keeps the status and the time limit that it had."""


def _of_sane_length(hostlist: str) -> str:
    if count_hosts(hostlist) > MAX_HOSTS:
        raise ValueError(f"it names more than {MAX_HOSTS:,} hosts")
    return hostlist


class QueuedJob(Event):
    """A job that has not ended."""

    job_id: Name
    state: Literal["running", "waiting", "held"]
    """A held job waits for something other than room: a user, a time or another job."""
    name: Remark | None = None
    user: Name | None = None
    account: Name | None = None
    queue: Name | None = None
    """A waiting job may name several, with commas between."""
    submitted_ms: TimeMs | None = None
    """When it began to wait for room."""
    started_ms: TimeMs | None = None
    requested_wall_s: Seconds | None = None
    tasks: int = Field(1, ge=1, le=10**7)
    """How many tasks of an array it stands for."""
    cpus: int = Field(1, ge=0, le=10**8)
    ram_bytes: int | None = Field(None, ge=0, le=2**60)
    gpus: int | None = Field(None, ge=0, le=10**8)
    hosts: Annotated[Text, AfterValidator(_of_sane_length)] | None = None
    host_cpus: dict[Name, Cores] = Field({}, max_length=MAX_HOSTS)
    """Its cores on each host, where they are not spread evenly."""
    allocation_id: Name | None = None
    """From a `gridtide:ID` comment."""


class JobListing(Listing):
    """A cluster's running and waiting jobs."""

    kind: Literal["jobs"] = "jobs"
    jobs: list[QueuedJob] = Field(max_length=100_000)

    @model_validator(mode="after")
    def _of_sane_size(self) -> "JobListing":
        if sum(count_hosts(job.hosts) for job in self.jobs if job.hosts) > 2 * MAX_HOSTS:
            raise ValueError(f"its jobs name more than {2 * MAX_HOSTS:,} hosts; send it in parts")
        return self


def _kind(event: Any) -> Any:
    return event.get("kind", "ce") if isinstance(event, dict) else getattr(event, "kind", "ce")


CeEvent = CeState | Unchanged | HostListing | JobListing

CE_STATE = Topic[CeEvent](
    "ce.state",
    Annotated[
        Annotated[CeState, Tag("ce")]
        | Annotated[Unchanged, Tag("unchanged")]
        | Annotated[HostListing, Tag("hosts")]
        | Annotated[JobListing, Tag("jobs")],
        Discriminator(
            _kind,
            custom_error_type="unknown_kind",
            custom_error_message="kind must be ce, unchanged, hosts or jobs",
        ),
    ],
    ("cluster", "ce"),
    "What each CE says of itself, and what schedulers say of their hosts and queues.",
)


class Match(Event):
    ce: Name
    rank: float


class Ranking(Event):
    """The CEs that suit one standing job profile."""

    profile: str
    version: Version
    at_ms: TimeMs
    matches: list[Match]
    """Best first, and ties by id. At most `ranking.max_matches` of them."""
    matched: int = Field(ge=0)
    """How many CEs match in all."""

    def facts(self) -> Iterator[Fact]:
        order = (f"{match.ce} ({match.rank:g})" for match in self.matches)
        yield Fact("ranking", self.profile, ", ".join(order) or "no match")


RANKINGS = Topic[Ranking](
    "ce.rankings",
    Ranking,
    ("profile",),
    "The matching CEs of each job profile, best first.",
    state=True,
)

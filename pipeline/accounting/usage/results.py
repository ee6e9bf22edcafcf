"""What the questions about jobs and usage return."""

from typing import Literal

from pydantic import Field

from pipeline.accounting.events import Job
from pipeline.site.results import Result, Row

UsageKey = Literal["cluster", "account", "user", "queue", "day", "month"]
ApelKind = Literal["job", "summary", "sync"]


class JobRecord(Result, Job):
    """A job, with the properties that follow from its fields."""

    wait_s: float | None
    core_s: float | None
    gpu_s: float | None
    core_wait_s: float | None
    cpu_efficiency: float | None
    request_accuracy: float | None
    running_share: float | None
    expected_end_ms: int | None
    serial: bool | None
    success: bool | None

    def as_json(self) -> Row:
        """There may be millions, and each field is a plain value already."""
        return self.__dict__


class UsageTotal(Result):
    """The usage of one combination of the keys that were asked for."""

    cluster: str | None = None
    account: str | None = None
    user: str | None = None
    queue: str | None = None
    day: str | None = None
    month: str | None = None
    jobs: int
    core_s: float | None
    cpu_s: float | None
    gpu_s: float | None
    energy_j: float | None
    charge: float
    cpu_efficiency: float | None
    success_rate: float | None
    request_accuracy: float | None
    wait_p50_s: float | None
    wait_p90_s: float | None
    wait_p99_s: float | None


class JobExtent(Result):
    """How many runs there are, and when the first and the last ended."""

    cluster: str
    jobs: int
    first_ms: int | None
    last_ms: int | None


class ZoneChange(Result):
    cluster: str
    from_: str = Field(alias="from")
    to: str


class ApelMessages(Result):
    kind: ApelKind
    month: str
    records: int
    messages: int
    jobs: int
    jobs_without_cpu: int
    folder: str


class ParquetFile(Result):
    file: str
    jobs: int

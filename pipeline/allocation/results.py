"""What the requests for allocations, and the questions about them, return."""

from pydantic import Field

from pipeline.site.events import Allocation, Answer
from pipeline.site.results import Result


class AllocationState(Allocation):
    """An id's event on `allocations`, without the answers, which are no part of the state."""

    answers: list[Answer] = Field([], exclude=True, repr=False)


class Decision(AllocationState):
    """The state of an id after a request, and what became of the request."""

    refusal: str | None
    """Why it was refused, whatever the allocation's status."""
    repeat: bool


class HostLoad(Result):
    """What a host has, and how much of that is allocated, used by other jobs, and free."""

    cluster: str
    host: str
    status: str
    cpu: float
    gpus: int
    ram_bytes: int
    disk_bytes: int
    cpu_allocated: float
    gpus_allocated: int
    ram_allocated_bytes: int
    disk_allocated_bytes: int
    cpu_other: float
    gpus_other: int
    ram_other_bytes: int
    disk_other_bytes: int
    cpu_free: float
    gpus_free: int
    ram_free_bytes: int
    disk_free_bytes: int
    allocations: list[str]


class Packed(Result):
    bins: list[list[int]]
    """The numbers of the tasks on each host."""
    hosts: int
    lower_bound: int
    optimal: bool

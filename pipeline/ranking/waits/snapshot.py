"""A queue's running and waiting jobs, and what they mean for one more job."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.ranking.events import QueuedJob
from streams.clock import LATEST_MS

USUAL_LIMIT_S = 3600
"""Taken for a job that states no time limit."""
STALLED_JOBS = 3
"""Fewer than this may each be waiting for something of their own, such as a GPU."""
STEPS = 16
"""Features are whole numbers, this many to a doubling, so that every machine agrees on them."""

Features = tuple[int, ...]

SIZE_WEIGHTS = (20, 10)
"""How much a difference in cores, and in time limit, sets two jobs apart."""
WEIGHTS = (
    *SIZE_WEIGHTS,
    10,  # whether it fits now
    3,  # the cores that it would leave free
    4,  # the time until enough cores are free
    10,  # all waiting work
    8,  # the waiting work of jobs that are no larger
    10,  # the waiting jobs of just its size
    2,  # the longest wait so far of a job of about its size
    3,  # the same of a job that is no larger
    10,  # the time of day, as a point on a circle
    10,
)


class JobSize(NamedTuple):
    cpus: int
    limit_s: int

    @classmethod
    def of(cls, cpus: int | None, wall_s: float | None) -> "JobSize":
        return cls(cpus or 1, math.ceil(wall_s or USUAL_LIMIT_S))

    def features(self) -> Features:
        return _count(self.cpus - 1), _time(self.limit_s)


class CoreCounts(NamedTuple):
    """The cores of a queue's open hosts."""

    total: int
    free: int


def _count(number: float) -> int:
    return round(STEPS * math.log2(1 + max(number, 0)))


def _time(seconds: float) -> int:
    return _count(seconds / 60)


class JobArray:
    """Jobs as the columns of an array, in no order: cpus, limit, since when, tasks.

    A job without a time counts as just come.
    """

    def __init__(self) -> None:
        self.tasks = 0
        self.cpus = 0
        self._ids: list[str] = []
        self._places: dict[str, int] = {}
        self._array = np.empty((4, 0), np.int64)

    def add(self, job: QueuedJob, since_ms: int | None) -> None:
        place = self._places[job.job_id] = len(self._ids)
        self._ids.append(job.job_id)
        if place == self._array.shape[1]:
            self._array = np.pad(self._array, ((0, 0), (0, place + 8)))
        job_size = JobSize.of(job.cpus, job.requested_wall_s)
        self._array[:, place] = *job_size, (since_ms or LATEST_MS) // 1000, job.tasks
        self.tasks += job.tasks
        self.cpus += job_size.cpus

    def discard(self, job_id: str) -> None:
        if (place := self._places.pop(job_id, None)) is None:
            return
        self.cpus -= int(self._array[0, place])
        self.tasks -= int(self._array[3, place])
        last = self._ids.pop()
        if last != job_id:
            self._ids[place], self._places[last] = last, place
            self._array[:, place] = self._array[:, len(self._ids)]

    def columns(self) -> NDArray[np.int64]:
        return self._array[:, : len(self._ids)]


class PollState(NamedTuple):
    """When the scheduler last reported, and what it had then."""

    at_ms: int
    room: CoreCounts | None
    all_running: JobArray
    """In the whole cluster."""


class QueueSnapshot:
    """A queue at one moment. It is good until its jobs change."""

    def __init__(self, running: JobArray, waiting: JobArray, poll: PollState) -> None:
        room, self._now_s = poll.room, poll.at_ms // 1000
        self._waiting = waiting.columns()
        if room is None:  # with no hosts known, only a backlog shows that it is full
            room = CoreCounts(running.cpus, 0 if waiting.tasks else 10**9)
        else:
            room = CoreCounts(room.total, max(min(room.free, room.total - running.cpus), 0))
        self._total, self._free = max(room.total, 1), room.free
        shared = room.total - room.free > running.cpus  # other queues' jobs are on its hosts
        cpus, limit_s, started_s, _ = (poll.all_running if shared else running).columns()
        # A job that is past its limit is expected to overrun by as much again.
        left_s = np.abs(np.minimum(started_s, self._now_s) + limit_s - self._now_s)
        order = left_s.argsort()
        self._left_s, self._freed = left_s[order], cpus[order].cumsum()
        cpus, limit_s, _, tasks = self._waiting
        self._work = np.minimum(np.minimum(cpus * tasks, 2**24) * limit_s, 2**42)

    def _until_free_s(self, cores: int) -> int:
        """When that many cores are free, if every running job takes all its time."""
        if cores <= self._free:
            return 0
        if not len(self._freed):
            return USUAL_LIMIT_S
        last = int(self._freed.searchsorted(cores - self._free))
        return int(self._left_s[min(last, len(self._left_s) - 1)])

    def planned_wait_s(self, job_size: JobSize) -> int:
        """The wait behind all waiting jobs that are no larger, if every job takes all its time."""
        ahead = self._no_larger(job_size)
        return self._until_free_s(job_size.cpus) + int(self._work[ahead].sum()) // self._total

    def stalled_s(self, job_size: JobSize, last_start_ms: int) -> int:
        """For how long jobs that are no larger have waited while nothing at all has started."""
        ahead = self._no_larger(job_size)
        if self._waiting[3][ahead].sum() < STALLED_JOBS:
            return 0
        since_s = self._waiting[2][ahead].min()
        return max(self._now_s - max(int(since_s), last_start_ms // 1000), 0)

    def _no_larger(self, job_size: JobSize) -> NDArray[np.bool_]:
        return np.asarray(
            (self._waiting[0] <= job_size.cpus) & (self._waiting[1] <= job_size.limit_s)
        )

    def features(self, job_size: JobSize) -> Features:
        """What decides a job's wait, in the order of `WEIGHTS`."""
        cpus, limit_s, since_s, tasks = self._waiting
        twins = (cpus == job_size.cpus) & (limit_s == job_size.limit_s)
        alike = (2 * cpus >= job_size.cpus) & (cpus <= 2 * job_size.cpus)
        alike &= (2 * limit_s >= job_size.limit_s) & (limit_s <= 2 * job_size.limit_s)
        ahead = self._no_larger(job_size)
        hour = self._now_s % 86_400 / 86_400 * math.tau
        return (
            *job_size.features(),
            STEPS * (job_size.cpus > self._free),
            _count(min(self._free - job_size.cpus, self._total)),
            _time(self._until_free_s(job_size.cpus)),
            _time(int(self._work.sum()) / self._total),
            _time(int(self._work[ahead].sum()) / self._total),
            _count(int(tasks[twins].sum())),
            _time(self._now_s - int(since_s[alike].min(initial=self._now_s))),
            _time(self._now_s - int(since_s[ahead].min(initial=self._now_s))),
            round(STEPS * math.sin(hour)),
            round(STEPS * math.cos(hour)),
        )

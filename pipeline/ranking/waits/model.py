"""Predict a job's wait in one queue from the waits of the most similar jobs before it.

Accounting tells only of a job's size and its wait. Where the scheduler's queue is watched, each
job's wait is learned when it starts, together with the state of the queue at its submission.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from pipeline.accounting.events import FinishedJobs
from pipeline.ranking.events import QueuedJob
from pipeline.ranking.waits.history import Block, WaitHistory
from pipeline.ranking.waits.snapshot import (
    SIZE_WEIGHTS,
    WEIGHTS,
    JobArray,
    JobSize,
    PollState,
    QueueSnapshot,
)
from pipeline.site.units import MAX_DURATION_S
from streams.clock import DAY_MS
from streams.topic import Event

COVERAGE = 0.9
RECORDED_LEVEL = 0.94
"""Accounting has not yet seen the longest waits, so its bound is set higher."""
NEIGHBOURS = 30
"""The median is taken over this many past waits, and the bound over twice as many."""
LEAST_FOR_BOUND = 9
STEP = 0.005
"""How far one wait above its bound moves the level of later bounds."""
OUTCOMES = 200
OUTDATED_MS = 30 * DAY_MS
"""A job that ended this long before the latest one teaches nothing."""
MAX_CACHED = 1024

_FAILED = {
    "completed": "0",
    "failed": "1",
    "timeout": "1",
    "out_of_memory": "1",
    "node_failed": "1",
}


class Prediction(NamedTuple):
    wait_s: int
    bound_s: int | None
    """Nine jobs in ten start within it."""


class SubmitFeatures(Event):
    """What a job met when it came, kept until it starts."""

    features: list[int]
    bound_s: int | None = None


class WaitStats(Event):
    level: float = COVERAGE
    """The quantile of similar waits that has lately covered nine jobs in ten."""
    version: int = -1
    """Of the last event from accounting that named this queue."""
    last_start_ms: int = 0
    last_end_ms: int = 0
    outcomes: str = ""
    """The latest jobs, oldest first: 1 for one that failed."""


class WaitModel:
    def __init__(self, save: Callable[[str, Event | Callable[[], Event]], None]) -> None:
        """`save` is given each part that changes, as `restore` takes it back."""
        self.running = JobArray()
        self.waiting = JobArray()
        self.learned = WaitStats()
        self._history = {"recorded": WaitHistory(SIZE_WEIGHTS), "watched": WaitHistory(WEIGHTS)}
        self._save = save
        self._poll: PollState | None = None
        self._snapshot: QueueSnapshot | None = None
        self._predictions: dict[JobSize, Prediction | None] = {}

    @property
    def failure_rate(self) -> float | None:
        outcomes = self.learned.outcomes
        return outcomes.count("1") / len(outcomes) if outcomes else None

    def _forget(self) -> None:
        self._snapshot = None
        self._predictions.clear()

    def set_poll(self, poll: PollState | None) -> None:
        self._poll = poll
        self._forget()

    def list_job(self, job_id: str, job: QueuedJob | None) -> None:
        self.running.discard(job_id)
        self.waiting.discard(job_id)
        if job and job.state == "running":
            self.running.add(job, job.started_ms)
        elif job and job.state == "waiting":
            self.waiting.add(job, job.submitted_ms)
        self._forget()

    def outlook(self, job_size: JobSize) -> SubmitFeatures | None:
        if not (snapshot := self._now()):
            return None
        features = snapshot.features(job_size)
        learned = self._from("watched", features, NEIGHBOURS)
        return SubmitFeatures(features=list(features), bound_s=learned and learned.bound_s)

    def started(self, job: QueuedJob, outlook: SubmitFeatures | None, now_ms: int) -> None:
        """Learn from a job that the scheduler now lists as running."""
        level = self.learned.level
        if outlook and job.started_ms and job.submitted_ms:
            wait_s = _wait_s(job.submitted_ms, job.started_ms)
            self._remember("watched", wait_s, tuple(outlook.features))
            if outlook.bound_s is not None:
                level += STEP * ((wait_s > outlook.bound_s) - (1 - COVERAGE))
        last_ms = max(self.learned.last_start_ms, min(job.started_ms or now_ms, now_ms))
        if outlook or last_ms != self.learned.last_start_ms:
            self._learn(level=min(max(level, 0.5), 1.25), last_start_ms=last_ms)

    def finished(self, jobs: FinishedJobs, now_ms: int) -> None:
        """Learn from accounting."""
        last_ms = max(self.learned.last_end_ms, min(max(jobs.ended_ms, default=0), now_ms))
        outcomes = self.learned.outcomes
        columns = jobs.submitted_ms, jobs.started_ms, jobs.ended_ms, jobs.cpus
        for submitted_ms, started_ms, ended_ms, cpus, wall_s, state in zip(
            *columns, jobs.requested_wall_s, jobs.state, strict=False
        ):
            if ended_ms < last_ms - OUTDATED_MS:
                continue
            outcomes += _FAILED.get(state or "", "")
            if submitted_ms and started_ms and started_ms >= submitted_ms:
                features = JobSize.of(cpus, wall_s).features()
                self._remember("recorded", _wait_s(submitted_ms, started_ms), features)
        self._learn(last_end_ms=last_ms, outcomes=outcomes[-OUTCOMES:])

    def move_times(self, moved: Callable[[str, int], int], name: str) -> bool:
        """Follow a jump of the site's clock. Return whether that changed anything."""
        old = self.learned.model_dump(include={"last_start_ms", "last_end_ms"})
        new = {field: moved(f"{field} {name}", at_ms) for field, at_ms in old.items()}
        if new != old:
            self._learn(**new)
        return new != old

    def predict(self, job_size: JobSize) -> Prediction | None:
        """None where there is no evidence."""
        if job_size not in self._predictions:
            if len(self._predictions) >= MAX_CACHED:
                self._predictions.clear()
            self._predictions[job_size] = self._predict(job_size)
        return self._predictions[job_size]

    def _predict(self, job_size: JobSize) -> Prediction | None:
        if not (snapshot := self._now()):
            return self._from("recorded", job_size.features(), 1)
        found = self._from("watched", snapshot.features(job_size), NEIGHBOURS)
        if not found:
            # Until it has seen enough jobs start: jobs take about half of their limits.
            planned_s = snapshot.planned_wait_s(job_size)
            recorded = self._from("recorded", job_size.features(), LEAST_FOR_BOUND)
            usual = recorded or Prediction(planned_s // 2, planned_s)
            found = Prediction(usual.wait_s if planned_s else 0, max(usual.bound_s or 0, planned_s))
        # The history may never have seen a queue that has stopped.
        stalled_s = snapshot.stalled_s(job_size, self.learned.last_start_ms)
        return Prediction(
            max(found.wait_s, stalled_s // 4), max(found.bound_s or 0, stalled_s // 2)
        )

    def _from(self, source: str, features: tuple[int, ...], least: int) -> Prediction | None:
        if len(self._history[source]) < least:
            return None
        waits = self._history[source].nearest(features, 2 * NEIGHBOURS)
        nearest = np.sort(waits[:NEIGHBOURS])
        median_s = int(nearest[(len(nearest) - 1) // 2])
        if len(waits) < LEAST_FOR_BOUND:
            return Prediction(median_s, None)
        level = self.learned.level if source == "watched" else RECORDED_LEVEL
        place = math.ceil(level * (len(waits) + 1)) - 1
        # A level above every past wait stretches the longest of them.
        stretch = 40 * max(level - 1, 0)
        bound_s = int(np.sort(waits)[min(place, len(waits) - 1)])
        bound_s += int((bound_s + 60) * stretch)
        return Prediction(median_s, max(bound_s, median_s))

    def _now(self) -> QueueSnapshot | None:
        if self._poll and not self._snapshot:
            self._snapshot = QueueSnapshot(self.running, self.waiting, self._poll)
        return self._snapshot

    def is_new(self, jobs: FinishedJobs) -> bool:
        """True the first time that an event is offered."""
        if new := jobs.version > self.learned.version:
            self._learn(version=jobs.version)
        return new

    def _learn(self, **changes: object) -> None:
        self.learned = self.learned.model_copy(update=changes)
        self._save("learned", self.learned)
        self._predictions.clear()

    def _remember(self, source: str, wait_s: int, features: tuple[int, ...]) -> None:
        number = self._history[source].add(wait_s, features)
        self._save(f"{source} {number}", partial(self._history[source].block, number))

    def restore(self, part: str, value: str) -> None:
        if part == "learned":
            self.learned = WaitStats.model_validate_json(value)
        else:
            source, number = part.split()
            self._history[source].restore(int(number), Block.model_validate_json(value))
        self._predictions.clear()


def _wait_s(submitted_ms: int, started_ms: int) -> int:
    return min(max(started_ms - submitted_ms, 0) // 1000, MAX_DURATION_S)

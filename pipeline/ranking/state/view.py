"""The view of the CEs, which the `rank` and `allocate` consumers and the queries each keep."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import sqlalchemy as sa

from pipeline.accounting.events import FinishedJobs
from pipeline.health.events import HOST_HEALTH
from pipeline.ranking.events import CE_STATE
from pipeline.ranking.jdl.job import JdlJob
from pipeline.ranking.match.matchmaker import MatchedCE, Matches, match, select
from pipeline.ranking.settings import RankConfig
from pipeline.ranking.state.ad_index import AdIndex
from pipeline.ranking.state.ads import Ad, Ce
from pipeline.ranking.state.directory import ViewChanges
from pipeline.ranking.state.records import BatchStamp, ViewRecords
from pipeline.ranking.state.store import CeStateStore
from pipeline.ranking.waits.snapshot import USUAL_LIMIT_S, JobSize
from pipeline.site.events import Allocation
from pipeline.site.units import format_duration
from streams.clock import Deadlines
from streams.consumer import Batch
from streams.topic import Event


class RecentPlacement(NamedTuple):
    ce: str
    cluster: str | None
    core_s: int
    placed_ms: int


def _placement_of(allocation: Allocation) -> RecentPlacement | None:
    if allocation.status != "placed" or not allocation.ce:
        return None
    count = allocation.count or sum(one.count for one in allocation.placements) or 1
    core_s = round(count * (allocation.cpu or 1) * (allocation.wall_s or USUAL_LIMIT_S))
    return RecentPlacement(
        allocation.ce, allocation.cluster, core_s, allocation.placed_ms or allocation.at_ms
    )


class RecentPlacements:
    def __init__(self, memory_s: float) -> None:
        self.memory_ms = round(memory_s * 1000)
        self.core_s: Counter[str] = Counter()
        """By CE."""
        self.changed: set[str] = set()
        """The CEs whose figure changed; the caller empties it."""
        self.sent: dict[str, RecentPlacement] = {}
        self.deadlines: Deadlines[str] = Deadlines()
        self._counted: set[str] = set()

    def set(
        self, allocation_id: str, sent: RecentPlacement | None, *, listed: bool = False
    ) -> None:
        """One that the scheduler lists is in the CE's own figures, and does not count here."""
        if (old := self.sent.pop(allocation_id, None)) and allocation_id in self._counted:
            self._counted.remove(allocation_id)
            self._add(old.ce, -old.core_s)
        if sent:
            self.sent[allocation_id] = sent
            if not listed:
                self._counted.add(allocation_id)
                self._add(sent.ce, sent.core_s)
        self.deadlines.set(allocation_id, sent and sent.placed_ms + self.memory_ms)

    def _add(self, ce: str, core_s: int) -> None:
        self.core_s[ce] += core_s
        self.changed.add(ce)


MAX_CACHED = 256


class PlacementRecord(Event):
    """The latest word of a recent allocation."""

    version: int
    at_ms: int
    sent: RecentPlacement | None = None


class CeView:
    def __init__(
        self,
        config: RankConfig,
        db: sa.Connection,
        table: sa.Table,
        stamp: BatchStamp | None = None,
    ) -> None:
        """A reader who means to `follow` the table gives the stamp of its last batch."""
        self.now_ms = 0
        self.records = ViewRecords(table)
        self._fault_delay_s = config.ranking.fault_delay
        self._state = CeStateStore(config.clusters, self.records)
        self.ces = self._state.directory.ces
        self.clusters = self._state.directory.clusters
        self._recent = RecentPlacements(config.ranking.placement_memory)
        self._placed: dict[str, PlacementRecord] = {}
        self._record_expiries: Deadlines[str] = Deadlines()
        self._delays_s: dict[str, int] = {}
        self._silent: dict[str, str] = {}
        self._indexes: dict[bool, AdIndex] = {}
        self._matches: dict[tuple[JdlJob, JobSize], Matches] = {}
        self.follow(db, stamp)

    def follow(self, db: sa.Connection, stamp: BatchStamp | None) -> None:
        """Take in what has been stored since the last call."""
        for record in self.records.read(db, stamp):
            if record.kind == "placed":
                self._set_placed(record.name, record.parsed(PlacementRecord))
            else:
                self._state.restore(record)
        self._settle()

    def apply(
        self,
        batch: Batch,
        db: sa.Connection,
        usage: Iterable[Event] = (),
        allocations: Iterable[Allocation] = (),
    ) -> ViewChanges:
        """Read `ce.state` and `host.health`. The caller decodes the other two, if it has them."""
        for event in batch.events(CE_STATE):
            self._state.take_report(event, batch.at_ms)
        for health in batch.events(HOST_HEALTH):
            self._state.take_health(health)
        for jobs in usage:
            if isinstance(jobs, FinishedJobs):
                self._state.take_finished(jobs, batch.at_ms)
        for allocation in allocations:
            self._take_allocation(allocation, batch.at_ms)
        changes = self.advance(batch.at_ms, caught_up=batch.caught_up)
        self.records.save(batch, db)
        return changes

    def advance(self, now_ms: int, *, caught_up: bool = True) -> ViewChanges:
        """Let time pass. No source counts as silent while its reports may still be unread."""
        self.now_ms = now_ms
        self._matches.clear()
        if caught_up:
            self._state.notice_silence(now_ms)
        for id_ in self._recent.deadlines.take_due(now_ms):
            self._recent.set(id_, None)
        for id_ in self._record_expiries.take_due(now_ms):
            self._set_placed(id_, None)
            self.records.put("placed", "", id_, None)
        return self._settle()

    @property
    def due_ms(self) -> int | None:
        """When a live source will next count as silent."""
        return self._state.silences.next_ms

    @property
    def placement_expiry_ms(self) -> int | None:
        """When a placement will next cease to be recent."""
        return self._recent.deadlines.next_ms

    def place(self, allocation: Allocation) -> None:
        """Count a placement, or its end, at once. It is not stored."""
        self._set_recent(allocation.id, _placement_of(allocation))
        self._settle_delays()

    def ranked(
        self, job: JdlJob, seed: str, cpus: float | None = None, wall_s: float | None = None
    ) -> Iterator[MatchedCE]:
        """The order in which to try the CEs."""
        job_size = JobSize.of(math.ceil(cpus) if cpus else job.cpus, wall_s or job.wall_s)
        return select(job, self.matches(job, job_size), seed)

    def matches(self, job: JdlJob, job_size: JobSize | None = None) -> Matches:
        key = job, job_size or JobSize.of(job.cpus, job.wall_s)
        if (found := self._matches.get(key)) is None:
            if len(self._matches) >= MAX_CACHED:
                self._matches.clear()
            found = self._matches[key] = match(job, **self.match_arguments(*key))
        return found

    def index(self, job: JdlJob) -> AdIndex:
        for_vos = bool(job.vo)
        if for_vos not in self._indexes:
            index = AdIndex(self.ces, self._notes, self._fault_delay_s, for_vos=for_vos)
            self._indexes[for_vos] = index
        return self._indexes[for_vos]

    def match_arguments(self, job: JdlJob, job_size: JobSize) -> dict[str, Any]:
        """The arguments that the matchmaker takes beside the job."""
        index = self.index(job)
        return {
            "table": index.table(),
            "now_ms": self.now_ms,
            "columns": index.columns(job_size, self.now_ms),
            "excluded": self._silent,
        }

    def _notes(self, ce: Ce) -> Ad:
        seen = self._state.last_seen_of(ce)
        return {
            "ReportedAtMs": seen and seen.at_ms,
            "PlacementDelaySeconds": self._delays_s.get(ce.id, 0),
        }

    def _take_allocation(self, allocation: Allocation, now_ms: int) -> None:
        old, sent = self._placed.get(allocation.id), _placement_of(allocation)
        if allocation.version > old.version if old else sent:
            sent = sent and sent._replace(placed_ms=min(sent.placed_ms, now_ms))
            placed = PlacementRecord(version=allocation.version, at_ms=now_ms, sent=sent)
            self._set_placed(allocation.id, placed)
            self.records.put("placed", "", allocation.id, placed)

    def _set_placed(self, id_: str, placed: PlacementRecord | None) -> None:
        self._placed.pop(id_, None)
        if placed:
            self._placed[id_] = placed
        self._record_expiries.set(id_, placed.at_ms + self._recent.memory_ms if placed else None)
        self._set_recent(id_, placed.sent if placed else None)

    def _set_recent(self, id_: str, sent: RecentPlacement | None) -> None:
        if sent and sent.placed_ms + self._recent.memory_ms <= self.now_ms:
            sent = None
        cluster = self.clusters.get(sent.cluster or "") if sent else None
        self._recent.set(id_, sent, listed=bool(cluster and id_ in cluster.allocations))

    def _settle(self) -> ViewChanges:
        changes, seen_again = self._state.settle()
        for id_ in changes.allocations & self._recent.sent.keys():
            self._set_recent(id_, self._recent.sent[id_])
        for id_ in changes.ces | seen_again:
            seen = self._state.last_seen_of(ce) if (ce := self.ces.get(id_)) else None
            was_silent = self._silent.pop(id_, None)
            if seen and seen.silent:
                source = f"its source {seen.source}" if seen.source else "its source"
                limit = format_duration(seen.silent_after_s or 0)
                self._silent[id_] = f"{source} is silent: no report of it for over {limit}"
            if was_silent != self._silent.get(id_):
                changes.ces.add(id_)
        for index in self._indexes.values():
            index.changed(changes.ces)
            index.notes_changed(seen_again)
        self._recent.changed |= changes.ces & self._recent.core_s.keys()
        self._settle_delays()
        return changes

    def _settle_delays(self) -> None:
        """A CE is taken to need as long as all its cores would for the work that we sent."""
        for id_ in self._recent.changed:
            ce = self.ces.get(id_)
            delay_s = _rounded_up(self._recent.core_s[id_] / ce.cores) if ce else 0
            if delay_s != self._delays_s.get(id_, 0):
                self._delays_s[id_] = delay_s
                self._matches.clear()
                for index in self._indexes.values():
                    index.notes_changed((id_,))
        self._recent.changed.clear()


def _rounded_up(seconds: float) -> int:
    """To two significant digits, so that most placements of a burst need no new ranking."""
    whole = min(math.ceil(seconds), 2**40)
    step: int = 10 ** max(len(str(whole)) - 2, 0)
    return -(-whole // step) * step

"""The view of the CEs, which the `rank` and `allocate` consumers and the queries each keep."""

import math
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import sqlalchemy as sa

from pipeline.accounting.events import FinishedJobs
from pipeline.health.events import HOST_HEALTH
from pipeline.ranking.events import CE_STATE, CeEvent
from pipeline.ranking.jdl.job import JdlJob
from pipeline.ranking.match.matchmaker import MatchedCE, Matches, match, select
from pipeline.ranking.settings import RankConfig
from pipeline.ranking.state.ad_index import AdIndex
from pipeline.ranking.state.ads import Ad, Ce
from pipeline.ranking.state.directory import ViewChanges
from pipeline.ranking.state.last_seen import Dating, DatingByStamps
from pipeline.ranking.state.limits import Oversized, check_size
from pipeline.ranking.state.placements import (
    PlacementRecord,
    RecentPlacement,
    RecentPlacements,
    placement_of,
)
from pipeline.ranking.state.records import SET_BACKS, BatchStamp, ViewRecords
from pipeline.ranking.state.store import CeStateStore
from pipeline.ranking.waits.snapshot import JobSize
from pipeline.site.events import Allocation
from pipeline.site.units import format_duration
from streams.clock import SKEW_MS, Deadlines
from streams.consumer import Batch
from streams.topic import Event

MAX_CACHED = 256


class Backlog(Event):
    """It is stored while the last batch has left events unread."""


_BACKLOG = ("clock", "", "backlog")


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
        self.timeline = self._state.timeline
        self.ces = self._state.directory.ces
        self.clusters = self._state.directory.clusters
        self._recent = RecentPlacements(config.ranking.placement_memory)
        self._placed: dict[str, PlacementRecord] = {}
        self._record_expiries: Deadlines[str] = Deadlines()
        self._in_backlog = False
        self._delays_s: dict[str, int] = {}
        self._silent: dict[str, str] = {}
        self._indexes: dict[bool, AdIndex] = {}
        self._matches: dict[tuple[JdlJob, JobSize], Matches] = {}
        self.follow(db, stamp)

    def follow(self, db: sa.Connection, stamp: BatchStamp | None) -> None:
        """Take in what has been stored since the last call."""
        self.now_ms = max(self.now_ms, stamp.changed_ms if stamp else 0)
        for record in self.records.read(db, stamp):
            if record.kind == "placed":
                self._set_placed(record.name, record.parsed(PlacementRecord))
            elif record[:3] == SET_BACKS:
                self.timeline.restore(record)
            elif record[:3] == _BACKLOG:
                self._in_backlog = bool(record.value)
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
        self._follow_clock(batch)
        batch.events(CE_STATE, partial(self._take_report, batch))
        for health in batch.events(HOST_HEALTH):
            self._state.take_health(health)
        for jobs in usage:
            if isinstance(jobs, FinishedJobs):
                self._state.take_finished(jobs, batch.at_ms)
        for allocation in allocations:
            self._take_allocation(allocation, batch.at_ms)
        self._drop_old_placements(batch)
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
        return self._settle()

    def rewind(self, now_ms: int) -> None:
        """Take back what `advance` made of a later time."""
        self.now_ms = now_ms
        self._state.rewind(now_ms)
        for id_, placed in self._placed.items():
            self._set_recent(id_, placed.sent)

    @property
    def due_ms(self) -> int | None:
        """When a live source will next count as silent, or a set-back of the clock will stand."""
        return min(filter(None, (self._state.silences.next_ms, self.timeline.due_ms)), default=None)

    @property
    def placement_expiry_ms(self) -> int | None:
        """When a placement will next cease to be recent."""
        return self._recent.deadlines.next_ms

    def place(self, allocation: Allocation) -> None:
        """Count a placement, or its end, at once. It is not stored."""
        self._set_recent(allocation.id, placement_of(allocation))
        self._settle_delays()

    def ranked(
        self, job: JdlJob, seed: str, cpus: float | None = None, wall_s: float | None = None
    ) -> Iterator[MatchedCE]:
        """The order in which to try the CEs."""
        return select(job, self.matches(job, _size_of(job, cpus, wall_s)), seed)

    def matches(self, job: JdlJob, job_size: JobSize | None = None) -> Matches:
        key = job, job_size or JobSize.of(job.cpus, job.wall_s)
        if (found := self._matches.get(key)) is None:
            if len(self._matches) >= MAX_CACHED:
                self._matches.clear()
            found = self._matches[key] = match(job, **self.match_arguments(*key))
        return found

    def work_share(self, job: JdlJob, cpus: float, wall_s: float | None) -> float:
        """How much of its limit on work it takes to rank a job."""
        return self.matches(job, _size_of(job, cpus, wall_s)).work_share

    def silent_matches(self, job: JdlJob, cpus: float, wall_s: float | None) -> list[str]:
        """The CEs that would suit a job if their sources were not silent."""
        if not self._silent:
            return []
        arguments = self.match_arguments(job, _size_of(job, cpus, wall_s))
        del arguments["excluded"]
        return [ce for ce in match(job, **arguments).ces if ce in self._silent]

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

    def _take_report(self, batch: Batch, event: CeEvent) -> str | None:
        """Return the reason if it is refused, which may depend on the reports before it."""
        try:
            if batch.rules >= 2:
                check_size(event)
            self._state.take_report(event, batch.at_ms)
        except Oversized as refusal:
            return str(refusal)
        return None

    def _follow_clock(self, batch: Batch) -> None:
        if batch.rules < 2:
            self._state.dating = DatingByStamps()
            return
        current = batch.caught_up and not (self._in_backlog or batch.set_back)
        self._state.dating = Dating(batch.previous_ms if current else 0)
        if self._in_backlog == batch.caught_up:
            self._in_backlog = not batch.caught_up
            self.records.put(*_BACKLOG, Backlog() if self._in_backlog else None)
        self.timeline.begin(batch)
        if batch.set_back:
            self.rewind(batch.at_ms)
        if self.timeline.jumped:
            self._state.move_times()
            for id_, placed in list(self._placed.items()):
                if sent := placed.sent:
                    sent = sent._replace(
                        placed_ms=self.timeline.moved(f"sent {id_}", sent.placed_ms)
                    )
                self._save_placed(id_, placed.version, batch.at_ms, sent)

    def _drop_old_placements(self, batch: Batch) -> None:
        """One that a leap of the clock has outdated is kept for a while, in case it was false."""
        for id_ in list(self._record_expiries.take_due(batch.at_ms)):
            placed = self._placed[id_]
            leapt = batch.rules >= 2 and batch.at_ms - batch.previous_ms > SKEW_MS
            if leapt and placed.sent and self._is_recent(placed.sent, batch.previous_ms):
                self._save_placed(id_, placed.version, batch.at_ms, placed.sent)
            else:
                self._set_placed(id_, None)
                self.records.put("placed", "", id_, None)

    def _take_allocation(self, allocation: Allocation, now_ms: int) -> None:
        old, sent = self._placed.get(allocation.id), placement_of(allocation)
        if allocation.version > old.version if old else sent:
            sent = sent and sent._replace(placed_ms=min(sent.placed_ms, now_ms))
            self.timeline.renewed(f"sent {allocation.id}")
            self._save_placed(allocation.id, allocation.version, now_ms, sent)

    def _save_placed(
        self, id_: str, version: int, now_ms: int, sent: RecentPlacement | None
    ) -> None:
        placed = PlacementRecord(version=version, at_ms=now_ms, sent=sent)
        self._set_placed(id_, placed)
        self.records.put("placed", "", id_, placed)

    def _is_recent(self, sent: RecentPlacement, at_ms: int) -> bool:
        return at_ms < sent.placed_ms + self._recent.memory_ms

    def _set_placed(self, id_: str, placed: PlacementRecord | None) -> None:
        self._placed.pop(id_, None)
        if placed:
            self._placed[id_] = placed
        self._record_expiries.set(id_, placed.at_ms + self._recent.memory_ms if placed else None)
        self._set_recent(id_, placed.sent if placed else None)

    def _set_recent(self, id_: str, sent: RecentPlacement | None) -> None:
        if sent and not self._is_recent(sent, self.now_ms):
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


def _size_of(job: JdlJob, cpus: float | None, wall_s: float | None) -> JobSize:
    return JobSize.of(math.ceil(cpus) if cpus else job.cpus, wall_s or job.wall_s)


def _rounded_up(seconds: float) -> int:
    """To two significant digits, so that most placements of a burst need no new ranking."""
    whole = min(math.ceil(seconds), 2**40)
    step: int = 10 ** max(len(str(whole)) - 2, 0)
    return -(-whole // step) * step

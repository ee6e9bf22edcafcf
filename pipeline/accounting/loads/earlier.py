"""Keep a run's identity when it is loaded again under other settings.

The settings may supply a record's cluster and the zone of its end, and both are part of its run's
identity. The jobs in the log are searched only where nearby days were loaded in another way.
"""

import shlex
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, field

import polars as pl

from pipeline.accounting.events import JOBS
from pipeline.accounting.loads.events import END_DAY, LOADS, LoadedDays, Naming, loaded_days
from pipeline.accounting.loads.logged import logged_records
from pipeline.accounting.loads.survey import survey
from pipeline.accounting.loads.twins import REACH_DAYS, evidence, with_identities_of_twins
from pipeline.ingest.uploads import Upload
from pipeline.site.units import format_moment
from streams.clock import DAY_MS
from streams.log.protocols import Log, partition_of, scan_events
from streams.topic import ProducerBatch

_NAMING = ("cluster", "assumed", "local_zone")


@dataclass
class _ClusterRuns:
    """Those that ended from some time on, as far as the log has been read."""

    since_ms: int
    offset: int = 0
    frame: pl.DataFrame | None = None


@dataclass
class EarlierLoads:
    """A live source keeps this between its uploads, and so reads each part of the log once."""

    _days: dict[Naming, set[int]] = field(default_factory=lambda: defaultdict(set))
    _offset: int = 0
    _surveyed: bool = False
    _runs: dict[str, _ClusterRuns] = field(default_factory=dict)
    _ends: list[range] | None = None
    """Of `accounting.jobs`, when this upload first looked."""

    async def catch_up(self, upload: Upload) -> AsyncIterator[ProducerBatch]:
        """Begin an upload. What this yields must be published before its jobs."""
        self._ends = None
        (held,) = await upload.log.bounds(LOADS)
        unread = range(max(self._offset, held.start), held.stop)
        async for event in scan_events(upload.log, LOADS, unread):
            self._take(event)
        self._offset = held.stop
        if not self._surveyed:
            async for batch in survey(upload.log, upload.site):
                for value in batch.values if batch.topic is LOADS else ():
                    self._take(LOADS.decode(value))
                yield batch

    def _take(self, event: object) -> None:
        if isinstance(event, LoadedDays):
            self._days[event.naming].update(event.days)
        else:
            self._surveyed = True

    async def identify(self, upload: Upload, jobs: pl.DataFrame) -> pl.DataFrame:
        """The jobs, of which each `twin` has the cluster and times that its run has in the log."""
        jobs = jobs.with_columns(twin=False).with_row_index("at")
        parts = []
        for naming, part in _by_naming(jobs):
            if rivals := self._rivals(upload, naming, part):
                clusters = sorted({naming.cluster, *(rival.cluster for rival in rivals)})
                since_ms = part.select(END_DAY.min() - REACH_DAYS).item() * DAY_MS
                runs = [await self._runs_of(upload.log, one, since_ms) for one in clusters]
                zones = [(rival.cluster, rival.timezone) for rival in rivals if rival.timezone]
                zone = _zone_of(upload, naming)
                part = with_identities_of_twins(part, zone, pl.concat(runs), zones)
            parts.append(part)
        return (pl.concat(parts).sort("at") if len(parts) > 1 else parts[0]).drop("at")

    def announce(self, jobs: pl.DataFrame) -> ProducerBatch:
        """What `accounting.loads` lacks of these jobs."""
        events: list[LoadedDays] = []
        for naming, part in _by_naming(jobs.select(*_NAMING, END_DAY).filter(~jobs["twin"])):
            days = set(part["day"].unique()) - self._days[naming]
            self._days[naming] |= days
            events += loaded_days(naming, days)
        return LOADS.encode(events)

    def _rivals(self, upload: Upload, naming: Naming, jobs: pl.DataFrame) -> list[Naming]:
        """The other ways in which these jobs may have been named."""
        reach = range(-REACH_DAYS, REACH_DAYS + 1)
        near = {day + n for day in jobs.select(END_DAY.unique()).to_series() for n in reach}

        def differs(other: Naming) -> bool:
            if other.cluster == naming.cluster:
                return other.timezone not in (None, _zone_of(upload, naming))
            return not upload.cluster and (naming.assumed or other.assumed)

        return [one for one, days in self._days.items() if differs(one) and days & near]

    async def _runs_of(self, log: Log, cluster: str, since_ms: int) -> pl.DataFrame:
        runs = self._runs.setdefault(cluster, _ClusterRuns(since_ms))
        if since_ms < runs.since_ms:  # all at once, or a file that goes backwards would take ages
            runs = self._runs[cluster] = _ClusterRuns(0)

        def narrow(jobs: pl.DataFrame) -> pl.DataFrame:
            return evidence(jobs.filter(pl.col("ended_ms") >= runs.since_ms, cluster=cluster))

        self._ends = self._ends or await log.bounds(JOBS)
        held = self._ends[partition := partition_of(cluster.encode(), log.partitions)]
        unread = range(max(runs.offset, held.start), held.stop)
        runs.frame = await logged_records(log, partition, unread, narrow, runs.frame)
        runs.offset = held.stop
        return runs.frame


def _by_naming(jobs: pl.DataFrame) -> Iterator[tuple[Naming, pl.DataFrame]]:
    for (cluster, assumed, zone), part in jobs.group_by(_NAMING, maintain_order=True):
        yield Naming(cluster=cluster, assumed=assumed, timezone=zone), part


def _zone_of(upload: Upload, naming: Naming) -> str:
    return naming.timezone or upload.zone_for(naming.cluster)


def note_twins(upload: Upload, twins: pl.DataFrame) -> None:
    """Say where they stay, and how to move them."""
    end = pl.col("ended_ms")
    spans = twins.group_by("cluster").agg(pl.len(), first=end.min(), last=end.max())
    for cluster, count, first_ms, last_ms in spans.sort("cluster").rows():
        since, until = (
            format_moment(at, "UTC").replace(" ", "T") for at in (first_ms, last_ms + 1000)
        )
        upload.notes[
            f"{count:,} of its jobs were loaded before, under another cluster or time zone. They "
            f"count once, in {cluster}, with the times that they had. To move them, run `gridtide "
            f"forget --cluster {shlex.quote(cluster)} --since {since}Z --until {until}Z` and load "
            "all jobs of that period again"
        ] += 1

"""The CEs as a table of ads, with what gLite never knew beside what they publish."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.classad.columns import Column, numbers
from pipeline.classad.table import AdTable
from pipeline.ranking.events import PLACEHOLDERS
from pipeline.ranking.state.ads import RESPONSE_TIME, Ad, Ce
from pipeline.ranking.waits.snapshot import JobSize

DEGRADED_LOSS = 0.5
"""A degraded host counts as this much of one that is down."""
MAX_LOSS = 1000
"""With every host down, the fault delay counts this many times."""
MAX_JOB_SIZES = 32

FloatArray = NDArray[np.float64]


@dataclass
class _Derived:
    """Figures for each row that are costly to get, and so are kept until their CE changes."""

    layout: int
    figures: FloatArray
    stale: set[str] = field(default_factory=set)


class AdIndex:
    """It is told which CEs changed, and catches up when it is next read."""

    def __init__(
        self,
        ces: Mapping[str, Ce],
        notes: Callable[[Ce], Ad],
        fault_delay_s: float,
        *,
        for_vos: bool,
    ) -> None:
        self._ces = ces
        self._notes = notes
        self._fault_delay_s = fault_delay_s
        self._for_vos = for_vos
        self._table = AdTable()
        self._stale = set(ces)
        self._stale_notes: set[str] = set()
        self._derived: dict[JobSize | None, _Derived] = {}

    def changed(self, ces: Iterable[str]) -> None:
        self._stale.update(ces)

    def notes_changed(self, ces: Iterable[str]) -> None:
        self._stale_notes.update(ces)

    def table(self) -> AdTable:
        for id_ in self._stale:
            if ce := self._ces.get(id_):
                ours = _evidence(ce) | self._notes(ce)
                self._table.put(id_, [ad | ours for ad in ce.ads(for_vos=self._for_vos)])
            else:
                self._table.remove(id_)
        for id_ in self._stale_notes - self._stale:
            if ce := self._ces.get(id_):
                self._table.update(id_, self._notes(ce))
        if self._stale:
            for derived in self._derived.values():
                derived.stale |= self._stale
        self._stale.clear()
        self._stale_notes.clear()
        return self._table

    def columns(self, job_size: JobSize, now_ms: int) -> dict[str, Callable[[], Column]]:
        """The attributes that depend on the job or the time."""
        figures = self.figures(job_size, now_ms)
        whole = {name for name in figures if name.endswith(("Seconds", "Time"))}
        return {
            name: lambda name=name: numbers(figures[name](), integer=name in whole)  # type: ignore[misc]
            for name in figures
        }

    def figures(self, job_size: JobSize, now_ms: int) -> dict[str, Callable[[], FloatArray]]:
        table = self._table

        def published() -> FloatArray:
            seconds = table.numbers(RESPONSE_TIME)
            for placeholder in PLACEHOLDERS:
                seconds[seconds == placeholder] = np.nan
            return seconds

        def estimate() -> FloatArray:
            base = published()
            if np.isnan(base).any():
                base = _or(_or(base, self._forecast(job_size)[0]), table.numbers(RESPONSE_TIME))
            faults = table.numbers("LostPerWorkingHost") * (self._fault_delay_s + abs(base))
            return np.asarray(
                base + np.ceil(faults - 1e-6) + table.numbers("PlacementDelaySeconds")
            )

        def predicted() -> FloatArray:
            wait_s, _, foreseen = self._forecast(job_size)
            return np.where(foreseen > 0, wait_s, _or(published(), wait_s))

        def age() -> FloatArray:
            seconds = (now_ms - table.numbers("ReportedAtMs")) // 1000
            return np.fmax(seconds, 0)  # the configuration is never out of date

        return {
            RESPONSE_TIME: estimate,
            "PublishedResponseTime": lambda: table.numbers(RESPONSE_TIME),
            "PredictedWaitSeconds": predicted,
            "PredictedWaitBoundSeconds": lambda: self._forecast(job_size)[1].copy(),
            "DataAgeSeconds": age,
            "LatencyMicroseconds": lambda: self._kept(None, _measurements)[0].copy(),
            "BandwidthBytesPerSecond": lambda: self._kept(None, _measurements)[1].copy(),
        }

    def _forecast(self, job_size: JobSize) -> FloatArray:
        """Each row's wait, its bound, and whether there is evidence for them."""

        def forecast(ce: Ce) -> tuple[Any, ...]:
            if (model := ce.model) and (prediction := model.predict(job_size)):
                return *prediction, 1
            return 0 if ce.hosts or not ce.state else None, None, 0

        return self._kept(job_size, forecast)

    def _kept(self, key: JobSize | None, figures_of: Callable[[Ce], tuple[Any, ...]]) -> FloatArray:
        table = self._table
        derived = self._derived.pop(key, None)
        if not derived or derived.layout != table.layout:
            homed = {id_ for id_, ce in self._ces.items() if ce.home}
            derived = _Derived(table.layout, np.full((3, len(table)), np.nan), homed)
        for id_ in derived.stale:
            if ce := self._ces.get(id_):
                figures = figures_of(ce)
                for row in table.rows_of(id_):
                    derived.figures[: len(figures), row] = figures
        derived.stale.clear()
        self._derived[key] = derived
        if len(self._derived) > MAX_JOB_SIZES:
            del self._derived[next(iter(self._derived))]
        return derived.figures


def _or(values: FloatArray, fallback: FloatArray) -> FloatArray:
    return np.where(np.isnan(values), fallback, values)


def _measurements(ce: Ce) -> tuple[float | None, float | None]:
    if not (pool := ce.pool):
        return None, None
    return pool.measured("rtt_us"), pool.measured("bandwidth_bytes_per_s")


def _evidence(ce: Ce) -> Ad:
    model = ce.model
    hosts, down, degraded, *_ = ce.host_counts
    lost = down + DEGRADED_LOSS * degraded
    return {
        "RecentFailureRate": model and model.failure_rate,
        "HealthyHostShare": (hosts - down - degraded) / hosts if hosts else None,
        "LostPerWorkingHost": lost / max(hosts - lost, hosts / MAX_LOSS) if lost else 0.0,
    }

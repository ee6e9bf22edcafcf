"""Usage and charges by any keys, over any range.

Whole months come from the monthly totals, other whole days from the daily ones, and parts of
days from the jobs themselves.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cache, partial
from itertools import pairwise
from operator import add
from typing import Any

import sqlalchemy as sa

from pipeline.accounting.usage import waits
from pipeline.accounting.usage.queries import Selection, cluster_zones, running
from pipeline.accounting.usage.results import UsageTotal
from pipeline.accounting.usage.settings import Rate, rate_for
from pipeline.accounting.usage.tables import AMOUNTS, DAILY, JOB_TABLE, MONTHLY, SUMS
from pipeline.site.results import Row
from streams.clock import LATEST_MS, ONE_DAY, day_of, midnight_ms, next_month
from streams.errors import BadConfig

PERCENTS = (50, 90, 99)
EARLIEST_MS = -631_152_000_000  # 1950: a run without a start may reach back before 1970

_CORE, _GPU = SUMS.index("core_milli"), SUMS.index("gpu_milli")

ReportPart = tuple[date, Sequence[Any]]
"""The day whose rates apply, and a row: the report's keys, queue, waits, and then the sums."""


@dataclass
class _Sums:
    sums: Sequence[float] = (0,) * len(SUMS)
    charge: float = 0
    waits: list[str] = field(default_factory=list)


def usage_report(
    db: sa.Connection, by: Sequence[str], selection: Selection, zone: str, rates: Sequence[Rate]
) -> list[UsageTotal]:
    """One row for each combination of the keys, in their order, with unknown names last."""
    totals: dict[tuple[str, ...], _Sums] = defaultdict(_Sums, {} if by else {(): _Sums()})
    width = len(by)
    for cluster, its_zone in cluster_zones(db, selection.cluster).items():
        if its_zone != zone:
            raise BadConfig(
                f"timezone: it is {zone}, but the usage of {cluster} was added up by the days of "
                f"{its_zone}; run `gridtide rebuild` to add it up again"
            )
        rate = cache(partial(rate_for, rates, cluster))
        reader = _ClusterReader(db, by, selection.names() | {"cluster": cluster}, zone)
        for day, row in reader.parts(selection, rates):
            total, queue, sums = totals[tuple(row[:width])], row[width], row[width + 2 :]
            total.charge += rate(queue, day).charge(sums[_CORE] / 1000, sums[_GPU] / 1000)
            total.sums = list(map(add, total.sums, sums))
            total.waits.append(row[width + 1])
    return [
        UsageTotal(
            **{k: name or None for k, name in zip(by, names, strict=True)},
            **_figures(totals[names]),
        )
        for names in sorted(totals, key=lambda names: [(not name, name) for name in names])
    ]


def _figures(total: _Sums) -> Row:
    sums = dict(zip(SUMS, total.sums, strict=True))

    def ratio(part: str, whole: str) -> float | None:
        return sums[part] / sums[whole] if sums[whole] else None

    core_s, cpu_s, gpu_s, energy_j = (
        sums[f"{name}_milli"] / 1000 if sums[f"{name}_runs"] or not sums["runs"] else None
        for name in AMOUNTS
    )
    waits_s = waits.percentiles("".join(total.waits), PERCENTS)
    return {
        "jobs": int(sums["jobs"]),
        "core_s": core_s,
        "cpu_s": cpu_s,
        "gpu_s": gpu_s,
        "energy_j": energy_j,
        "charge": round(total.charge, 9),
        "cpu_efficiency": ratio("busy_milli", "held_milli"),
        "success_rate": ratio("completed", "judged"),
        "request_accuracy": ratio("ran_milli", "asked_milli"),
    } | {f"wait_p{percent}_s": wait_s for percent, wait_s in zip(PERCENTS, waits_s, strict=True)}


def _clamped(at_ms: int | None, default: int) -> int:
    return default if at_ms is None else min(max(at_ms, EARLIEST_MS), LATEST_MS)


@dataclass(frozen=True)
class _ClusterReader:
    db: sa.Connection
    by: Sequence[str]
    names: dict[str, str]
    """The cluster, and the user and the account if they were selected."""
    zone: str

    def parts(self, selection: Selection, rates: Sequence[Rate]) -> Iterator[ReportPart]:
        since_ms = _clamped(selection.since_ms, default=EARLIEST_MS)
        until_ms = _clamped(selection.until_ms, default=LATEST_MS)
        first, stop = day_of(since_ms - 1, self.zone) + ONE_DAY, day_of(until_ms, self.zone)
        head_ms = min(midnight_ms(first, self.zone), until_ms)
        tail_ms = max(midnight_ms(stop, self.zone), head_ms)
        for window_ms in (since_ms, head_ms), (tail_ms, until_ms):
            if window_ms[0] < window_ms[1]:
                yield from self._from_jobs(window_ms)
        if first >= stop:
            return
        changes = {rate.since for rate in rates if first < rate.since < stop}
        for start, end in pairwise(sorted({first, *changes, stop})):
            months = next_month(start - ONE_DAY), end.replace(day=1)
            if "day" in self.by or months[0] >= months[1]:
                yield from self._from_totals(DAILY, start, end)
            else:
                yield from self._from_totals(DAILY, start, months[0])
                yield from self._from_totals(MONTHLY, *months)
                yield from self._from_totals(DAILY, months[1], end)

    def _from_totals(self, table: sa.Table, start: date, end: date) -> Iterator[ReportPart]:
        """The rates must be the same throughout."""
        month = sa.func.substr(table.c.day, sa.literal_column("1"), sa.literal_column("7"))
        keys = [month if key == "month" else table.c[key] for key in (*self.by, "queue")]
        query = (
            sa.select(
                *(key.label(f"key{at}") for at, key in enumerate(keys)),
                sa.func.aggregate_strings(table.c.waits, ""),
                *(sa.func.sum(sa.cast(table.c[name], sa.Double)) for name in SUMS),
            )
            .where(table.c.day >= start.isoformat(), table.c.day < end.isoformat())
            .where(*(table.c[key] == name for key, name in self.names.items()))
            .group_by(*keys)
        )
        return ((start, row) for row in self.db.execute(query))

    def _from_jobs(self, window_ms: tuple[int, int]) -> Iterator[ReportPart]:
        """The window lies within one day."""
        query = sa.select(JOB_TABLE).filter_by(**self.names)
        query = query.where(*running(self.db, self.names["cluster"], *window_ms))
        for rows in self.db.execute(query.execution_options(yield_per=50_000)).partitions():
            from pipeline.accounting.usage.tally import tally
            from streams.store.bulk import frame_of

            for totals in tally(frame_of(rows, list(JOB_TABLE.c)), self.zone, window_ms=window_ms):
                for row in totals.to_dicts():
                    row["month"] = row["day"][:7]
                    cells = [row[name] for name in (*self.by, "queue", "waits", *SUMS)]
                    yield date.fromisoformat(row["day"]), cells

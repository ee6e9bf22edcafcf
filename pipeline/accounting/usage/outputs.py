"""What a batch tells the readers of `accounting.usage`."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cache

import polars as pl

from pipeline.accounting.events import (
    MAX_FINISHED,
    MAX_LISTED,
    MAX_ROWS,
    USAGE,
    AccountCharges,
    FinishedJobs,
)
from pipeline.accounting.usage.settings import Rate, rate_for
from pipeline.accounting.usage.tables import ACCOUNT_DAY, AMOUNTS, GROUP
from pipeline.accounting.usage.tally import COUNTED
from streams.consumer import Batch
from streams.topic import ProducerBatch

_OBSERVED = ("submitted_ms", "started_ms", "ended_ms", "cpus", "requested_wall_s", "state")

Account = tuple[str, str]
"""A cluster, and an account or the empty text."""


@dataclass
class UsageOutputs:
    """Gathered over a batch, so that each key is published once, with its last value."""

    rates: Sequence[Rate]
    days: list[pl.DataFrame] = field(default_factory=list)
    finished: list[pl.DataFrame] = field(default_factory=list)
    charges: dict[Account, dict[str, float]] = field(default_factory=lambda: defaultdict(dict))
    ended: dict[Account, set[str]] = field(default_factory=lambda: defaultdict(set))

    def note_totals(self, rows: pl.DataFrame) -> None:
        amounts = (
            pl.when((pl.col(f"{name}_runs") > 0) | (pl.col("runs") == 0))
            .then(pl.col(f"{name}_milli") / 1000)
            .alias("energy_j" if name == "energy" else f"{name}_s")
            for name in AMOUNTS
        )
        self.days.append(rows.filter("changed").select(*GROUP, "jobs", *amounts))
        held = pl.col("core_milli", "gpu_milli").cast(pl.Int128).sum()
        self.note_charges(rows.group_by(*ACCOUNT_DAY, "queue").agg(held).iter_rows())

    def note_charges(self, queues: Iterable[tuple[str, str, str, str, int, int]]) -> None:
        """Price whole days of accounts, given as their core and GPU time in each queue."""

        @cache
        def rate(cluster: str, queue: str, day: str) -> Rate:
            return rate_for(self.rates, cluster, queue, date.fromisoformat(day))

        sums: dict[tuple[str, str, str], float] = defaultdict(float)
        for cluster, day, account, queue, core, gpu in sorted(queues):
            sums[cluster, account, day] += rate(cluster, queue, day).charge(core / 1000, gpu / 1000)
        for (cluster, account, day), charge in sums.items():
            self.charges[cluster, account][day] = charge

    def note_runs(self, new: pl.DataFrame, corrected: pl.DataFrame) -> None:
        self.finished.append(new.filter(COUNTED).select("cluster", "queue", *_OBSERVED))
        ending = pl.concat([new, corrected]).filter(
            COUNTED, pl.col("allocation_id").is_not_null(), pl.col("state").ne_missing("requeued")
        )
        for cluster, account, id_ in ending.select("cluster", "account", "allocation_id").rows():
            self.ended[cluster, account or ""].add(id_)

    def publish(self, batch: Batch, zones: Mapping[str, str]) -> None:
        for (cluster, account), days in sorted(self.charges.items()):
            ended = sorted(self.ended[cluster, account])
            batch.emit(USAGE, *_charges(batch.version, cluster, account or None, days, ended))
        if self.finished:
            batch.emit(USAGE, *_finished(batch.version, pl.concat(self.finished)))
        if self.days:
            batch.emit_encoded(_daily(batch.version, pl.concat(self.days), zones))


def _charges(
    version: int, cluster: str, account: str | None, days: dict[str, float], ended: list[str]
) -> Iterable[AccountCharges]:
    """Where one event cannot hold it all, no allocation ends before its charge is out."""
    pairs = sorted(days.items())
    while pairs or ended:
        some, pairs = pairs[:MAX_LISTED], pairs[MAX_LISTED:]
        ids, ended = ([], ended) if pairs else (ended[:MAX_LISTED], ended[MAX_LISTED:])
        yield AccountCharges(
            version=version,
            cluster=cluster,
            account=account,
            days=dict(some),
            ended_allocations=ids,
        )


def _finished(version: int, jobs: pl.DataFrame) -> Iterable[FinishedJobs]:
    queues = (
        jobs.sort("ended_ms", maintain_order=True)
        .group_by("cluster", "queue")
        .agg(pl.all().tail(MAX_FINISHED))
        .sort("cluster", "queue")
    )
    return (FinishedJobs(version=version, **queue) for queue in queues.to_dicts())


def _daily(version: int, rows: pl.DataFrame, zones: Mapping[str, str]) -> ProducerBatch:
    """`DailyUsage` events, encoded in bulk."""
    names = pl.col("account", "user", "queue").replace("", None)
    events = (
        rows.unique(GROUP, keep="last")
        .sort(GROUP)
        .select("cluster", "day", rows=pl.struct(names, pl.exclude(GROUP)))
        .with_columns(part=pl.int_range(pl.len()).over("cluster", "day") // MAX_ROWS)
        .group_by("cluster", "day", "part", maintain_order=True)
        .agg("rows")
        .select(
            kind=pl.lit("daily"),
            version=version,
            cluster="cluster",
            day="day",
            timezone=pl.col("cluster").replace_strict(zones),
            rows="rows",
        )
    )
    keys = events.select(pl.concat_str("kind", "cluster", "day", separator="/")).to_series()
    values = events.to_struct().struct.json_encode()
    return ProducerBatch(USAGE, keys.cast(pl.Binary).to_list(), values.cast(pl.Binary).to_list())

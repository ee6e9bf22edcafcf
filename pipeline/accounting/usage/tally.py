"""The daily and monthly totals: what jobs add to them, and adding it."""

from collections.abc import Iterator

import numpy as np
import polars as pl
import sqlalchemy as sa

from pipeline.accounting.plausibility import MAX_HELD_S, WALL_S
from pipeline.accounting.usage import waits
from pipeline.accounting.usage.tables import ACCOUNT_DAY, AMOUNTS, DAILY, GROUP, MONTHLY, SUMS
from streams.clock import ONE_DAY, day_of, midnight_ms
from streams.store import bulk

MAX_PARTS = 500_000
"""How many days of runs are worked on at once."""
ALWAYS = (-(2**62), 2**62)

COUNTED = pl.col("subjob").ne_missing(True)
STARTED_MS = pl.coalesce(
    "started_ms", pl.col("ended_ms") - (pl.col("wall_s") * 1000).round().cast(pl.Int64), "ended_ms"
)

_SPREAD = (*AMOUNTS, "busy", "held")
_NAMES = ("cluster", "account", "user", "queue")
_ENTRIES = {
    sign: pl.Series([waits.entry(bucket, sign) for bucket in range(waits.BUCKETS)])
    for sign in (1, -1)
}


def tally(
    jobs: pl.DataFrame, zone: str, sign: int = 1, window_ms: tuple[int, int] = ALWAYS
) -> Iterator[pl.DataFrame]:
    """Yield what the jobs add to, or with `sign` -1 take from, each group's day."""
    runs = _measure(jobs.lazy().filter(COUNTED), sign).collect(engine="in-memory")
    if runs.is_empty():
        return
    starts, ends = (np.clip(runs[name].to_numpy(), *window_ms) for name in ("start", "end"))
    first, last = day_of(int(starts.min()), zone), day_of(int(ends.max()), zone)
    days = [first + ONE_DAY * n for n in range(-1, (last - first).days + 3)]
    midnights = np.array([midnight_ms(day, zone) for day in days])
    edges, labels = midnights.clip(*window_ms), pl.Series([day.isoformat() for day in days])
    first_days = midnights.searchsorted(starts, "right") - 1
    lengths = midnights.searchsorted(ends, "right") - first_days
    begins = lengths.cumsum() - lengths
    cuts = np.flatnonzero(np.diff(begins // MAX_PARTS)) + 1
    for rows in np.split(np.arange(len(runs)), cuts):
        run = np.repeat(rows, lengths[rows])
        day = first_days[run] + np.arange(len(run)) + begins[rows[0]] - begins[run]
        parts = runs[run].with_columns(day=day, opens=edges[day], closes=edges[day + 1])
        totals = _add_up(parts.lazy(), sign).collect(engine="in-memory")
        names = runs.select(_NAMES)[totals["peer"]].fill_null("")
        totals = totals.with_columns(*names, day=labels.gather(totals["day"]))
        yield totals.select(*GROUP, *SUMS, "waits")


def _milli(amount: pl.Expr) -> pl.Expr:
    return (amount * 1000).round().cast(pl.Int64)


def _measure(jobs: pl.LazyFrame, sign: int) -> pl.LazyFrame:
    """Each run's whole amounts. `peer` is the first run with the same names."""
    # Two records of one run may each be possible while their merger is not.
    core, gpu = (_milli((pl.col(n) * WALL_S).clip(0, MAX_HELD_S)) for n in ("cpus", "gpus"))
    cpu, asked = _milli(pl.col("cpu_s")), _milli(pl.col("requested_wall_s"))
    wait_s = (pl.col("started_ms") - pl.col("submitted_ms")) // 1000
    bucket = pl.lit(pl.Series(waits.FLOORS_S)).search_sorted(wait_s.fill_null(-1), "right")
    entries = pl.concat([pl.Series([None], dtype=pl.String), _ENTRIES[sign]])
    return jobs.with_row_index("peer").select(
        *_NAMES,
        pl.col("peer").first().over(_NAMES),
        start=STARTED_MS,
        end="ended_ms",
        core=core,
        cpu=cpu,
        gpu=gpu,
        energy=_milli(pl.col("energy_j")),
        busy=pl.when(core > 0).then(cpu),
        held=pl.when(cpu.is_not_null()).then(core),
        completed=pl.col("state") == "completed",
        judged=pl.col("state") != "unknown",
        ran_milli=pl.when(asked > 0).then(_milli(WALL_S)),
        asked_milli=pl.when(WALL_S.is_not_null()).then(asked),
        waits=pl.lit(entries).gather(bucket),
    )


def _add_up(parts: pl.LazyFrame, sign: int) -> pl.LazyFrame:
    """A part is what a run did from `opens` to `closes`: a day, or what a window leaves of it."""
    start, end, opens, closes = map(pl.col, ("start", "end", "opens", "closes"))
    ends_here = closes > end

    def share(at: pl.Expr) -> pl.Expr:
        return ((at - start) / (end - start).clip(1)).clip(0, 1)

    def until(name: str, done: str) -> pl.Expr:
        return (pl.col(name) * pl.col(done)).round().cast(pl.Int64)

    # A part is the difference of two running totals, so the parts add up to the whole.
    spread = {
        f"{name}_milli": pl.when(ends_here).then(name).otherwise(until(name, "after"))
        - until(name, "before")
        for name in _SPREAD
    }
    at_end = ("completed", "judged", "ran_milli", "asked_milli", "waits")
    return (
        parts.filter(opens < closes, start < closes, end >= opens)
        .with_columns(before=share(opens), after=share(closes))
        .select(
            "peer",
            "day",
            *(pl.when(ends_here).then(name) for name in at_end),
            *(pl.col(name).is_not_null().alias(f"{name}_runs") for name in AMOUNTS),
            runs=True,
            jobs=ends_here,
            **spread,
        )
        .group_by("peer", "day")
        .agg(pl.col(SUMS).cast(pl.Int128).sum(), "waits")
        .with_columns(pl.col(SUMS) * sign, pl.col("waits").list.join(""))
    )


def add_to_totals(db: sa.Connection, changes: pl.DataFrame) -> pl.DataFrame:
    """Add tallies. Return the days' rows of the accounts concerned, with `changed` marked."""
    monthly = changes.with_columns(pl.col("day").str.head(8) + "01")
    _merge(db, MONTHLY, monthly, bulk.fetch(db, MONTHLY, monthly.select(GROUP).unique()))
    stored = bulk.fetch(db, DAILY, changes.select(ACCOUNT_DAY).unique())
    merged = _merge(db, DAILY, changes, stored.join(changes, GROUP, "semi"))
    untouched = stored.join(changes, GROUP, "anti")
    return pl.concat([merged.with_columns(changed=True), untouched.with_columns(changed=False)])


def _merge(
    db: sa.Connection, table: sa.Table, changes: pl.DataFrame, stored: pl.DataFrame
) -> pl.DataFrame:
    # Summed in 128 bits, since polars would let 64 wrap in silence.
    merged = (
        pl.concat([changes, stored], how="vertical_relaxed")
        .group_by(GROUP)
        .agg(pl.col(SUMS).sum(), "waits")
        .with_columns(pl.col(SUMS).cast(pl.Int64), pl.col("waits").list.join(""))
        .sort(GROUP)
    )
    merged = merged.with_columns(waits=pl.Series(waits.compact(merged["waits"].to_list())))
    bulk.delete(db, table, stored)
    bulk.insert(db, table, merged.filter(pl.col("runs") > 0))
    return merged

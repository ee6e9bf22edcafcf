"""Keep the daily and monthly totals."""

import polars as pl
import sqlalchemy as sa

from pipeline.accounting.usage import waits
from pipeline.accounting.usage.tables import DAILY, GROUP, MONTHLY, SUMS
from streams.store import bulk

ACCOUNT_DAY = GROUP[:3]


def add(db: sa.Connection, changes: pl.DataFrame) -> pl.DataFrame:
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

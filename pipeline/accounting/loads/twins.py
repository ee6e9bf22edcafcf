"""Find the runs in the log that some records are, although they were named otherwise.

A record and a run are twins if they have the same job id and user, and their submission, start and
end are the same instants, or the same local times in the zones in which each was read. What one of
them lacks is not compared.
"""

from collections.abc import Iterable

import polars as pl

from streams.clock import DAY_MS

TIMES = ("ended_ms", "started_ms", "submitted_ms")
REACH_DAYS = 2
"""No two time zones are further apart."""

_HASHED = (
    pl.col("job_id").hash().alias("id"),
    pl.when(pl.col("user").is_not_null()).then(pl.col("user").hash()),
)


def evidence(jobs: pl.DataFrame) -> pl.DataFrame:
    """The little that is compared, since there may be millions of runs."""
    return jobs.select("cluster", *TIMES, *_HASHED)


def with_identities_of_twins(
    jobs: pl.DataFrame, zone: str, runs: pl.DataFrame, zones: Iterable[tuple[str, str]]
) -> pl.DataFrame:
    """Give each record of one cluster that has a twin its cluster and times, and mark it `twin`.

    `zone` is the records' own. `zones` pairs clusters with zones that their runs were read in.
    """
    ends, reach_ms = jobs["ended_ms"], REACH_DAYS * DAY_MS
    near = runs.filter(
        pl.col("ended_ms").is_between((ends - reach_ms).min(), (ends + reach_ms).max())
    )
    pairs = evidence(jobs).join(near, "id", suffix="_was")
    shifted = ((pl.col("cluster_was") == cluster) & _agree(zone, was) for cluster, was in zones)
    moved, elsewhere = (pl.col(name) != pl.col(f"{name}_was") for name in ("ended_ms", "cluster"))
    same_user = (pl.col("user") == pl.col("user_was")).fill_null(True)
    found = (
        pairs.filter(~(moved | elsewhere) | same_user & pl.any_horizontal(_agree(), *shifted))
        # A record's own run comes first, and no run is the twin of two.
        .sort(moved, elsewhere, "cluster_was", "ended_ms_was", "ended_ms", maintain_order=True)
        .unique(["id", "ended_ms"], keep="first", maintain_order=True)
        .unique(["id", "cluster_was", "ended_ms_was"], keep="first")
        .filter(moved | elsewhere)
        .select("id", "ended_ms", "^.*_was$")
    )
    shift_ms = pl.col("ended_ms_was") - pl.col("ended_ms")
    times = (
        pl.when(moved & pl.col(name).is_not_null())
        .then(pl.coalesce(f"{name}_was", pl.col(name) + shift_ms))
        .otherwise(name)
        .alias(name)
        for name in TIMES
    )
    return (
        jobs.with_columns(_HASHED[0])
        .join(found, ["id", "ended_ms"], "left", maintain_order="left")
        .with_columns(
            *times,
            cluster=pl.coalesce("cluster_was", "cluster"),
            twin=pl.col("cluster_was").is_not_null(),
        )
        .select(jobs.columns)
    )


def _agree(zone: str = "UTC", was: str = "UTC") -> pl.Expr:
    return pl.all_horizontal(
        (_local(name, zone) == _local(f"{name}_was", was)).fill_null(True) for name in TIMES
    )


def _local(name: str, zone: str) -> pl.Expr:
    instant = pl.col(name).cast(pl.Datetime("ms", "UTC"))
    return instant.dt.convert_time_zone(zone).dt.replace_time_zone(None)

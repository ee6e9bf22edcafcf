"""What makes a job record impossible although each of its fields is within bounds."""

import polars as pl

from pipeline.site.units import MAX_DURATION_S

MAX_HELD_S = 10**13

_SPAN_MS = pl.col("ended_ms") - pl.col("started_ms")
WALL_S = pl.coalesce("wall_s", _SPAN_MS / 1000)

IMPOSSIBLE = (
    (_SPAN_MS < 0, "it ends before it starts"),
    (_SPAN_MS > MAX_DURATION_S * 1000, "it ran for more than ten years"),
    (
        pl.max_horizontal("cpus", "gpus") * WALL_S > MAX_HELD_S,
        f"it held more than {MAX_HELD_S:,} core-seconds or GPU-seconds",
    ),
)

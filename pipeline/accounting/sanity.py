"""What makes a job record impossible although each of its fields is within bounds."""

import polars as pl

from pipeline.site.units import MAX_DURATION_S

_SPAN_MS = pl.col("ended_ms") - pl.col("started_ms")

IMPOSSIBLE = (
    (_SPAN_MS < 0, "it ends before it starts"),
    (_SPAN_MS > MAX_DURATION_S * 1000, "it ran for more than ten years"),
)

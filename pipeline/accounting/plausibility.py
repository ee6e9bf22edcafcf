"""What makes a job record impossible although each of its fields is within bounds."""

import polars as pl

from pipeline.site.units import MAX_DURATION_S
from streams.clock import DAY_MS

MAX_HELD_S = 10**13
MAX_RUN_DAYS = 400
"""Each day of a run is a row of the totals, so its length bounds what one record can cost."""
RELATIVE_TIMES = "relative_times"
"""In `extra`, it says that a job's times count from the start of a trace and are no dates."""

YEAR_1971_MS = 365 * DAY_MS
_END = pl.col("ended_ms")
_SPAN_MS = _END - pl.col("started_ms")
WALL_S = pl.coalesce("wall_s", _SPAN_MS / 1000)
SUBMITTED_MS = pl.when((pl.col("submitted_ms") >= YEAR_1971_MS) | (_END < YEAR_1971_MS)).then(
    "submitted_ms"
)
"""A submission in 1970 is unknown, or else the job would have waited for decades."""

Rules = tuple[tuple[pl.Expr, str], ...]

_BACKWARDS = _SPAN_MS < 0, "it ends before it starts"
_TOO_WIDE = (
    pl.max_horizontal("cpus", "gpus") * WALL_S > MAX_HELD_S,
    f"it held more than {MAX_HELD_S:,} core-seconds or GPU-seconds",
)
_TOO_LONG = (
    pl.max_horizontal(_SPAN_MS, pl.col("wall_s") * 1000) > MAX_RUN_DAYS * DAY_MS,
    f"it ran for more than {MAX_RUN_DAYS} days",
)

OF_LENGTH: Rules = _BACKWARDS, _TOO_LONG, _TOO_WIDE
FIRST_RULES: Rules = (
    _BACKWARDS,
    (_SPAN_MS > MAX_DURATION_S * 1000, "it ran for more than ten years"),
    _TOO_WIDE,
)
"""All that was refused in the batches that ran under the consumer's rules 1."""


def impossible(now_ms: int) -> Rules:
    """The day of grace is for clocks that differ, and for local times read in the wrong zone."""
    early = _END < YEAR_1971_MS
    relative = pl.when(early).then("extra").str.json_path_match(f"$.{RELATIVE_TIMES}")
    return (
        (now_ms + DAY_MS < _END, "it ends more than a day from now; check its end and the clock"),
        (
            early & relative.ne_missing("true"),
            "it ends in 1970; are seconds given as milliseconds?",
        ),
        *OF_LENGTH,
    )

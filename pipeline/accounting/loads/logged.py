"""Read job records back from the log."""

import asyncio
from collections.abc import Callable
from contextlib import aclosing

import polars as pl

from pipeline.accounting.events import JOBS, Forget, Job
from streams.clock import LATEST_MS
from streams.columns import ROW, decode
from streams.log.protocols import Log, scan

Narrow = Callable[[pl.DataFrame], pl.DataFrame]
"""Keeps the rows and columns that are wanted, among them `cluster` and `ended_ms`."""


async def logged_records(
    log: Log, partition: int, span: range, narrow: Narrow, earlier: pl.DataFrame | None = None
) -> pl.DataFrame:
    """The earlier records and those of the span, without any that it goes on to forget."""
    parts = [narrow(decode([], JOBS, Job).frame) if earlier is None else earlier]
    async with aclosing(scan(log, JOBS, span, partition)) as fetched:
        async for records in fetched:
            decoded = await asyncio.to_thread(decode, records.values, JOBS, Job)
            jobs = decoded.frame
            for row, request in decoded.others:
                if isinstance(request, Forget):
                    parts = [part.filter(~_covered_by(request)) for part in parts]
                    jobs = jobs.filter(~_covered_by(request) | (pl.col(ROW) > row))
            parts.append(narrow(jobs))
    return pl.concat(parts, rechunk=len(parts) > 1)


def _covered_by(request: Forget) -> pl.Expr:
    until_ms = LATEST_MS if request.until_ms is None else request.until_ms
    in_range = pl.col("ended_ms").is_between(request.since_ms or 0, until_ms, "left")
    return (pl.col("cluster") == request.cluster) & in_range

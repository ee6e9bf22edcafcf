"""Publish a file."""

import asyncio
from collections.abc import Callable
from typing import Any

from pipeline.app.app import App
from pipeline.app.wiring import CONSUMERS, formats
from pipeline.ingest.reading import format_named, take_in
from pipeline.ingest.uploads import ClusterSummary, Upload
from streams.deadletters import DeadLetter


async def ingest(
    app: App,
    upload: Upload,
    format_name: str | None = None,
    *,
    dry_run: bool = False,
    on_rejection: Callable[[DeadLetter], None] = lambda letter: None,
    on_progress: Callable[[], None] = lambda: None,
) -> list[dict[str, Any]]:
    """Return a summary row for each cluster in the file."""
    named = format_named(format_name, formats()) if format_name else None
    topics = set()
    sending = asyncio.create_task(app.log.publish())
    try:
        async for batch in take_in(upload, formats(), named, on_rejection):
            on_progress()
            if batch and not dry_run:
                topics.add(batch.topic)
                await sending
                # The log takes this batch while the next is being read.
                sending = asyncio.create_task(app.log.publish(batch))
                await asyncio.sleep(0)
    finally:
        await sending
    if app.embedded:
        # With no daemon, this dates what the consumers knew. Jobs are many, and can wait.
        fed = [
            spec
            for spec in CONSUMERS
            if any(t in topics and not t.partitioned for t in spec.inputs)
        ]
        await app.catch_up(*fed)
    return _summary(upload)


def _summary(upload: Upload) -> list[dict[str, Any]]:
    tallies = upload.tallies or {None: ClusterSummary(None)}
    return [
        {
            "file": upload.name,
            "format": upload.format and upload.format.name,
            "cluster": cluster,
            "timezone": tally.timezone,
            "first_ms": tally.first_ms,
            "last_ms": tally.last_ms,
            "records": tally.records,
            # These belong to the file, so they stand in its first row only.
            "passed_over": 0 if row else upload.passed_over.total(),
            "rejected": 0 if row else upload.rejected,
        }
        for row, (cluster, tally) in enumerate(tallies.items())
    ]

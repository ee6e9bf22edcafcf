"""Publish a file."""

import asyncio
import os
from dataclasses import replace
from typing import Any

from pipeline.app.app import App, open_app
from pipeline.app.results import Loaded
from pipeline.app.wiring import formats
from pipeline.ingest.reading import take_in
from pipeline.ingest.recognition import format_named
from pipeline.ingest.uploads import ClusterSummary, Upload
from streams.deadletters import DeadLetter
from streams.topic import Topic

SHOWN_REJECTIONS = 20


async def ingest(
    app: App, upload: Upload, format_name: str | None, *, dry_run: bool
) -> list[Loaded]:
    async def apart() -> set[Topic[Any]]:
        """Parsing would hold up a server's event loop, so it has a loop and a log of its own."""
        async with open_app(app.config) as own:
            upload.log = own.log
            return await _publish(replace(app, log=own.log), upload, format_name, dry_run)

    if app.remote:
        topics = await app.compute(lambda: asyncio.run(apart()))
    else:
        topics = await _publish(app, upload, format_name, dry_run)
    # With no daemon, this dates what the consumers knew. Jobs are many, and can wait.
    await app.deliver([topic for topic in topics if not topic.partitioned])
    if (more := upload.rejected - SHOWN_REJECTIONS) > 0:
        where = "" if dry_run else "; `gridtide dead-letters` lists them"
        app.note(f"{upload.name}: {more:,} more records were rejected{where}")
    for reason, count in upload.passed_over.items():
        app.note(f"{upload.name}: passed over {count:,}: {reason}")
    for note, count in upload.notes.items():
        app.note(f"{upload.name}: {note}" + (f" ({count:,} times)" if count > 1 else ""))
    return [
        Loaded(
            file=upload.name,
            format=upload.format.name if upload.format else None,
            cluster=cluster,
            **vars(summary),
            passed_over=0 if row else upload.passed_over.total(),
            rejected=0 if row else upload.rejected,
        )
        for row, (cluster, summary) in enumerate(
            (upload.tallies or {None: ClusterSummary(None)}).items()
        )
    ]


async def _publish(
    app: App, upload: Upload, format_name: str | None, dry_run: bool
) -> set[Topic[Any]]:
    """Return the topics that it wrote to."""
    named = format_named(format_name, formats()) if format_name else None
    file, shown, topics = upload.stream, 0, set()
    size = os.fstat(file.fileno()).st_size

    def report(letter: DeadLetter) -> None:
        nonlocal shown
        if (shown := shown + 1) <= SHOWN_REJECTIONS:
            app.note(f"{letter.origin}: {letter.reason}")

    sending = asyncio.create_task(app.log.publish())
    try:
        async for batch in take_in(upload, formats(), named, report):
            if size and not file.closed:
                app.advance(file.tell(), size)
            if batch and not dry_run:
                topics.add(batch.topic)
                await sending
                # The log takes this batch while the next is being read.
                sending = asyncio.create_task(app.log.publish(batch))
                await asyncio.sleep(0)
    finally:
        await sending
    return topics

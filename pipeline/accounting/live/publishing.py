"""Read an upload as `ingest` would, and publish it for a live source."""

import asyncio
import logging
from collections.abc import Callable

from pipeline.accounting.formats import FORMATS
from pipeline.ingest.reading import take_in
from pipeline.ingest.uploads import Format, Upload
from streams.deadletters import DEAD_LETTERS, DeadLetter
from streams.sources.runner import SourceContext
from streams.topic import ProducerBatch

logger = logging.getLogger(__name__)


async def publish(
    context: SourceContext,
    upload: Upload,
    named: Format | None,
    select: Callable[[ProducerBatch], ProducerBatch] = lambda batch: batch,
) -> None:
    """Publish the jobs and dead letters that `select` keeps, and log what was wrong."""
    delivered = False
    async for batch in take_in(upload, FORMATS, named):
        if batch := select(batch):
            delivered = True
            if batch.topic is DEAD_LETTERS:
                # Not through the context: a source that brings only rejections is still quiet.
                await context.log.publish(batch)
                first: DeadLetter = DEAD_LETTERS.decode(batch.values[0])
                logger.warning(
                    "%d rejected; the first, %s: %s", len(batch), first.origin, first.reason
                )
            else:
                await context.deliver(batch)
        await asyncio.sleep(0)
    for text, count in upload.notes.items() if delivered else ():
        logger.warning("%s: %s (%d times)", upload.name, text.partition(", first at")[0], count)

"""A part of something longer, read as a file would be."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass

from pipeline.accounting.formats import FORMATS
from pipeline.site.intake import take_in
from pipeline.site.uploads import Format, Upload
from streams.deadletters import DEAD_LETTERS, DeadLetter
from streams.sources import Feed
from streams.topic import Parcel

logger = logging.getLogger(__name__)


@dataclass
class Excerpt(Upload):
    origin: Callable[[int], str] = str
    """Where a line of the excerpt stands in the whole."""

    def reject(self, line: int | None, reason: str, payload: str | bytes = b"") -> None:
        whole, self.name = self.name, self.origin(line) if line else self.name
        super().reject(None, reason, payload)
        self.name = whole


async def publish(
    feed: Feed,
    upload: Upload,
    named: Format | None,
    select: Callable[[Parcel], Parcel] = lambda parcel: parcel,
) -> None:
    """Publish the jobs and dead letters that `select` keeps, and log what was wrong."""
    delivered = False
    async for parcel in take_in(upload, FORMATS, named):
        if parcel := select(parcel):
            delivered = True
            if parcel.topic is DEAD_LETTERS:
                # Not through the feed: a source that brings only rejections is still quiet.
                await feed.log.publish(parcel)
                first: DeadLetter = DEAD_LETTERS.decode(parcel.values[0])
                logger.warning(
                    "%d rejected; the first, %s: %s", len(parcel), first.origin, first.reason
                )
            else:
                await feed.deliver(parcel)
        await asyncio.sleep(0)
    for text, count in upload.notes.items() if delivered else ():
        logger.warning("%s: %s (%d times)", upload.name, text.partition(", first at")[0], count)

import io
from contextlib import aclosing

import pytest

from pipeline.fabric.events import CHANGES, announced
from pipeline.fabric.formats import FORMATS
from pipeline.ingest.reading import take_in
from pipeline.ingest.uploads import Upload
from pipeline.site.clusters import SiteConfig
from streams.log.embedded import EmbeddedLog
from testbed.fat_tree import START_S, FatTree


class Loader:
    def __init__(self, log):
        self.log = log

    async def __call__(self, text, now_s=START_S + 10**6, **options):
        """The kinds of the changes. The records and the complaints are kept."""
        stream = io.BytesIO(text.encode())
        upload = Upload("dump", stream, SiteConfig(), self.log, now_ms=now_s * 1000, **options)
        letters, self.records = [], []
        async for batch in take_in(upload, FORMATS, on_rejection=letters.append):
            if batch.topic is CHANGES:
                await self.log.publish(batch)
                self.records += map(CHANGES.decode, batch.values)
        self.complaint = "\n".join(f"{letter.origin}: {letter.reason}" for letter in letters)
        self.notes = "\n".join(upload.notes)
        return [change.kind for change in announced(self.records)]


@pytest.fixture
async def load(tmp_path):
    async with aclosing(EmbeddedLog(tmp_path)) as log:
        await log.prepare([CHANGES])
        yield Loader(log)


@pytest.fixture
def fabric():
    return FatTree(8, radix=8)

"""Turn a file's bytes into producer batches: decompress it, recognise its format, and read it."""

import io
from collections.abc import AsyncIterator, Callable, Sequence
from typing import cast

from pipeline.ingest.recognition import BUFFER_BYTES, format_of
from pipeline.ingest.uploads import Format, Upload
from streams.deadletters import DEAD_LETTERS, DeadLetter
from streams.sources.files import Decompressed
from streams.topic import ProducerBatch


async def take_in(
    upload: Upload,
    formats: Sequence[Format],
    named: Format | None = None,
    on_rejection: Callable[[DeadLetter], None] = lambda letter: None,
) -> AsyncIterator[ProducerBatch]:
    """Yield an upload's events and dead letters. A refusal of the whole file is one of those."""

    def letters() -> ProducerBatch:
        taken = upload.take_letters()
        for letter in taken:
            on_rejection(letter)
        return DEAD_LETTERS.encode(taken)

    source = Decompressed(io.BufferedReader(cast(io.RawIOBase, upload.stream)))
    upload.stream = io.BufferedReader(source, BUFFER_BYTES)
    upload.damaged = lambda: bool(source.fault)
    with upload.until_refused():
        upload.format = format_of(upload, formats, named)
        async for batch in upload.format.read(upload):
            yield batch
            yield letters()
    if source.fault:
        upload.reject(None, source.fault)
    yield letters()

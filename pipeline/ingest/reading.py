"""Turn a file's bytes into producer batches: decompress it, recognise its format, and read it."""

import io
from collections.abc import AsyncIterator, Callable, Sequence
from typing import cast

from pipeline.ingest.uploads import Format, Upload
from streams.deadletters import DEAD_LETTERS, DeadLetter
from streams.errors import BadConfig, BadInput
from streams.sources.files import HEAD_BYTES, Decompressed
from streams.topic import ProducerBatch


def format_named(name: str, formats: Sequence[Format], key: str = "") -> Format:
    for known in formats:
        if known.name == name.lower():
            return known
    raise BadConfig(f"{key}no format is called {name}; {_known(formats)}")


def head_text(head: bytes) -> str:
    return io.TextIOWrapper(io.BytesIO(head), encoding="utf-8-sig", errors="replace").read()


def recognise(head: bytes, formats: Sequence[Format]) -> Format:
    if not head.strip():
        raise BadInput("the file is empty")
    text = head_text(head)
    for known in formats:
        if known.recognise(text):
            return known
    if b"\0" in head:
        raise BadInput(
            "this is not UTF-8 text. LoadLeveler's binary history file needs converting to XML "
            "first; a spreadsheet, an archive or UTF-16 text needs saving as plain UTF-8"
        )
    raise BadInput(f"the format is not recognised; {_known(formats)}")


def _known(formats: Sequence[Format]) -> str:
    return f"the known formats are {', '.join(sorted(known.name for known in formats))}"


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
    upload.stream = stream = io.BufferedReader(source, 2**20)
    upload.damaged = lambda: bool(source.fault)
    with upload.until_refused():
        upload.format = named or recognise(stream.peek()[:HEAD_BYTES], formats)
        async for batch in upload.format.read(upload):
            yield batch
            yield letters()
    if source.fault:
        upload.reject(None, source.fault)
    yield letters()

"""Turn a file's bytes into producer batches: decompress it, recognise its format, and read it."""

import gzip
import io
import zlib
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any, BinaryIO, cast

from pipeline.ingest.uploads import Format, Upload
from streams.deadletters import DEAD_LETTERS, DeadLetter
from streams.errors import BadConfig, BadInput
from streams.topic import ProducerBatch

HEAD_BYTES = 64 * 2**10
GZIP_MAGIC = b"\x1f\x8b"


class Peeked(io.RawIOBase):
    """A stream whose start has been looked at. A damaged gzip just ends, with `fault` set."""

    def __init__(self, stream: io.BufferedIOBase) -> None:
        self.fault: str | None = None
        self._stream = stream
        self.head = b""
        while len(self.head) < HEAD_BYTES and (more := self._more(HEAD_BYTES)):
            self.head += more
        self._unread = self.head

    def _more(self, size: int) -> bytes:
        try:
            return b"" if self.fault else self._stream.read1(size)
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            self.fault = f"the gzip file is cut short or damaged ({error})"
            return b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._unread or self._more(len(buffer))
        size = min(len(buffer), len(data))
        buffer[:size], self._unread = data[:size], data[size:]
        return size


def format_named(name: str, formats: Sequence[Format]) -> Format:
    for known in formats:
        if known.name == name.lower():
            return known
    raise BadConfig(f"no format is called {name}; {_known(formats)}")


def recognise(head: bytes, formats: Sequence[Format]) -> Format:
    if not head.strip():
        raise BadInput("the file is empty")
    text = io.TextIOWrapper(io.BytesIO(head), encoding="utf-8-sig", errors="replace").read()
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

    source = Peeked(cast(io.BufferedIOBase, upload.stream))
    if source.head.startswith(GZIP_MAGIC):
        source = Peeked(gzip.GzipFile(fileobj=io.BufferedReader(source)))
    upload.stream = cast(BinaryIO, io.BufferedReader(source, 2**20))
    upload.damaged = lambda: bool(source.fault)
    try:
        upload.format = named or recognise(source.head, formats)
        async for batch in upload.format.read(upload):
            yield batch
            yield letters()
    except BadInput as error:
        upload.reject(error.line, str(error))
    if source.fault:
        upload.reject(None, source.fault)
    yield letters()

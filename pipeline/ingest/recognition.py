"""Tell a file's format from its start."""

import io
from array import array
from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, cast

from pipeline.ingest.json_items import MAX_ITEM_CHARS
from pipeline.ingest.terminal import Decoration, decorations
from pipeline.ingest.uploads import Format, Upload
from streams.errors import BadConfig, BadInput
from streams.sources.files import HEAD_BYTES
from streams.topic import ProducerBatch

BUFFER_BYTES = 2**20
LONGEST_HEAD_BYTES = 16 * 2**20
NOT_TEXT = (
    "this is not UTF-8 text. LoadLeveler's binary history file needs converting to XML "
    "first; a spreadsheet, an archive or UTF-16 text needs saving as plain UTF-8"
)


class Unrecognised(BadInput):
    """More of the file may yet tell its format."""


def format_named(name: str, formats: Sequence[Format], key: str = "") -> Format:
    for known in formats:
        if known.name == name.lower():
            return known
    raise BadConfig(f"{key}no format is called {name}; {_known(formats)}")


def head_text(head: bytes) -> str:
    return io.TextIOWrapper(io.BytesIO(head), encoding="utf-8-sig", errors="replace").read()


def recognise(
    head: bytes, formats: Sequence[Format], named: Format | None = None, *, headless: bool = False
) -> Format:
    """The file's format, made to read past what a terminal has added. `named` is not in doubt."""
    text, tried = head_text(head), [named] if named else formats
    if not (named or text.strip()):
        raise BadInput("the file is empty")
    if text.count("\0") > len(text) // 5 and text.strip("\0") and not _is_xml(head, named):
        raise BadInput(NOT_TEXT)
    best, bare = next((known for known in tried if known.recognise(text)), None), Decoration()
    found = decorations(text, headless=headless)
    for decoration in filter(None, found):
        rest = decoration.without(text)
        candidates = [best] if best and decoration.could_be_data else tried
        if known := next((one for one in candidates if one.recognise(rest)), None):
            best, bare = known, decoration
    if best:
        return _undecorating(best, bare)
    if named:
        return _undecorating(named, found[-1])
    if "\0" in text:
        raise BadInput(NOT_TEXT)
    encoding = "it is not UTF-8 text, and " if "\ufffd" in text[:-1] else ""
    raise Unrecognised(f"{encoding}the format is not recognised; {_known(formats)}")


def _is_xml(head: bytes, named: Format | None) -> bool:
    """XML states its own encoding, which its parser follows."""
    return named is not None and named.record_end is None and b"<" in head[:4]


def _undecorating(known: Format, decoration: Decoration) -> Format:
    if known.reads_prompts:
        decoration = replace(decoration, is_noise=None)
    if not decoration:
        return known

    def read(upload: Upload) -> AsyncIterator[ProducerBatch]:
        numbers, origin = array("Q"), upload.origin or partial("{}:{}".format, upload.name)
        lines = iter(partial(upload.stream.readline, MAX_ITEM_CHARS), b"")
        upload.stream = _stream_of(decoration.remove(lines, numbers))
        upload.origin = lambda line: origin(numbers[min(line, len(numbers)) - 1])
        return known.read(upload)

    return replace(known, read=read, header=lambda head: known.header(decoration.without(head)))


class _Pieces(io.RawIOBase):
    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces = pieces
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        """It falls short of the buffer only at the end, so that a peek sees enough."""
        view, size = memoryview(buffer), 0
        while size < len(view):
            if not self._rest:
                if (piece := next(self._pieces, None)) is None:
                    break
                self._rest = memoryview(piece)
            count = min(len(self._rest), len(view) - size)
            view[size : size + count], self._rest = self._rest[:count], self._rest[count:]
            size += count
        return size


def _stream_of(pieces: Iterator[bytes]) -> io.BufferedReader:
    return io.BufferedReader(_Pieces(pieces), BUFFER_BYTES)


def format_of(upload: Upload, formats: Sequence[Format], named: Format | None) -> Format:
    """What tells a format may follow a long first record, so the head grows until it does."""
    stream = cast(io.BufferedReader, upload.stream)
    if named and upload.origin:  # a part of something whose start has told
        return named
    head = stream.peek()
    attempt = partial(recognise, formats=formats, named=named, headless=bool(upload.columns))
    for size in (HEAD_BYTES, BUFFER_BYTES):
        try:
            return attempt(head[:size])
        except Unrecognised:
            is_document = head_text(head[:HEAD_BYTES]).lstrip().startswith(("{", "[", "<"))
            if len(head) < size or (size == BUFFER_BYTES and not is_document):
                raise
    head = stream.read(LONGEST_HEAD_BYTES)
    upload.stream = _stream_of(chain([head], iter(partial(stream.read, BUFFER_BYTES), b"")))
    return attempt(head)


def _known(formats: Sequence[Format]) -> str:
    return f"the known formats are {', '.join(sorted(known.name for known in formats))}"

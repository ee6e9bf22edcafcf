"""Follow files and folders through growth, rotation, truncation and restarts.

A file is known by its content and not by its name. So one that was renamed, copied or
compressed goes on where it was left, and one that was truncated or rewritten starts again.
"""

import asyncio
import hashlib
import io
import os
import re
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from time import monotonic, time
from typing import BinaryIO, NamedTuple, cast

from streams.errors import Unreachable
from streams.sources import files
from streams.sources.runner import SourceContext

PIECE_BYTES = 32 * 2**20
LONG_HEAD_BYTES = 16 * 2**20
WITNESS_BYTES = 1024
ABANDONED_AFTER_S = 60.0
"""A last record without its end is handed over once the file has been still for this long."""
SAVE_EVERY_S = 5.0

LINE_END = rb"\n"


class Mark(NamedTuple):
    """How far a file has been read, with digests of the bytes at both ends of that stretch."""

    seen: int = 0
    start: str = ""
    end: str = ""
    offset: int = 0
    """Where its complete records end, and the next reading starts."""
    lines: int = 0
    inode: int = 0
    """Only for finding a file that was renamed to something that is not followed."""


@dataclass(frozen=True)
class Addition:
    path: Path
    head: bytes
    """The start of the file, for its format and its header."""
    lines_before: int
    stream: BinaryIO


Framing = Callable[[bytes], bytes | None]
"""Given a file's start, the pattern that ends a record; None if it can only be read whole."""
Take = Callable[[Addition], Awaitable[None]]


async def follow(
    context: SourceContext, pattern: Path, every_s: float, framing: Framing, take: Take
) -> None:
    """Hand what the files gain to `take`, oldest file first, and keep the source's position."""
    follower = _Follower(context, every_s, framing, take)
    async for _ in context.rounds(every_s):
        wanted, beside = await asyncio.to_thread(files.list_files, pattern)
        await follower.round(wanted, beside)
        if not wanted and not files.anchor_of(pattern).exists():
            raise Unreachable(f"{files.anchor_of(pattern)} does not exist")


class _Known:
    """Marks, found by how their files start."""

    def __init__(self, marks: Iterable[Mark]) -> None:
        self._by_length: dict[int, dict[str, set[Mark]]] = {}
        for mark in marks:
            self.add(mark)

    def add(self, mark: Mark) -> None:
        starts = self._by_length.setdefault(min(mark.seen, WITNESS_BYTES), {})
        starts.setdefault(mark.start, set()).add(mark)

    def starting_like(self, head: bytes) -> list[Mark]:
        """The furthest first."""
        sets = (starts.get(_digest(head[:n]), ()) for n, starts in self._by_length.items())
        return sorted((mark for marks in sets for mark in marks), reverse=True)


class _Content:
    """An open file, and how much of it has been read before."""

    def __init__(self, file: io.BufferedReader) -> None:
        self.file = file
        self.inode = os.fstat(file.fileno()).st_ino
        self.stream = files.Decompressed(file)
        self.head = self._read_head()

    def read(self, offset: int, size: int) -> bytes:
        self.stream.seek(offset)
        return self.stream.read(size)

    def _read_head(self) -> bytes:
        """With the whole of a long first line."""
        head = self.read(0, files.HEAD_BYTES)
        return head if LINE_END in head else self.read(0, LONG_HEAD_BYTES)

    def mark(self, seen: int, offset: int, lines: int) -> Mark:
        if len(self.head) < min(seen, WITNESS_BYTES):  # it has grown since it was opened
            self.head = self._read_head()
        start = _digest(self.head[: min(seen, WITNESS_BYTES)])
        return Mark(seen, start, self._end(seen), offset, lines, self.inode)

    def furthest(self, known: _Known) -> Mark:
        """The mark that covers most of this content."""
        marks = (
            mark for mark in known.starting_like(self.head) if mark.end == self._end(mark.seen)
        )
        return next(marks, Mark())._replace(inode=self.inode)

    def _end(self, seen: int) -> str:
        return _digest(self.read(max(seen - WITNESS_BYTES, 0), min(seen, WITNESS_BYTES)))


def _digest(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=8).hexdigest()


class _Follower:
    def __init__(
        self, context: SourceContext, every_s: float, framing: Framing, take: Take
    ) -> None:
        self._context = context
        self._every_s = every_s
        self._framing = framing
        self._take = take
        self._earlier = {Mark(*fields) for fields in context.position or ()}
        """The marks of the last round, whose files may have other names now."""
        self._known = _Known(())
        self._marks: dict[Path, Mark] = {}
        self._done: dict[Path, files.FileStat] = {}
        self._saved_at = monotonic()

    async def round(
        self, wanted: dict[Path, files.FileStat], beside: dict[Path, files.FileStat]
    ) -> None:
        inodes = {mark.inode for mark in self._earlier}
        stamps = wanted | {path: stamp for path, stamp in beside.items() if stamp.inode in inodes}
        self._known = _Known(self._earlier)
        self._done = {path: old for path, old in self._done.items() if stamps.get(path) == old}
        self._marks = {path: mark for path, mark in self._marks.items() if path in self._done}
        failure, steady = None, True
        for path in sorted(stamps.keys() - self._done.keys(), key=lambda p: (stamps[p], p)):
            try:
                with path.open("rb") as file:
                    content = _Content(file)
                    steady &= content.inode == stamps[path].inode
                    if await self._read(path, content, path in wanted):
                        self._done[path] = stamps[path]
                    if path in self._marks:
                        self._known.add(self._marks[path])
            except FileNotFoundError:
                steady = False
            except OSError as error:
                if path in wanted:
                    failure = Unreachable(f"cannot read {path}: {error.strerror}")
        # A mark is dropped only when every file has been looked at, and none bears it.
        if wanted and steady and not failure:
            self._earlier.clear()
        await self._save()
        self._earlier |= set(self._marks.values())
        if failure:
            raise failure

    async def _save(self) -> None:
        marks = sorted(self._earlier | set(self._marks.values()), reverse=True)
        await self._context.deliver(position=[list(mark) for mark in marks[: 2 * files.MAX_FILES]])
        self._saved_at = monotonic()

    async def _read(self, path: Path, content: _Content, is_wanted: bool) -> bool:
        """Whether nothing is left to read until the file changes."""
        mark = await asyncio.to_thread(content.furthest, self._known)
        if mark.seen:
            self._marks[path] = mark
        elif not is_wanted:
            return True
        if not await asyncio.to_thread(content.read, mark.seen, 1):
            return True
        still_s = time() - os.fstat(content.file.fileno()).st_mtime
        if record_end := self._framing(content.head):
            return await self._read_records(path, content, mark, record_end, still_s)
        if 0 <= still_s < self._every_s and not self._context.once:
            return False
        whole = await asyncio.to_thread(
            lambda: content.mark(content.stream.seek(0, os.SEEK_END), 0, 0)
        )
        content.file.seek(0)
        await self._take(Addition(path, content.head, 0, cast(BinaryIO, content.file)))
        self._marks[path] = whole
        return True

    async def _read_records(
        self, path: Path, content: _Content, mark: Mark, record_end: bytes, still_s: float
    ) -> bool:
        complete = re.compile(rb"(?s:.*)(?:" + record_end + rb")")
        while data := await asyncio.to_thread(content.read, mark.offset, PIECE_BYTES):
            match = complete.match(data)
            size = match.end() if match else 0
            if size or len(data) == PIECE_BYTES:
                data = data[: size or PIECE_BYTES]
                offset, lines = mark.offset + len(data), mark.lines + data.count(b"\n")
            elif abs(still_s) >= ABANDONED_AFTER_S and not content.stream.fault:
                offset, lines = mark.offset, mark.lines  # if it is ever finished, it is read again
            else:
                return False
            later = await asyncio.to_thread(content.mark, mark.offset + len(data), offset, lines)
            await self._take(Addition(path, content.head, mark.lines, io.BytesIO(data)))
            mark = self._marks[path] = later
            if monotonic() - self._saved_at > SAVE_EVERY_S:
                await self._save()
            if mark.offset < mark.seen:
                break
        return True

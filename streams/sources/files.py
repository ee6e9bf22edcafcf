"""Which files a name, a folder or a pattern stands for, and their bytes, plain or gzip."""

import glob
import gzip
import io
import re
import stat
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from streams.errors import BadConfig

MAX_FILES = 20_000
HEAD_BYTES = 64 * 2**10
"""How much of a file's start tells its format."""

_ROTATED = re.compile(r"(?:\.\d+|[._-]\d{4}-?\d\d-?\d\d[\dT_-]*)?(?:\.gz)?$")
_UNFINISHED = re.compile(r"^\.|(~|\.(tmp|part|partial|swp))$")


class FileStat(NamedTuple):
    modified_ns: int
    size: int
    inode: int


def anchor_of(pattern: Path) -> Path:
    """The part of a pattern before its first wildcard."""
    plain = (path for path in (pattern, *pattern.parents) if glob.escape(str(path)) == str(path))
    return pattern if pattern.exists() else next(plain)


def list_files(pattern: Path) -> tuple[dict[Path, FileStat], dict[Path, FileStat]]:
    """The files asked for with their numbered or dated rotations, and the others beside them."""
    named: set[Path] = set()
    anchor = anchor_of(pattern)
    for path in [anchor] if anchor == pattern else anchor.glob(str(pattern.relative_to(anchor))):
        inside = path.iterdir() if path.is_dir() else [path]
        named.update(each for each in inside if not _UNFINISHED.search(each.name))
    if len(named) > MAX_FILES:
        raise BadConfig(f"{pattern} has more than {MAX_FILES:,} files; narrow the pattern")
    # Before the folders are listed, so that a file that is rotated meanwhile is not missed.
    stamps = _stamps(named)
    near: set[Path] = set()
    for folder in {path.parent for path in named}:
        with suppress(OSError):
            near.update(folder.iterdir())
    rotated = {path for path in near - named if any(map(named.__contains__, _origins(path)))}
    return stamps | _stamps(rotated), _stamps(near - named - rotated)


def _origins(path: Path) -> Iterable[Path]:
    """The names of which this one could be a rotation."""
    cuts = (at for at in range(1, len(path.name)) if _ROTATED.match(path.name, at))
    return (path.parent / path.name[:at] for at in cuts)


def _stamps(paths: Iterable[Path]) -> dict[Path, FileStat]:
    found = {}
    for path in paths:
        with suppress(FileNotFoundError, PermissionError):
            if stat.S_ISREG((facts := path.stat()).st_mode):
                found[path] = FileStat(facts.st_mtime_ns, facts.st_size, facts.st_ino)
    return found


class Decompressed(io.RawIOBase):
    """A file's bytes, plain or gzip. One that is cut short or damaged just ends, with a `fault`."""

    def __init__(self, file: io.BufferedReader) -> None:
        self.fault: str | None = None
        self._stream = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
        self._ended = False

    @contextmanager
    def _noting_faults(self) -> Iterator[None]:
        try:
            yield
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            self.fault, self._ended = f"the gzip file is cut short or damaged ({error})", True

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        """It falls short of the buffer only at the end."""
        view, size = memoryview(buffer), 0
        with self._noting_faults():
            while not self._ended and (count := self._stream.readinto1(view[size : size + 2**20])):
                size += count
        return size

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._ended = False
        with self._noting_faults():
            self._stream.seek(offset, whence)
        return self._stream.tell()

    def tell(self) -> int:
        return self._stream.tell()

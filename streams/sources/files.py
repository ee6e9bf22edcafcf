"""Which files a name, a folder or a pattern stands for, and whether they have changed."""

import glob
import re
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from streams.errors import BadConfig

MAX_FILES = 20_000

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
    near: set[Path] = set()
    for folder in {path.parent for path in named}:
        with suppress(OSError):
            near.update(folder.iterdir())
    named |= {path for path in near - named if any(map(named.__contains__, _origins(path)))}
    return _stamps(named), _stamps(near - named)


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

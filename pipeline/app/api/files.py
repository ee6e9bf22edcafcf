"""The caller's own files, which are read and written on the caller's machine."""

import io
import json
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from streams.errors import BadInput, GridtideError


class Unreadable(BadInput):
    """A file of the caller's cannot be read."""


def name_of(path: str) -> str:
    return "stdin" if path == "-" else os.fsencode(path).decode(errors="backslashreplace")


@contextmanager
def reading(path: str) -> Iterator[io.BufferedReader]:
    """`-` is standard input."""
    try:
        with open(sys.stdin.fileno() if path == "-" else path, "rb", closefd=path != "-") as file:
            yield file
    except OSError as error:
        raise Unreadable(f"cannot read {name_of(path)}: {error.strerror or error}") from None


def text_of(path: str, most_chars: int = 2**20) -> str:
    """One character more than the most shows the site that it is too long."""
    with reading(path) as file:
        return io.TextIOWrapper(file, "utf-8-sig", "replace").read(most_chars + 1)


@contextmanager
def writing(place: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise GridtideError(f"cannot write {place}: {error.strerror or error}") from None


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """The file appears only when it is whole."""
    draft = path.parent / f".gridtide-{os.urandom(6).hex()}"
    with writing(path):
        try:
            with draft.open("xb") as file:
                yield file
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def enqueue(folder: Path, messages: BinaryIO) -> None:
    """Add JSON lines to a directory queue: a folder for each minute, and files named by the time.

    SSM passes over other names, so it never sees half a message.
    """
    with writing(folder):
        for line in messages:
            seconds, microseconds = divmod(time.time_ns() // 1000, 10**6)
            path = folder / f"{seconds - seconds % 60:08x}" / f"{seconds:08x}{microseconds:05x}0"
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path) as file:
                file.write(json.loads(line).encode())

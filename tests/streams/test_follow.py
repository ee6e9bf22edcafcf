import gzip
import os
import random
import shutil
import time

import pytest

from streams.log.embedded import EmbeddedLog
from streams.sources import follow as following
from streams.sources.follow import LINE_END, follow
from streams.sources.runner import SOURCES, Source, run_source, source_states


class Follower:
    """Each look is a new start, which has only the position in the log to go by."""

    def __init__(self, log, folder):
        self.log = log
        self.pattern = folder / "jobs.log"
        self.record_end = LINE_END
        self.failure = None

    async def look(self, take=None):
        """The numbered lines that were handed over."""
        taken = []

        async def keep(addition):
            lines = addition.stream.read().decode().splitlines()
            taken.extend(enumerate(lines, addition.lines_before + 1))

        async def run(context):
            await follow(context, self.pattern, 1, lambda head: self.record_end, take or keep)

        last = (await source_states(self.log)).get("files")
        self.failure = await run_source(self.log, Source("files", run), last, once=True)
        return taken

    async def texts(self):
        return [text for _, text in await self.look()]


@pytest.fixture
async def follower(tmp_path):
    log = EmbeddedLog(tmp_path / "log")
    await log.prepare([SOURCES])
    (tmp_path / "files").mkdir()
    yield Follower(log, tmp_path / "files")
    await log.aclose()


@pytest.fixture
def path(follower):
    return follower.pattern


def append(path, text):
    with path.open("a") as file:
        file.write(text)


def age(path):
    os.utime(path, (time.time() - 3600,) * 2)


async def test_only_new_and_complete_lines_are_handed_over(follower, path):
    append(path, "one\ntw")
    assert await follower.look() == [(1, "one")]
    assert await follower.look() == []
    append(path, "o\nthree\n")
    assert await follower.look() == [(2, "two"), (3, "three")]


async def test_a_new_file_that_grows_while_it_is_read_is_known_afterwards(follower, path):
    async def grow_once(addition):
        if not addition.lines_before:
            append(path, "two\n")

    append(path, "one\n")
    await follower.look(grow_once)
    append(path, "three\n")
    assert await follower.look() == [(3, "three")]


async def test_an_abandoned_last_line_is_handed_over_once_and_again_if_it_is_finished(
    follower, path
):
    append(path, "one\ntw")
    age(path)
    assert await follower.texts() == ["one", "tw"]
    assert await follower.texts() == []
    append(path, "o\n")
    assert await follower.look() == [(2, "two")]


def rename(path):
    path.rename(path.with_name("old-jobs"))


def copy_and_truncate(path):
    shutil.copy(path, f"{path}.1")
    path.write_text("")


def compress(path):
    path.with_name("jobs.log-20260301.gz").write_bytes(gzip.compress(path.read_bytes()))
    path.unlink()


@pytest.mark.parametrize("rotate", [rename, copy_and_truncate, compress])
async def test_a_rotation_loses_and_repeats_nothing(follower, path, rotate):
    append(path, "one\n")
    await follower.look()
    append(path, "unread\n")
    rotate(path)
    append(path, "a new file, longer than the old\n")
    assert sorted(await follower.texts()) == ["a new file, longer than the old", "unread"]
    assert await follower.texts() == []


async def test_a_file_rewritten_to_the_same_length_under_the_same_header_starts_again(
    follower, path
):
    header = "h" * 2000
    path.write_text(f"{header}\none\n")
    await follower.look()
    path.write_text(f"{header}\ntwo\n")
    assert await follower.texts() == [header, "two"]


@pytest.mark.parametrize(
    ("pattern", "expected"), [("", ["old", "new", "other"]), ("*.log", ["new", "other"])]
)
async def test_folders_and_patterns_are_read_oldest_first(follower, path, pattern, expected):
    folder = path.parent
    follower.pattern = folder / pattern
    for name, text in {
        "z": "old",
        "a.log": "new",
        "b.log": "other",
        ".c.log": "x",
        "d.tmp": "y",
    }.items():
        (folder / name).write_text(f"{text}\n")
    age(folder / "z")
    os.mkfifo(folder / "pipe.log")
    assert await follower.texts() == expected


async def test_a_neighbour_that_starts_the_same_is_not_taken_for_a_rotation(follower, path):
    append(path, "header\n")
    await follower.look()
    for name in ("other.log", "jobs.log-2"):
        append(path.with_name(name), "header\nanother cluster's job\n")
    assert await follower.texts() == []


async def test_a_document_is_read_whole_whenever_it_has_changed(follower, path):
    follower.record_end = None
    append(path, "<a>\n")
    assert (await follower.texts(), await follower.texts()) == (["<a>"], [])
    append(path, "</a>")
    assert await follower.texts() == ["<a>", "</a>"]


async def test_a_missing_file_is_a_failure_that_forgets_nothing(follower, path):
    append(path, "one\n")
    await follower.look()
    away = path.parent.rename(path.parent.with_name("unmounted"))
    await follower.look()
    assert str(follower.failure) == f"{path} does not exist"
    away.rename(path.parent)
    assert (await follower.texts(), follower.failure) == ([], None)


async def test_what_was_not_taken_is_handed_over_again(follower, path):
    async def refuse(addition):
        raise following.Unreachable("the log is away")

    append(path, "one\n")
    await follower.look(refuse)
    assert await follower.texts() == ["one"]


async def test_any_mix_of_writes_and_rotations_gives_each_line_once(follower, path, monkeypatch):
    monkeypatch.setattr(following, "PIECE_BYTES", 64)
    draw = random.Random(4)
    written, taken = [], []
    for step in range(150):
        written.append(f"line {step} " + "x" * draw.randrange(40))
        cut = draw.randrange(len(written[-1]))
        append(path, written[-1][:cut])
        if draw.random() < 0.3:
            taken += await follower.texts()
        append(path, f"{written[-1][cut:]}\n")
        if draw.random() < 0.1:
            path.rename(f"{path}.{step}")
    assert sorted(taken + await follower.texts()) == sorted(written)

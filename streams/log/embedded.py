"""A durable log in one SQLite file, shared by the processes of one machine.

A row holds a run of consecutive records of one partition. File locks stand in for Kafka's
consumer groups, and the operating system releases them when their holder dies.
"""

import asyncio
import fcntl
import sqlite3
import threading
from collections.abc import AsyncIterator, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager, closing, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from streams.clock import DAY_MS, HOUR_MS, now_ms
from streams.errors import Damaged
from streams.log.codec import pack, unpack
from streams.log.protocols import PATIENCE_S, READ_BYTES, RecordBatch, TopicPartition, route
from streams.outages import outages
from streams.topic import DEFAULT_PARTITIONS, ProducerBatch, Topic

FORMAT = 1
RUN_RECORDS = 8192
POLL_S = 0.025

SCHEMA = f"""
PRAGMA journal_mode = WAL;
BEGIN;
CREATE TABLE runs (
    topic TEXT NOT NULL, partition INTEGER NOT NULL,
    start INTEGER NOT NULL, stop INTEGER NOT NULL, stamp_ms INTEGER NOT NULL,
    compacted_key BLOB, records BLOB NOT NULL,
    PRIMARY KEY (topic, partition, stop));
CREATE INDEX runs_by_key ON runs (topic, compacted_key) WHERE compacted_key IS NOT NULL;
CREATE TABLE bounds (
    topic TEXT NOT NULL, partition INTEGER NOT NULL,
    start INTEGER NOT NULL, stop INTEGER NOT NULL,
    PRIMARY KEY (topic, partition)) WITHOUT ROWID;
PRAGMA user_version = {FORMAT};
COMMIT;
"""


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold a lock file, waiting for it if another process does."""
    path.parent.mkdir(mode=0o750, parents=True, exist_ok=True)
    with path.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


class EmbeddedLog:
    partitions = DEFAULT_PARTITIONS

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.path = folder / "log.sqlite"
        self._writing = threading.Lock()
        self._grown = asyncio.Event()
        self._watcher: asyncio.Task[None] | None = None
        self._opened = ExitStack()

    @cached_property
    def _writer(self) -> sqlite3.Connection:
        """Nothing is created until the log is first used."""
        with outages(self.path), locked(self.folder / "log.lock"):
            db = self._connect()
            found = db.execute("PRAGMA user_version").fetchone()[0]
            if found > FORMAT:
                raise Damaged(f"{self.path} was written by a newer gridtide; upgrade this one")
            if not found:
                db.executescript(SCHEMA)
        return db

    @cached_property
    def _reader(self) -> sqlite3.Connection:
        return self._writer and self._connect()

    def _connect(self) -> sqlite3.Connection:
        db = sqlite3.connect(self.path, PATIENCE_S, isolation_level=None, check_same_thread=False)
        db.execute("PRAGMA synchronous = FULL")
        return self._opened.enter_context(closing(db))

    async def prepare(self, topics: Sequence[Topic[Any]]) -> bool:
        """A topic exists from its first record."""
        with outages(self.path):
            new = not self.path.exists()
        await self.bounds(topics[0])
        return new

    async def aclose(self) -> None:
        if self._watcher:
            self._watcher.cancel()
        with self._writing:
            self._opened.close()

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with outages(self.path), self._writing, self._writer as db:
            db.execute("BEGIN IMMEDIATE")
            yield db

    async def publish(self, *batches: ProducerBatch) -> None:
        if any(batches):
            await asyncio.to_thread(self._append, batches)
            self._announce()

    def _append(self, batches: Sequence[ProducerBatch]) -> None:
        runs = []
        for batch in route(batches, self.partitions):
            size = 1 if batch.topic.compacted else RUN_RECORDS
            for first in range(0, len(batch), size):
                rows = slice(first, first + size)
                keys, ids = batch.keys[rows], batch.ids and batch.ids[rows]
                runs.append((batch, keys, pack(keys, batch.values[rows], ids)))
        with self._transaction() as db:
            for batch, keys, records in runs:
                tp = (batch.topic.name, batch.partition)
                [(stop,)] = db.execute(
                    "INSERT INTO bounds VALUES (?, ?, 0, ?) ON CONFLICT (topic, partition)"
                    " DO UPDATE SET stop = stop + excluded.stop RETURNING stop",
                    (*tp, len(keys)),
                )
                key = keys[0] if batch.topic.compacted else None
                if key:
                    db.execute(
                        "DELETE FROM runs WHERE topic = ? AND compacted_key = ?", (tp[0], key)
                    )
                db.execute(
                    "INSERT INTO runs VALUES (?, ?, ?, ?, ?, ?, ?)",
                    (*tp, stop - len(keys), stop, now_ms(), key, records),
                )

    def expire(self, tp: TopicPartition, before_offset: int, before_ms: int) -> None:
        """Delete the leading runs that lie wholly before both the offset and the time."""
        where = (tp[0].name, tp[1])
        with self._transaction() as db:
            [(start,)] = db.execute(
                "SELECT coalesce((SELECT start FROM runs WHERE topic = ? AND partition = ?"
                " AND (stop > ? OR stamp_ms >= ?) ORDER BY stop LIMIT 1), ?)",
                (*where, before_offset, before_ms, before_offset),
            )
            db.execute(
                "DELETE FROM runs WHERE topic = ? AND partition = ? AND stop <= ?", (*where, start)
            )
            db.execute(
                "UPDATE bounds SET start = ? WHERE topic = ? AND partition = ?", (start, *where)
            )

    def last_stamp_before(self, at_ms: int) -> int:
        query = "SELECT stamp_ms FROM runs WHERE stamp_ms < ? ORDER BY rowid DESC LIMIT 1"
        with outages(self.path):
            return next((stamp for (stamp,) in self._reader.execute(query, (at_ms,))), 0)

    async def bounds(self, topic: Topic[Any]) -> list[range]:
        with outages(self.path):
            rows = self._reader.execute(
                "SELECT partition, start, stop FROM bounds WHERE topic = ?", (topic.name,)
            )
            held = {partition: range(start, stop) for partition, start, stop in rows}
        return [
            held.get(partition, range(0)) for partition in range(topic.partitions(self.partitions))
        ]

    def runs(self, tp: TopicPartition, position: int) -> Iterator[RecordBatch]:
        topic, partition = tp
        query = (
            "SELECT start, stop, stamp_ms, records FROM runs"
            " WHERE topic = ? AND partition = ? AND stop > ? ORDER BY stop"
        )
        with (
            outages(self.path),
            closing(self._reader.execute(query, (topic.name, partition, position))) as rows,
        ):
            for start, stop, stamp_ms, records in rows:
                if start > position and not topic.compacted:
                    raise Damaged(f"{topic.name} no longer holds offset {position}")
                offsets = list(range(start, stop))
                run = RecordBatch(
                    topic, partition, offsets, *unpack(records), [stamp_ms] * len(offsets)
                )
                yield run.between(position, stop) if start < position else run
                position = stop

    def _announce(self) -> None:
        self._grown.set()
        self._grown = asyncio.Event()

    async def _watch(self) -> None:
        """Notice what other processes append."""
        seen = None
        while True:
            with suppress(sqlite3.Error):  # readers meet the same fault, and report it
                if (version := self._reader.execute("PRAGMA data_version").fetchone()) != seen:
                    seen = version
                    self._announce()
            await asyncio.sleep(POLL_S)

    async def grown(self) -> None:
        """Wait until any topic may have grown."""
        self._watcher = self._watcher or asyncio.create_task(self._watch())
        await self._grown.wait()

    @asynccontextmanager
    async def reader(
        self, positions: Mapping[TopicPartition, int]
    ) -> AsyncIterator["EmbeddedReader"]:
        yield EmbeddedReader(self, dict(positions))

    @asynccontextmanager
    async def group(
        self, name: str, inputs: Sequence[Topic[Any]], *, one_shot: bool
    ) -> AsyncIterator["EmbeddedGroup"]:
        with ExitStack() as files:
            with outages(self.folder):
                lock = files.enter_context((self.folder / f"{name}.lock").open("a"))
            yield EmbeddedGroup(self, lock.fileno(), inputs[0].partitions(self.partitions))


class EmbeddedReader:
    def __init__(self, log: EmbeddedLog, positions: dict[TopicPartition, int]) -> None:
        self.positions = positions
        self._log = log
        self._behind: set[TopicPartition] = set()

    def behind(self, tp: TopicPartition) -> bool:
        return tp in self._behind

    async def read(
        self, limit: int, wait_s: float, paused: Collection[TopicPartition] = ()
    ) -> list[RecordBatch]:
        await asyncio.sleep(0)  # a backlog must not starve the other tasks
        with suppress(TimeoutError):
            async with asyncio.timeout(wait_s):
                while not (fetched := self._read(limit, paused)):
                    await self._log.grown()
                return fetched
        return []

    def _read(self, limit: int, paused: Collection[TopicPartition]) -> list[RecordBatch]:
        fetched = []
        for tp, position in self.positions.items():
            if tp in paused:
                continue
            self._behind.discard(tp)
            record_batch, size = RecordBatch(*tp), 0
            for run in self._log.runs(tp, position):
                record_batch.extend(run)
                size += sum(map(len, run.values))
                if len(record_batch) >= limit or size >= READ_BYTES:
                    self._behind.add(tp)
                    break
            if len(record_batch) > limit:
                record_batch = record_batch.between(position, record_batch.offsets[limit])
            if record_batch:
                self.positions[tp] = record_batch.offsets[-1] + 1
                fetched.append(record_batch)
        return fetched


class EmbeddedGroup:
    """Whoever holds the consumer's lock file owns all its partitions."""

    def __init__(self, log: EmbeddedLog, lock: int, partitions: int) -> None:
        self._log = log
        self._lock = lock
        self._partitions = frozenset(range(partitions))
        self._expired_ms = 0

    async def owned(self) -> frozenset[int]:
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return frozenset()
        return self._partitions

    def commit(self, positions: Mapping[TopicPartition, int]) -> None:
        """Apply retention, which here never takes a record that is still unread."""
        if abs((now := now_ms()) - self._expired_ms) < HOUR_MS:
            return
        self._expired_ms = now
        now = self._log.last_stamp_before(now - DAY_MS)  # a clock that leapt must delete nothing
        for tp, position in positions.items():
            if position and (days := tp[0].retention_days):
                self._log.expire(tp, position, now - days * DAY_MS)

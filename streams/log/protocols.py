"""What gridtide needs of a log. Apache Kafka and the embedded log both provide it."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import AsyncGenerator, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, aclosing, suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import groupby
from time import monotonic
from typing import Any, Protocol

from pydantic import ValidationError

from streams.errors import BadInput, Unreachable
from streams.topic import MAX_EVENT_BYTES, E, ProducerBatch, Topic

_SPACES = bytes.maketrans(bytes(range(32)), b" " * 32)
READ_BYTES = 32 * 2**20
PATIENCE_S = 10.0
"""How long a log or a store may stay silent before it counts as away."""

TopicPartition = tuple[Topic[Any], int]
"""A topic and one of its partitions."""


@dataclass
class RecordBatch:
    """Records of one partition, in order, as columns. Offsets may have gaps."""

    topic: Topic[Any]
    partition: int
    offsets: list[int] = field(default_factory=list)
    keys: list[bytes] = field(default_factory=list)
    values: list[bytes] = field(default_factory=list)
    ids: list[bytes] = field(default_factory=list)
    stamps_ms: list[int] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.offsets)

    def _columns(self) -> tuple[list[Any], ...]:
        return self.offsets, self.keys, self.values, self.ids, self.stamps_ms

    def between(self, start: int, end: int) -> "RecordBatch":
        rows = slice(bisect_left(self.offsets, start), bisect_left(self.offsets, end))
        return RecordBatch(
            self.topic, self.partition, *(column[rows] for column in self._columns())
        )

    def pick(self, rows: Sequence[int]) -> "RecordBatch":
        columns = ([column[row] for row in rows] for column in self._columns())
        return RecordBatch(self.topic, self.partition, *columns)

    def extend(self, later: "RecordBatch") -> None:
        for column, more in zip(self._columns(), later._columns(), strict=True):
            column.extend(more)


class LogReader(Protocol):
    positions: dict[TopicPartition, int]
    """The offset that each partition is read from next."""

    def behind(self, tp: TopicPartition) -> bool:
        """Whether the partition was seen to hold more than has been read."""

    async def read(
        self, limit: int, wait_s: float, paused: Collection[TopicPartition] = ()
    ) -> list[RecordBatch]:
        """Return up to `limit` records of each partition, waiting for the first if need be."""


class Group(Protocol):
    """This process's membership among those that share a consumer's partitions."""

    async def owned(self) -> frozenset[int]:
        """The partitions that this process should work on now."""

    def commit(self, positions: Mapping[TopicPartition, int]) -> None:
        """Note how far the consumer has read. No worker relies on this."""


class Log(Protocol):
    partitions: int
    """The number of partitions of a partitioned topic."""

    async def prepare(self, topics: Sequence[Topic[Any]]) -> bool:
        """Create the topics that are missing, and check the others. Say whether the log is new."""

    async def aclose(self) -> None: ...

    async def publish(self, *batches: ProducerBatch) -> None:
        """Return once the log has them all. After an error it may have any part of them."""

    async def bounds(self, topic: Topic[Any]) -> list[range]:
        """For each partition, the offsets from its first record to its end."""

    def reader(
        self, positions: Mapping[TopicPartition, int]
    ) -> AbstractAsyncContextManager[LogReader]: ...

    def group(
        self, name: str, inputs: Sequence[Topic[Any]], *, one_shot: bool
    ) -> AbstractAsyncContextManager[Group]:
        """Join a group. A one-shot member stays until it has caught up, and displaces nobody."""


@lru_cache(maxsize=4096)
def partition_of(key: bytes, partitions: int) -> int:
    """The partition that Kafka's Java client would choose for this key."""
    from aiokafka.partitioner import murmur2

    return int(murmur2(key) & 0x7FFFFFFF) % partitions


def route(batches: Sequence[ProducerBatch], partitions: int) -> Iterator[ProducerBatch]:
    """Split batches so that each names its partition, keeping the order within each key."""
    for batch in filter(None, batches):
        if (size := max(map(len, batch.values))) > MAX_EVENT_BYTES:
            raise BadInput(too_large(size))
        if batch.partition is not None:
            yield batch
        elif not batch.topic.partitioned:
            yield replace(batch, partition=0)
        else:
            runs, start = defaultdict(list), 0
            for key, run in groupby(batch.keys):
                runs[partition_of(key, partitions)].append(
                    slice(start, start := start + len(list(run)))
                )
            yield from (batch.cut(picked, partition) for partition, picked in runs.items())


def too_large(size: int) -> str:
    return f"the event has {size:,} bytes, over the limit of {MAX_EVENT_BYTES:,}"


async def scan(
    log: Log, topic: Topic[Any], span: range | None = None, partition: int = 0
) -> AsyncGenerator[RecordBatch, None]:
    """Read a span of offsets that the log holds; by default, all that it holds now."""
    if span is None:
        span = (await log.bounds(topic))[partition]
    if not span:
        return
    tp = (topic, partition)
    async with log.reader({tp: span.start}) as reader:
        moved_at = monotonic()
        while (position := reader.positions[tp]) < span.stop:
            for records in await reader.read(min(span.stop - position, 20_000), 0.2):
                yield records.between(position, span.stop)
            if reader.positions[tp] > position:
                moved_at = monotonic()
            elif monotonic() - moved_at > PATIENCE_S:
                raise Unreachable(f"the log stopped answering while {topic.name} was being read")


async def scan_events(
    log: Log, topic: Topic[E], span: range | None = None
) -> AsyncGenerator[E, None]:
    """Decode a span, passing over bad events: their consumer turns those into dead letters."""
    async with aclosing(scan(log, topic, span)) as fetched:
        async for records in fetched:
            for value in records.values:
                with suppress(ValidationError):
                    yield topic.decode(value)


async def tail(
    log: Log, topic: Topic[Any], bounds: Sequence[range], *, from_start: bool, follow: bool
) -> AsyncGenerator[RecordBatch, None]:
    for partition, held in enumerate(bounds if from_start else ()):
        async with aclosing(scan(log, topic, held, partition)) as fetched:
            async for records in fetched:
                yield records
    if follow:
        async with log.reader({(topic, at): held.stop for at, held in enumerate(bounds)}) as reader:
            while True:
                for records in await reader.read(5000, 5):
                    yield records


def on_one_line(value: bytes) -> str:
    """In JSON a control character can only be white space."""
    return value.translate(_SPACES).decode(errors="backslashreplace")

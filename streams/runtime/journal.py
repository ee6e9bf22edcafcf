"""The record of every batch: enough to run it again, and to check that it came out the same."""

import hashlib
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing, suppress
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

from pydantic import ValidationError

from streams.consumer import ConsumerSpec
from streams.errors import Damaged, explain
from streams.log.protocols import Log, TopicPartition, scan
from streams.topic import Event, TimeMs, Topic

SINGLE_WORKER_PARTITIONS = 4
"""The shared journal's first partitions are for consumers that have one worker."""


class Span(NamedTuple):
    start: int
    stop: int


class Outputs(NamedTuple):
    events: int
    digest: str


class JournalEntry(Event):
    """One batch of one consumer."""

    consumer: str
    partition: int
    batch: int
    at_ms: TimeMs
    caught_up: bool
    inputs: dict[str, Span]
    """The offsets that it read, by topic."""
    outputs: dict[str, Outputs] = {}
    """How many events it emitted and their digest, by topic."""
    set_aside: str | None = None
    """Why its one event became a dead letter without reaching the consumer."""
    settings: dict[str, Any] | None = None
    """The consumer's settings, when they change."""
    code: str | None = None
    """The version of the code, when it changes."""
    rules: int = 1
    """The revision of the consumer's rules."""
    stamped_ms: TimeMs | None = None
    """The log's latest stamp on its events, if that is well after `at_ms`."""


JOURNAL = Topic[JournalEntry](
    "journal",
    JournalEntry,
    ("consumer", "partition"),
    "Each batch's offsets and time, and the settings and code version when they change.",
    partitioned=True,
    spare_partitions=SINGLE_WORKER_PARTITIONS,
)


@cache
def journal_of(spec: ConsumerSpec) -> Topic[JournalEntry]:
    """Kafka cannot make room between partitions, so a further consumer has a topic of its own."""
    if spec.journal_partition is not None:
        return JOURNAL
    partitioned = spec.inputs[0].partitioned
    return replace(
        JOURNAL, name=f"journal.{spec.name}", partitioned=partitioned, spare_partitions=0
    )


def is_journal(topic: Topic[Any]) -> bool:
    return topic.event is JournalEntry


def digest(values: Sequence[bytes]) -> str:
    return hashlib.sha256(b"\n".join(values)).hexdigest()[:16]


async def entries(
    log: Log, journal: TopicPartition, after_batch: int, held: range
) -> AsyncGenerator[JournalEntry, None]:
    """Yield each later batch once, in order. Repeats are normal; gaps are damage.

    Batch N never stands before offset N - 1, so the search costs nothing however long the log is.
    """
    span = range(max(after_batch, held.start), held.stop)
    async with aclosing(_decoded(log, journal, span)) as found:
        async for entry in found:
            if entry.batch > after_batch + 1:
                raise Damaged(f"the journal lacks batch {after_batch + 1} of {entry.consumer}")
            if entry.batch > after_batch:
                after_batch = entry.batch
                yield entry


async def entry_of(
    log: Log, journal: TopicPartition, batch: int, held: range
) -> JournalEntry | None:
    """None if the journal does not hold that batch yet, or any more."""
    span = range(max(batch - 1, held.start), held.stop if batch else 0)
    async with aclosing(_decoded(log, journal, span)) as found:
        async for entry in found:
            if entry.batch >= batch:
                return entry if entry.batch == batch else None
    return None


async def changes_of_settings(
    log: Log, journal: TopicPartition
) -> AsyncGenerator[JournalEntry, None]:
    """The entries that record settings. The many others are not decoded."""
    async with aclosing(scan(log, journal[0], None, journal[1])) as fetched:
        async for records in fetched:
            for value in records.values:
                with suppress(ValidationError):  # a worker reports it
                    if b'"settings":{' in value:
                        yield JOURNAL.decode(value)


async def last_batch_by(
    log: Log, journal: TopicPartition, held: range, at_ms: int, after_batch: int
) -> int:
    """The last batch that had run at a moment, even if a clock was ahead for a while before it."""
    reached_ms, passed = 0, False
    async with aclosing(entries(log, journal, after_batch, held)) as found:
        async for entry in found:
            # A time before all that was reached comes from a clock that was behind.
            passed = entry.at_ms > at_ms or (passed and entry.at_ms < reached_ms)
            if not passed:
                after_batch, reached_ms = entry.batch, entry.at_ms
    return after_batch


async def _decoded(
    log: Log, journal: TopicPartition, span: range
) -> AsyncGenerator[JournalEntry, None]:
    topic, partition = journal
    async with aclosing(scan(log, topic, span, partition)) as fetched:
        async for records in fetched:
            for offset, value in zip(records.offsets, records.values, strict=True):
                try:
                    yield JOURNAL.decode(value)
                except ValidationError as error:
                    raise Damaged(f"{topic.name}/{partition}@{offset}: {explain(error)}") from None

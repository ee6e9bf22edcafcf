"""Publish an export: as a whole log that has moved, or as fresh input to any site."""

import asyncio
import base64
import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from tempfile import TemporaryFile
from time import monotonic
from typing import Any, BinaryIO

from pydantic import BaseModel, Field, ValidationError

from streams.errors import BadConfig, BadInput, explain
from streams.log.protocols import Log
from streams.replay.log_export import FORMAT, is_json
from streams.runtime.journal import JOURNAL, Span, is_journal
from streams.topic import MAX_EVENT_BYTES, ProducerBatch, Topic

BATCH_BYTES = 8 * 2**20
MAX_LINE_BYTES = 2 * MAX_EVENT_BYTES
FIRST_TOPICS = 14
"""How many topics 0.1.0 has, whose exports do not say whether they are whole."""
EVENT_FIELD = re.compile(rb',\s*"event":')


class ExportHeader(BaseModel, defer_build=True):
    gridtide_log: int = Field(le=FORMAT)
    width: int
    starts: dict[str, list[int]]
    whole: bool = Field(default_factory=lambda given: len(given["starts"]) == FIRST_TOPICS)
    """Whether it has every topic of its log, to which later releases may add."""


class ExportedRecord(BaseModel, defer_build=True):
    topic: str
    partition: int = Field(ge=0)
    offset: int
    stamp_ms: int
    key: str = ""
    id: str = ""
    base64: str | None = None


class Offsets:
    """Where one partition's old offsets land: from 0, without gaps. Expired ones are negative."""

    def __init__(self, start: int) -> None:
        self._olds, self._news = [start], [0]
        self._count = 0

    def add(self, old: int) -> None:
        if old - self._olds[-1] != self._count - self._news[-1]:
            self._olds.append(old)
            self._news.append(self._count)
        self._count += 1

    def __getitem__(self, old: int) -> int:
        run = max(0, bisect_right(self._olds, old) - 1)
        end = self._news[run + 1] if run + 1 < len(self._news) else self._count
        return min(self._news[run] + old - self._olds[run], end)


class Sender:
    """Gathers records into producer batches, keeping each partition's order."""

    def __init__(self, log: Log) -> None:
        self.sent: Counter[str] = Counter()
        self._log = log
        self._size = 0
        self._held: dict[tuple[Topic[Any], int | None], list[tuple[bytes, bytes, bytes]]]
        self._held = defaultdict(list)

    async def add(
        self, topic: Topic[Any], record: ExportedRecord, value: bytes, *, as_is: bool
    ) -> None:
        tp = (topic, record.partition if as_is else None)
        self._held[tp].append((record.key.encode(), value, record.id.encode() if as_is else b""))
        self.sent[topic.name] += 1
        self._size += len(value)
        if self._size >= BATCH_BYTES:
            await self.flush()

    async def flush(self) -> None:
        held, self._held, self._size = self._held, defaultdict(list), 0
        batches = []
        for (topic, partition), records in held.items():
            keys, values, ids = zip(*records, strict=True)
            batches.append(ProducerBatch(topic, keys, values, ids, partition))
        await self._log.publish(*batches)


def read_header(source: BinaryIO) -> ExportHeader:
    try:
        return ExportHeader.model_validate_json(source.readline(MAX_LINE_BYTES).decode("utf-8-sig"))
    except ValueError:
        raise BadInput("this is not what this version's `gridtide log export` writes", 1) from None


async def import_inputs(
    log: Log, source: BinaryIO, inputs: Sequence[Topic[Any]], speed: float | None
) -> Counter[str]:
    """Publish the input topics' events as new ones, at `speed` times their recorded pace."""
    by_name = {topic.name: topic for topic in inputs}
    sender = Sender(log)
    began: tuple[float, int] | None = None
    try:
        for _, record, value in _records(source):
            if record.topic not in by_name or record.id:  # with an id, it is a forwarded copy
                continue
            if speed:
                began = began or (monotonic(), record.stamp_ms)
                due = began[0] + (record.stamp_ms - began[1]) / 1000 / speed
                if due > monotonic():
                    await sender.flush()
                    await asyncio.sleep(due - monotonic())
            await sender.add(by_name[record.topic], record, value, as_is=False)
    finally:
        await sender.flush()
    return sender.sent


async def import_log(
    log: Log,
    source: BinaryIO,
    header: ExportHeader,
    topics: Sequence[Topic[Any]],
    may_hold: Sequence[Topic[Any]] = (),
) -> Counter[str]:
    """Copy a whole log into an empty one, rewriting the offsets that the journal names."""
    if header.width != log.partitions:
        raise BadConfig(f"kafka.partitions: the export has {header.width}, not {log.partitions}")
    for topic in topics:
        if topic not in may_hold and any(held.stop for held in await log.bounds(topic)):
            raise BadInput(
                f"a whole log can only move into an empty one, and {topic.name} has events; "
                "--inputs adds its input events to this site"
            )
    by_name = {topic.name: topic for topic in topics}
    moved = {name: list(map(Offsets, starts)) for name, starts in header.starts.items()}
    sender = Sender(log)
    # Nothing is published until the whole file has been found sound.
    with TemporaryFile() as copy:
        for line, record, _ in _records(source, copy):
            if record.topic not in by_name or record.partition >= len(moved.get(record.topic, ())):
                raise BadInput(f"there is no partition {record.partition} of {record.topic}", line)
            moved[record.topic][record.partition].add(record.offset)
        copy.seek(0)
        for _, record, value in _records(copy):
            if is_journal(by_name[record.topic]):
                value = _rewritten(value, moved)
            await sender.add(by_name[record.topic], record, value, as_is=True)
    await sender.flush()
    return sender.sent


def _rewritten(value: bytes, moved: dict[str, list[Offsets]]) -> bytes:
    try:
        entry = JOURNAL.decode(value)
        spans = {
            name: Span(*(moved[name][entry.partition][offset] for offset in span))
            for name, span in entry.inputs.items()
        }
    except (ValidationError, LookupError):
        raise BadInput(f"a journal entry is damaged: {value[:100]!r}") from None
    return entry.model_copy(update={"inputs": spans}).model_dump_json().encode()


def _records(
    source: BinaryIO, copy: BinaryIO | None = None
) -> Iterator[tuple[int, ExportedRecord, bytes]]:
    for number, line in enumerate(iter(lambda: source.readline(MAX_LINE_BYTES), b""), 2):
        if copy:
            copy.write(line)
        if line.startswith(b'{"records":'):
            return
        if line := line.strip():
            try:
                yield number, *_parse(line)
            except ValidationError as error:
                raise BadInput(explain(error), number) from None
            except ValueError as error:
                raise BadInput(str(error), number) from None
    raise BadInput("the export is cut short: its closing line is missing")


def _parse(line: bytes) -> tuple[ExportedRecord, bytes]:
    if not (field := EVENT_FIELD.search(line)):
        record = ExportedRecord.model_validate_json(line)
        if record.base64 is None:
            raise ValueError("the record has no event")
        return record, base64.b64decode(record.base64)
    value = line[field.end() : -1]
    if not is_json(value):
        raise ValueError("`event` must be JSON, and the record's last field")
    return ExportedRecord.model_validate_json(line[: field.start()] + b"}"), value

"""Give a task its own journal: the same inputs, times and settings, and nothing published."""

import asyncio
from bisect import bisect_left
from collections.abc import AsyncGenerator, Sequence
from concurrent.futures import Executor
from contextlib import aclosing
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

from streams.clock import DAY_MS
from streams.errors import RecordsGone
from streams.log.protocols import Log, RecordBatch, scan
from streams.runtime.journal import JournalEntry, Span, entries, is_journal, last_batch_by
from streams.runtime.task import BatchInput, Task
from streams.topic import ProducerBatch, Topic


class Cursor:
    """A forward-only place in one partition, up to where it ended when the cursor was made."""

    def __init__(self, log: Log, topic: Topic[Any], partition: int, held: range) -> None:
        self.held = held
        self._log = log
        self._buffer = RecordBatch(topic, partition)
        self._row = 0
        self._record_batches: AsyncGenerator[RecordBatch, None] | None = None

    async def close(self) -> None:
        if self._record_batches:
            await self._record_batches.aclose()

    async def _refill(self, start: int) -> bool:
        """Make sure that a record is waiting at `_row`, unless none is left."""
        topic, partition = self._buffer.topic, self._buffer.partition
        span = range(max(start, self.held.start), self.held.stop)
        self._record_batches = self._record_batches or scan(self._log, topic, span, partition)
        while self._row == len(self._buffer):
            if (records := await anext(self._record_batches, None)) is None:
                return False
            self._buffer, self._row = records, 0
        return True

    async def take(self, span: Span) -> RecordBatch:
        taken = RecordBatch(self._buffer.topic, self._buffer.partition)
        while await self._refill(span.start):
            taken.extend(self._buffer.between(*span))
            self._row = bisect_left(self._buffer.offsets, span.stop)
            if self._buffer.offsets[-1] >= span.stop - 1:
                break
        return taken

    async def find(self, ids: Sequence[bytes]) -> list[bytes]:
        """The values with these ids, which were published in this order; fewer if some are gone."""
        found: list[bytes] = []
        while len(found) < len(ids) and await self._refill(0):
            if self._buffer.ids[self._row] == ids[len(found)]:
                found.append(self._buffer.values[self._row])
            self._row += 1
        return found


SETTLE_MS = DAY_MS
"""How long a decision may still rest on measurements that have expired since."""


@dataclass(frozen=True)
class Outcome:
    recorded: JournalEntry
    repeated: JournalEntry
    outputs: list[ProducerBatch]
    code: str | None
    """The version of the code that first ran the batch."""
    inputs_expired: bool
    """Its inputs, or recent ones, have expired, so its decisions were taken as recorded."""
    last: bool
    """The journal holds no later batch, so its outputs may not all have been published."""


@dataclass
class Rerun:
    """One task's replay. Use it as an asynchronous context manager."""

    log: Log
    task: Task
    use_recorded: bool
    """Take decisions as recorded."""
    settings: dict[str, Any] | None = None
    """Given these, it is a what-if."""
    threads: Executor | None = None

    def __post_init__(self) -> None:
        self._expired_until_ms = -1
        self._cursors: dict[tuple[Topic[Any], bool], Cursor] = {}
        self._last_recorded: dict[Topic[Any], tuple[int, list[bytes]]] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_error: object) -> None:
        for cursor in self._cursors.values():
            await cursor.close()
        self._cursors.clear()

    async def run(
        self, held: range | None = None, until_ms: int | None = None, until_batch: int | None = None
    ) -> AsyncGenerator[Outcome, None]:
        """Run the batches that the task lacks, of those in the journal's offsets `held`."""
        task = self.task
        if held is None:
            held = await task.journalled(self.log)
        if until_ms is not None:
            done = task.progress.batch
            until_batch = await last_batch_by(self.log, task.journal, held, until_ms, done)
        async with aclosing(entries(self.log, task.journal, task.progress.batch, held)) as journal:
            entry = await anext(journal, None)
            while entry and (until_batch is None or entry.batch <= until_batch):
                following = await anext(journal, None)
                yield await self._step(entry, last=following is None)
                entry = following

    async def recorded(self, entry: JournalEntry, topic: Topic[Any]) -> list[bytes]:
        """What a batch published on a topic. Ask for batches in order."""
        if topic.name not in entry.outputs:
            return []
        if self._last_recorded.get(topic, (0,))[0] != entry.batch:
            ids = self.task.output_ids(entry.batch, topic, entry.outputs[topic.name].events)
            cursor = await self._cursor(topic, output=True)
            self._last_recorded[topic] = entry.batch, await cursor.find(ids)
        return self._last_recorded[topic][1]

    async def _cursor(self, topic: Topic[Any], *, output: bool) -> Cursor:
        if (topic, output) not in self._cursors:
            partition = self.task.partition if topic.partitioned else 0
            held = (await self.log.bounds(topic))[partition]
            self._cursors[topic, output] = Cursor(self.log, topic, partition, held)
        return self._cursors[topic, output]

    async def _step(self, entry: JournalEntry, *, last: bool) -> Outcome:
        task = self.task
        fetched = await self._inputs(entry)
        inputs_expired = entry.at_ms <= self._expired_until_ms
        as_recorded = task.spec.decides and (self.use_recorded or inputs_expired)
        settings = next(s for s in (self.settings, entry.settings, task.settings) if s is not None)
        work = BatchInput(
            fetched,
            entry.inputs,
            entry.at_ms,
            entry.caught_up,
            settings,
            entry.set_aside,
            await self._decisions(entry) if as_recorded else None,
            entry.rules,
            entry.stamped_ms,
        )
        # The last batch's outputs wait in the outbox for the first live worker on this store.
        outbox = last and self.settings is None
        step = partial(task.step, work, outbox=outbox, again=entry)
        repeated, batches = await asyncio.get_running_loop().run_in_executor(self.threads, step)
        outputs = [records for records in batches if not is_journal(records.topic)]
        return Outcome(entry, repeated, outputs, task.progress.code, inputs_expired, last)

    async def _inputs(self, entry: JournalEntry) -> dict[Topic[Any], RecordBatch]:
        fetched = {}
        for topic in self.task.spec.inputs:
            if span := entry.inputs.get(topic.name):
                cursor = await self._cursor(topic, output=False)
                expired = span.start < cursor.held.start
                if span.stop > cursor.held.stop or (expired and not topic.retention_days):
                    raise RecordsGone(
                        f"batch {entry.batch} of {self.task} read {topic.name} from offset "
                        f"{span.start}, which the log no longer holds: it was cut or re-created"
                    )
                if expired:
                    self._expired_until_ms = entry.at_ms + SETTLE_MS
                fetched[topic] = await cursor.take(span)
        return fetched

    async def _decisions(self, entry: JournalEntry) -> dict[Topic[Any], list[bytes]] | None:
        """None if they were not all published, so that the batch has to decide again."""
        decisions = {}
        for topic in self.task.spec.decides:
            decisions[topic] = await self.recorded(entry, topic)
            outputs = entry.outputs.get(topic.name)
            if outputs and len(decisions[topic]) < outputs.events:
                return None
        return decisions

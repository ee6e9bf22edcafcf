"""The loop that every consumer runs in. The order of its steps is written here and nowhere else.

Each event changes the store exactly once; outputs are delivered at least once, with stable ids.
"""

import asyncio
import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass, replace
from math import inf
from time import monotonic
from typing import Any

from streams.clock import LATEST_MS, SKEW_MS, now_ms
from streams.consumer import SettingsSource
from streams.errors import GridtideError, RecordsGone, Unreachable
from streams.log.protocols import Group, Log, TopicPartition, scan
from streams.replay.rerun import Rerun
from streams.runtime.aligned import AlignedReader
from streams.runtime.batches import halves, set_aside, size_of
from streams.runtime.journal import Span, digest, is_journal
from streams.runtime.store_check import check_origin, load_live
from streams.runtime.task import BatchInput, Stale, Task
from streams.topic import ProducerBatch, Topic

logger = logging.getLogger(__name__)

Bounds = Mapping[Topic[Any], Sequence[range]]

IDLE_S = 0.5
"""How soon an idle worker notices new settings, or a clock that was set."""
TICK_S = 0.05
"""The least time between two empty batches."""
PARTING_S = 5.0
"""How long a stopping worker may take to finish its batch."""


@dataclass
class Worker:
    log: Log
    task: Task
    source: SettingsSource
    skip_lost: bool = False
    batches: int = 0
    """How many batches it has run or recovered."""

    @property
    def settings(self) -> dict[str, Any]:
        return self.source.of(self.task.spec, self.task.settings)

    def topic_partition(self, topic: Topic[Any]) -> TopicPartition:
        return topic, self.task.partition if topic.partitioned else 0

    def due(self) -> bool:
        """Whether the consumer is owed a batch even without events."""
        progress, now = self.task.progress, now_ms()
        passed = progress.deadline_ms is not None and progress.deadline_ms <= now
        return passed or now < progress.at_ms - SKEW_MS or self.outdated()

    def outdated(self) -> bool:
        return self.task.settings != self.settings

    async def reached(self, until: Bounds) -> bool:
        """Whether the store shows that some worker has dealt with all within these bounds."""
        unsent = await asyncio.to_thread(self.task.load)
        offsets = self.task.progress.offsets
        positions = {self.topic_partition(topic): offsets.get(topic.name, 0) for topic in until}
        return not unsent and not _short(positions, until)

    async def check(self) -> None:
        await check_origin(self.log, self.task)
        if self.task.progress.batch:
            for topic in self.task.spec.inputs:
                await self._position(topic)

    async def run(
        self,
        group: Group,
        until: Bounds | None = None,
        on_ready: Callable[[], object] = lambda: None,
    ) -> None:
        """Work for ever, or until the given bounds of the inputs are reached."""
        while True:
            try:
                positions = await self._resume()
                on_ready()
                if until is None or _short(positions, until) or self.due() or self.skip_lost:
                    async with self.log.reader(positions) as reader:
                        await self._consume(AlignedReader(self.log, reader), group, until)
                return
            except Stale:
                logger.debug("%s: another worker moved on; reloading", self.task)

    async def _resume(self) -> dict[TopicPartition, int]:
        """Finish what the last worker began, catch up with the journal, and check the inputs."""
        task = self.task
        held, unsent = await load_live(self.log, task)
        if unsent:  # the journal cannot vouch for that batch yet, but its inputs can
            for topic in task.spec.inputs:
                await self._position(topic)
        await self._publish(unsent)
        behind = task.progress.batch
        async with Rerun(self.log, task, use_recorded=True) as rerun:
            async for _ in rerun.run(held):
                self.batches += 1
        if task.progress.batch > behind:
            logger.warning(
                "%s: restored batches %d to %d from the log", task, behind + 1, task.progress.batch
            )
            await self._publish(await asyncio.to_thread(task.load))
        await self.source.refresh()  # after loading, so that they are never older than the store's
        return {self.topic_partition(one): await self._position(one) for one in task.spec.inputs}

    async def _position(self, topic: Topic[Any]) -> int:
        partition = self.topic_partition(topic)[1]
        held = (await self.log.bounds(topic))[partition]
        position = self.task.progress.offsets.get(topic.name, 0)
        if position < held.start:
            fault = f"offsets {position} to {held.start - 1} were deleted before it read them"
        elif position > held.stop or not await self._mark_stands(topic, held):
            fault = "it no longer holds the last event read, so it was re-created or cut"
        else:
            return position
        where = f"{self.task} cannot go on with {topic.name}: {fault}"
        if not self.skip_lost:
            raise RecordsGone(
                f"{where}. Restore the topic, or accept the loss with `run --skip-lost`"
            )
        logger.warning("%s; going on from offset %d", where, held.start)
        return held.start

    async def _mark_stands(self, topic: Topic[Any], held: range) -> bool:
        offset, mark = self.task.progress.marks.get(topic.name, (-1, ""))
        if offset < held.start:
            return True
        inputs = scan(self.log, topic, range(offset, offset + 1), self.topic_partition(topic)[1])
        async with aclosing(inputs):
            return digest([value async for records in inputs for value in records.values]) == mark

    async def _consume(self, reader: AlignedReader, group: Group, until: Bounds | None) -> None:
        while True:
            # 1. Read a batch, as bytes, from the offsets held in the store.
            starts = dict(reader.positions)
            last = until is not None and not _short(starts, until)
            wait_s = self._wait_s() if until is None else 0 if last else IDLE_S
            inputs = await reader.read(self.task.spec.max_batch, wait_s)
            spans = {tp[0].name: Span(at, reader.positions[tp]) for tp, at in starts.items()}
            if self.due() or self.task.moves(spans):
                caught_up = reader.caught_up or (last and not inputs)
                by_topic = {records.topic: records for records in inputs}
                work = BatchInput(by_topic, spans, now_ms(), caught_up, self.settings)
                stamped_ms = max((max(records.stamps_ms) for records in inputs), default=0)
                if work.at_ms + SKEW_MS < stamped_ms < LATEST_MS:
                    work = replace(work, stamped_ms=stamped_ms)
                await _to_the_end(asyncio.create_task(self._process(work)))
                # 5. Tell the group, so that ordinary lag tools work.
                group.commit(reader.positions)
                if caught_up and until is None:
                    await asyncio.sleep(self.task.spec.rest_s)
            if last:
                return

    def _wait_s(self) -> float:
        if self.due():
            return TICK_S
        if (deadline_ms := self.task.progress.deadline_ms) is None:
            return IDLE_S
        return min(IDLE_S, max(TICK_S, (deadline_ms - now_ms()) / 1000))

    async def _process(self, work: BatchInput, *, again: bool = False) -> None:
        began, count = monotonic(), size_of(work)
        try:
            # 2 and 3. Decode and apply it, in one transaction with the outbox and the offsets.
            _, outputs = await asyncio.to_thread(self.task.step, work, patient=again)
        except (Stale, asyncio.CancelledError, KeyboardInterrupt):
            raise
        except BaseException as error:  # a panic in a Rust library is no Exception
            overran = monotonic() - began > (self.task.store.transaction_timeout_s or inf)
            away = isinstance(error, Unreachable)
            if isinstance(error, GridtideError) and not (away and overran and not again):
                raise
            # Some event may break the consumer, or take long. Let the others through.
            if away:
                logger.warning("%s: a batch of %d outlasted the store's time-out", self.task, count)
            if count > 1:
                for half in halves(work):
                    await self._process(half)
            elif not again:  # the fault may have been a passing one
                await self._process(work, again=True)
            else:
                aside = set_aside(self.task, work, error, any_number=self.skip_lost)
                await self._process(aside, again=True)
        else:
            self.batches += 1
            await self._publish(outputs)

    async def _publish(self, outputs: Sequence[ProducerBatch]) -> None:
        # 4. Publish the outbox. The journal goes first: no output exists without its entry.
        if outputs:
            await self.log.publish(*(one for one in outputs if is_journal(one.topic)))
            await self.log.publish(*(one for one in outputs if not is_journal(one.topic)))
            await asyncio.to_thread(self.task.published)


def _short(positions: Mapping[TopicPartition, int], bounds: Bounds) -> bool:
    return any(at < bounds[topic][partition].stop for (topic, partition), at in positions.items())


async def _to_the_end(task: asyncio.Task[None]) -> None:
    """Await a batch. When told to stop, still give it a moment to commit and publish."""
    try:
        await asyncio.shield(task)
    except asyncio.CancelledError:
        with suppress(GridtideError, Stale, TimeoutError):  # the next worker finishes it
            await asyncio.wait_for(task, PARTING_S)
        raise

"""Read back, batch after batch, what a consumer once read and published."""

from bisect import bisect_left
from collections.abc import AsyncGenerator, Sequence
from typing import Any

from streams.journal import Span
from streams.log import Log, RecordBatch, scan
from streams.topic import Topic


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

"""Read several inputs side by side, so that no event overtakes an earlier one of another."""

from math import inf
from time import monotonic

from streams.clock import now_ms
from streams.log.protocols import Log, LogReader, RecordBatch, TopicPartition

OUTDATED_S = 1.0
"""After such a pause, what the reader knows of where the inputs end cannot be trusted."""


class AlignedReader:
    """Holds back what is later, by the log's stamps, than a record that may still be unread.

    An input at its end holds back nothing, and a stamp from the future counts as now. Among equal
    stamps the last input goes first, so a consumer lists its requests before the state they need.
    """

    def __init__(self, log: Log, reader: LogReader) -> None:
        self._log = log
        self._reader = reader
        self._ends = dict(reader.positions)
        self._read_at = -inf
        self._held: dict[TopicPartition, RecordBatch] = {}
        self._places = {tp: -place for place, tp in enumerate(reader.positions)}

    @property
    def positions(self) -> dict[TopicPartition, int]:
        return self._reader.positions | {tp: held.offsets[0] for tp, held in self._held.items()}

    @property
    def caught_up(self) -> bool:
        return not self._held and not any(map(self._behind, self._places))

    def _behind(self, tp: TopicPartition) -> bool:
        return self._reader.positions[tp] < self._ends[tp] or self._reader.behind(tp)

    async def read(self, limit: int, wait_s: float) -> list[RecordBatch]:
        paused = set(self._held)
        if unpaused := self._places.keys() - paused:
            wait_s = wait_s if not paused or any(map(self._behind, unpaused)) else 0
            for records in await self._reader.read(limit, wait_s, paused):
                self._held[records.topic, records.partition] = records
        if monotonic() - self._read_at > wait_s + OUTDATED_S:
            for topic, at in self._places:
                self._ends[topic, at] = (await self._log.bounds(topic))[at].stop
        self._read_at = monotonic()
        unfinished = [tp for tp in self._places if tp in paused or self._behind(tp)]
        if any(tp not in self._held for tp in unfinished):
            return []
        now = now_ms()
        horizon = min(
            ((min(self._held[tp].stamps_ms[-1], now), self._places[tp]) for tp in unfinished),
            default=(now, 0),
        )
        return [taken for tp in list(self._held) if (taken := self._take(tp, horizon, now))]

    def _take(self, tp: TopicPartition, horizon: tuple[int, int], now: int) -> RecordBatch:
        """Up to the last record within the horizon: those before it came earlier still."""
        held = self._held.pop(tp)
        count = len(held)
        while count and (min(held.stamps_ms[count - 1], now), self._places[tp]) > horizon:
            count -= 1
        if count == len(held):
            return held
        self._held[tp] = held.between(held.offsets[count], held.offsets[-1] + 1)
        return held.between(0, held.offsets[count])

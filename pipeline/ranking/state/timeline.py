"""Move stored times when the site's clock is set back, in a way that can be undone.

A set-back does not say which clock was false: the old one or the new one. So the times that now
lie in the future become the present, and what they were is kept. If the clock then runs half of
the way to the old time, the set-back stands. If it leaps to the old time instead, it is undone.
"""

from pydantic import field_serializer

from pipeline.ranking.state.records import SET_BACKS, ViewRecord, ViewRecords
from streams.clock import SKEW_MS
from streams.consumer import Batch
from streams.topic import Event

MAX_IN_DOUBT = 8


class SetBack(Event):
    from_ms: int
    to_ms: int
    replaced: dict[str, int] = {}
    """The times that `to_ms` stands in for."""

    @field_serializer("replaced")
    def _in_order(self, replaced: dict[str, int]) -> dict[str, int]:
        return dict(sorted(replaced.items()))

    @property
    def stands_ms(self) -> int:
        return (self.from_ms + self.to_ms) // 2


class SetBacks(Event):
    in_doubt: list[SetBack] = []
    """The latest is last."""


class Timeline:
    def __init__(self, records: ViewRecords) -> None:
        self._records = records
        self._in_doubt: list[SetBack] = []
        self._made: SetBack | None = None
        self._undone: list[SetBack] = []
        self._now_ms = 0

    @property
    def jumped(self) -> bool:
        """Whether, in this batch, each stored time has to go through `moved`."""
        return bool(self._made or self._undone)

    @property
    def due_ms(self) -> int | None:
        return self._in_doubt[-1].stands_ms if self._in_doubt else None

    def begin(self, batch: Batch) -> None:
        now_ms = self._now_ms = batch.at_ms
        self._made, self._undone = None, []
        if batch.set_back:
            self._made = SetBack(from_ms=batch.previous_ms, to_ms=now_ms, replaced={})
            self._in_doubt = [*self._in_doubt, self._made][-MAX_IN_DOUBT:]
            self._save()
        while self._in_doubt and now_ms >= self._in_doubt[-1].stands_ms:
            last = self._in_doubt.pop()
            if now_ms >= last.from_ms - SKEW_MS // 2:
                self._undone.append(last)
            self._save()

    def moved(self, key: str, at_ms: int, stated_ms: int | None = None) -> int:
        """What a stored time becomes. `stated_ms` is what another clock made of that moment."""
        if self._made and at_ms > self._now_ms:
            self._made.replaced[key] = at_ms
            self._save()
            return self._now_ms
        for undone in self._undone:
            if at_ms == undone.to_ms and key in undone.replaced:
                at_ms = undone.replaced[key]
            elif stated_ms and undone.to_ms <= at_ms < stated_ms - SKEW_MS:
                at_ms = stated_ms
            elif at_ms >= undone.to_ms:
                # The false clock gave it, so it was truly between the old time and now.
                # Take the latest, but no further from the old time than that clock was.
                at_ms = 2 * undone.from_ms - undone.to_ms
        return min(at_ms, self._now_ms)

    def renewed(self, key: str) -> None:
        """The time under this key has been set afresh, so what it replaced is void."""
        if self._made and self._made.replaced.pop(key, None):
            self._save()

    def restore(self, record: ViewRecord) -> None:
        self._in_doubt = (record.parsed(SetBacks) or SetBacks()).in_doubt

    def _save(self) -> None:
        self._records.put(*SET_BACKS, lambda: SetBacks(in_doubt=self._in_doubt))

"""Our own recent placements, which a CE's figures do not show yet."""

from collections import Counter
from typing import NamedTuple

from pipeline.ranking.waits.snapshot import USUAL_LIMIT_S
from pipeline.site.events import Allocation
from streams.clock import Deadlines
from streams.topic import Event


class RecentPlacement(NamedTuple):
    ce: str
    cluster: str | None
    core_s: int
    placed_ms: int


def placement_of(allocation: Allocation) -> RecentPlacement | None:
    if allocation.status != "placed" or not allocation.ce:
        return None
    count = allocation.count or sum(one.count for one in allocation.placements) or 1
    core_s = round(count * (allocation.cpu or 1) * (allocation.wall_s or USUAL_LIMIT_S))
    return RecentPlacement(
        allocation.ce, allocation.cluster, core_s, allocation.placed_ms or allocation.at_ms
    )


class RecentPlacements:
    def __init__(self, memory_s: float) -> None:
        self.memory_ms = round(memory_s * 1000)
        self.core_s: Counter[str] = Counter()
        """By CE."""
        self.changed: set[str] = set()
        """The CEs whose figure changed; the caller empties it."""
        self.sent: dict[str, RecentPlacement] = {}
        self.deadlines: Deadlines[str] = Deadlines()
        self._counted: set[str] = set()

    def set(
        self, allocation_id: str, sent: RecentPlacement | None, *, listed: bool = False
    ) -> None:
        """One that the scheduler lists is in the CE's own figures, and does not count here."""
        if (old := self.sent.pop(allocation_id, None)) and allocation_id in self._counted:
            self._counted.remove(allocation_id)
            self._add(old.ce, -old.core_s)
        if sent:
            self.sent[allocation_id] = sent
            if not listed:
                self._counted.add(allocation_id)
                self._add(sent.ce, sent.core_s)
        self.deadlines.set(allocation_id, sent and sent.placed_ms + self.memory_ms)

    def _add(self, ce: str, core_s: int) -> None:
        self.core_s[ce] += core_s
        self.changed.add(ce)


class PlacementRecord(Event):
    """The latest word of a recent allocation."""

    version: int
    at_ms: int
    sent: RecentPlacement | None = None

"""Let requests pass those that wait, without delaying any of them for ever.

The first in each CE's queue is protected, and every waiter becomes the first in time. One of the
next few requests may pass it if it would still fit once the allocations before it have ended.
Any other gets only room that the waiter has no use for.
"""

import numpy as np

from pipeline.allocation.ledger.allocations import Ledger
from pipeline.allocation.ledger.bookings import Target
from pipeline.allocation.ledger.host_arrays import IntArray, Plan, slots, take
from pipeline.site.events import Allocation


class Fairness:
    """It lasts for one batch, in which no host opens or closes."""

    def __init__(self, ledger: Ledger, overtakes: int) -> None:
        self._ledger = ledger
        self._overtakes = overtakes
        self._kept: dict[str, tuple[Allocation, IntArray]] = {}

    def ahead(self, of: Allocation, target: Target) -> list[Allocation]:
        """The protected waiters in a CE's cluster that a request would pass."""
        targets = self._ledger.hosts.targets
        return [
            head
            for head in self._ledger.queues.heads()
            if (of.status == "placed" or (head.sequence or 0) < (of.sequence or 0))
            and head.waits_for in targets
            and targets[head.waits_for].cluster == target.cluster
        ]

    def may_pass(self, head: Allocation, passer: Allocation, plan: Plan) -> bool:
        assert head.sequence and passer.sequence
        if passer.sequence - head.sequence > self._overtakes:
            return False
        awaited = self._awaited(head)
        later = awaited.pool.capacity.copy()
        take(later, plan, passer.need().amounts())
        for sequence in range(head.sequence + 1, head.sequence + self._overtakes + 1):
            if (other := self._ledger.placed.get(sequence)) and other.cluster == awaited.cluster:
                take(later, awaited.pool.plan_of(other.placements), other.need().amounts())
        return bool(_room(head, awaited, np.maximum(later, 0)).sum() >= (head.count or 1))

    def spare(self, heads: list[Allocation], target: Target) -> IntArray:
        """What is free, less all that these waiters could use on each host."""
        free = target.pool.free
        for head in heads:
            awaited = self._awaited(head)
            if self._kept.get(awaited.ce, (None,))[0] is not head:
                room = _room(head, awaited, awaited.pool.capacity)
                self._kept[awaited.ce] = head, np.outer(head.need().amounts(), room)
            free = np.minimum(free, target.pool.free - self._kept[awaited.ce][1])
        return np.maximum(free, 0)

    def _awaited(self, head: Allocation) -> Target:
        return self._ledger.hosts.targets[head.waits_for or ""]


def _room(head: Allocation, target: Target, amounts: IntArray) -> IntArray:
    return slots(amounts, head.need().amounts(), target.members & target.pool.open, head.count or 1)

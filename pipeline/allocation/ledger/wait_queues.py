"""The requests that wait: a line for each CE, in the order of arrival."""

import heapq
from bisect import bisect_left, insort
from collections.abc import Callable, Iterator

from pipeline.site.events import Allocation

DEPTH = 100
"""When room is freed, each line is tried from its front until so many have not fitted."""


def _order(allocation: Allocation) -> int:
    return allocation.sequence or 0


class WaitQueues:
    def __init__(self) -> None:
        self._lines: dict[str | None, list[Allocation]] = {}

    def __len__(self) -> int:
        return sum(map(len, self._lines.values()))

    def join(self, waiter: Allocation) -> None:
        insort(self._lines.setdefault(waiter.waits_for, []), waiter, key=_order)

    def leave(self, waiter: Allocation) -> None:
        line = self._lines[waiter.waits_for]
        del line[bisect_left(line, _order(waiter), key=_order)]
        if not line:
            del self._lines[waiter.waits_for]

    def heads(self) -> list[Allocation]:
        """The first in each CE's line, oldest first."""
        return sorted((line[0] for ce, line in self._lines.items() if ce), key=_order)

    def serve(self, leaves: Callable[[Allocation], bool]) -> None:
        """Give waiters a turn, oldest first. `leaves` says whether one has left its line."""
        stuck = dict.fromkeys(self._lines, 0)

        def front(ce: str | None, line: list[Allocation]) -> Iterator[Allocation]:
            for waiter in line:
                if stuck[ce] >= DEPTH:
                    return
                yield waiter

        fronts = [front(ce, list(line)) for ce, line in self._lines.items()]
        for waiter in heapq.merge(*fronts, key=_order):
            stuck[waiter.waits_for] += not leaves(waiter)

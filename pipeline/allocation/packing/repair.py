"""Do with one bin less: share out its items, tolerate the overload, and search it away.

The search makes the move or swap that most lowers the weighted overload. Where none does, the
weights of the limits that are still broken rise, until it pays to break another one instead.
"""

import random
from collections.abc import Callable, Iterator
from itertools import count

import numpy as np

from pipeline.allocation.ledger.host_arrays import IntArray
from pipeline.allocation.packing.bounds import Bins

TRIED_ITEMS = 8
FADE_EVERY = 100
FADE = 0.9
"""The power to which weights are raised now and then, so that old trouble is forgotten."""


def ever_fewer(
    sizes: IntArray, capacity: IntArray, bins: Bins, in_time: Callable[[], bool]
) -> Iterator[Bins]:
    """Yield packings, each with fewer bins than the last, until the time is up."""
    rng = random.Random(0)
    volumes = (sizes / capacity).sum(axis=1).tolist()
    while len(bins) > 1 and in_time():
        spilt, *kept = sorted(bins, key=lambda items: sum(volumes[item] for item in items))
        search = _Search(sizes, capacity, kept, spilt)
        if not search.repair(rng, in_time):
            return
        yield (bins := [items for items in search.bins if items])


class _Search:
    """Arrays have a row for each dimension, and hold whole numbers exactly."""

    def __init__(self, sizes: IntArray, capacity: IntArray, kept: Bins, spilt: list[int]) -> None:
        self.bins = [list(items) for items in kept]
        self._items = len(sizes)
        # Each bin gets a last item of no size. To swap with that one is to move there.
        self._sizes = np.hstack([sizes.T, np.zeros((len(capacity), len(kept)))])
        self._home = np.arange(-self._items, len(kept))
        for bin_, items in enumerate(kept):
            for item in items:
                self._home[item] = bin_
        self._home[spilt] = len(kept)
        loads = np.array([np.bincount(self._home, row)[: len(kept)] for row in self._sizes])
        self._excess = loads - capacity[:, None]
        self._unit = 1 / capacity[:, None]
        self._weights = np.ones_like(self._excess) * self._unit
        for item in spilt:
            overload = np.maximum(self._excess + self._sizes[:, [item]], 0) * self._unit
            self._put(item, int(overload.sum(axis=0).argmin()))

    def _put(self, item: int, bin_: int) -> None:
        self.bins[bin_].append(item)
        self._home[item] = bin_
        self._excess[:, bin_] += self._sizes[:, item]

    def _move(self, item: int, source: int, target: int) -> None:
        self.bins[source].remove(item)
        self._excess[:, source] -= self._sizes[:, item]
        self._put(item, target)

    def repair(self, rng: random.Random, in_time: Callable[[], bool]) -> bool:
        steps = count(1)
        while overloaded := (self._excess.max(axis=0) > 0).nonzero()[0].tolist():
            while True:
                if not in_time():
                    return False
                if next(steps) % FADE_EVERY == 0:
                    self._weights = self._unit * (self._weights / self._unit) ** FADE
                if self._relieve(bin_ := rng.choice(overloaded), rng):
                    break
                self._weights[:, bin_] *= 1 + (self._excess[:, bin_] > 0)
        return True

    def _relieve(self, bin_: int, rng: random.Random) -> bool:
        """Make the best swap of one of its items, if that lowers the weighted overload."""
        sizes, home, excess, weights = self._sizes, self._home, self._excess, self._weights
        mine = self.bins[bin_]
        if len(mine) > TRIED_ITEMS:
            mine = rng.sample(mine, TRIED_ITEMS)
        shift = sizes.take(mine, 1)[:, :, None] - sizes[:, None, :]
        there = np.maximum(shift + excess.take(home, 1)[:, None, :], 0)
        there *= weights.take(home, 1)[:, None, :]
        here = np.maximum(excess[:, bin_, None, None] - shift, 0)
        here *= weights[:, bin_, None, None]
        here += there
        costs = (np.maximum(excess, 0) * weights).sum(axis=0)
        before = costs + costs[bin_]
        before[bin_] = -np.inf
        gains = before.take(home) * (1 - 1e-9) - here.sum(axis=0)
        row, other = divmod(int(gains.argmax()), len(home))
        if gains[row, other] <= 0:
            return False
        target = int(home[other])
        self._move(mine[row], bin_, target)
        if other < self._items:
            self._move(other, target, bin_)
        return True

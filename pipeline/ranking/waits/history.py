"""The latest waits of a queue, and what the most similar of them say about the next."""

import numpy as np
from numpy.typing import NDArray

from pipeline.ranking.waits.snapshot import STEPS, Features
from streams.topic import Event

CAPACITY = 4096
BLOCK = 32
"""Past waits are stored in blocks, so that a new one rewrites little."""
RECENCY = 10
"""The weight of a past wait's age, on the scale of the features' weights."""

_AGE_COST = np.round((RECENCY * STEPS) ** 2 * np.log2(np.arange(CAPACITY) + 20))
# Distances are whole numbers; the age in their low bits leaves no ties to be broken by chance.
_AGE_KEY = _AGE_COST.astype(np.int64) * CAPACITY + np.arange(CAPACITY)


class Block(Event):
    count: int
    """How many past waits there had been in all when it was saved."""
    rows: list[list[int]]
    """Each is a wait in seconds, then its features."""


class WaitHistory:
    def __init__(self, weights: Features) -> None:
        self._weights = np.array(weights, np.float64)
        self._count = 0
        self._waits = np.empty(0, np.int64)
        self._points = np.empty((0, len(weights)))
        self._norms = np.empty(0)

    def __len__(self) -> int:
        return min(self._count, CAPACITY)

    def add(self, wait_s: int, features: Features) -> int:
        """Return the number of the block that changed."""
        place = self._count % CAPACITY
        self._write(place, np.array([[wait_s, *features]]))
        self._count += 1
        return place // BLOCK

    def nearest(self, features: Features, count: int) -> NDArray[np.int64]:
        """The waits of the most similar past waits, the most similar first."""
        size = len(self)
        point = self._weights * features
        # Whole numbers this small are exact as floats, in whichever order they are added.
        distances = self._norms[:size] - 2 * (self._points[:size] @ point)
        newest = (self._count - 1) % CAPACITY
        ages = np.concatenate((_AGE_KEY[newest::-1], _AGE_KEY[size - 1 : newest : -1]))
        keys = distances.astype(np.int64) * CAPACITY + ages
        near = keys.argpartition(count)[:count] if size > count else np.arange(size)
        return self._waits[near[keys[near].argsort()]]

    def restore(self, number: int, block: Block) -> None:
        self._write(number * BLOCK, np.array(block.rows))
        self._count = max(self._count, block.count)

    def block(self, number: int) -> Block:
        places = slice(number * BLOCK, min((number + 1) * BLOCK, len(self)))
        features = (self._points[places] / self._weights).astype(np.int64)
        return Block(
            count=self._count, rows=np.column_stack((self._waits[places], features)).tolist()
        )

    def _write(self, start: int, rows: NDArray[np.int64]) -> None:
        places = slice(start, start + len(rows))
        if (short := places.stop - len(self._waits)) > 0:
            more = min(max(short, len(self._waits)), CAPACITY - len(self._waits))
            self._waits = np.pad(self._waits, (0, more))
            self._norms = np.pad(self._norms, (0, more))
            self._points = np.pad(self._points, ((0, more), (0, 0)))
        points = self._points[places] = rows[:, 1:] * self._weights
        self._waits[places], self._norms[places] = rows[:, 0], (points * points).sum(axis=1)

"""Reach the lower bound where it leaves almost no room, and bins hold up to three items.

Moves and swaps do badly there. But then few sets of items fill a bin well enough, so they can
all be listed, and a packing is an exact cover of the items by those sets (Knuth's Algorithm X).
"""

from collections.abc import Callable

import numpy as np

from pipeline.allocation.ledger.host_arrays import IntArray
from pipeline.allocation.packing.bounds import Bins

MAX_ITEMS = 1500
MAX_FILLINGS = 100_000


def tight_packing(
    sizes: IntArray, capacity: IntArray, bins: int, in_time: Callable[[], bool]
) -> Bins | None:
    if len(sizes) > min(3 * bins, MAX_ITEMS):
        return None
    slack = capacity * bins - sizes.sum(axis=0)
    if (slack >= capacity).all():
        return None
    padded = np.vstack([sizes, np.zeros_like(capacity)])
    if (fillings := _fillings(padded, capacity, slack, in_time)) is None:
        return None
    waste = capacity - padded[fillings].sum(axis=1)
    chosen = _cover(fillings, waste, slack, len(sizes), in_time) or ()
    return [[i for i in fillings[at].tolist() if i < len(sizes)] for at in chosen] or None


def _fillings(
    padded: IntArray, capacity: IntArray, slack: IntArray, in_time: Callable[[], bool]
) -> IntArray | None:
    """The triples that waste no more than the slack. The last row, of zeros, stands for no item."""
    none = len(padded) - 1
    second, third = (np.append(items, none) for items in np.triu_indices(none + 1, 1))
    tightest = int((slack / capacity).argmin())
    keys = padded[second, tightest] + padded[third, tightest]
    order = keys.argsort()
    keys, second, third = keys[order], second[order], third[order]
    found, total = [], 0
    for first, room in enumerate(capacity - padded[:none]):
        start, stop = keys.searchsorted([room[tightest] - slack[tightest], room[tightest] + 1])
        pairs = start + np.flatnonzero(second[start:stop] > first)
        waste = room - padded[second[pairs]] - padded[third[pairs]]
        pairs = pairs[((waste >= 0) & (waste <= slack)).all(axis=1)]
        found.append(np.column_stack([np.full(len(pairs), first), second[pairs], third[pairs]]))
        if (total := total + len(pairs)) > MAX_FILLINGS or not in_time():
            return None
    return np.vstack(found)


def _cover(
    fillings: IntArray, waste: IntArray, slack: IntArray, items: int, in_time: Callable[[], bool]
) -> list[int] | None:
    """Search depth first, always for the item with the fewest fillings left."""
    start = np.arange(len(fillings)), np.arange(items + 1) == items, slack
    stack: list[tuple[IntArray, np.ndarray, IntArray, list[int]]] = [(*start, [])]
    while stack and in_time():
        left, covered, slack, chosen = stack.pop()
        if covered.all():
            return chosen
        taken = covered.copy()
        taken[items] = False
        left = left[~taken[fillings[left]].any(axis=1) & (waste[left] <= slack).all(axis=1)]
        members = fillings[left]
        ways = np.bincount(members.ravel(), minlength=items + 1)
        item = np.where(covered, len(fillings) + 1, ways).argmin()
        options = left[(members == item).any(axis=1)]
        # The filling whose items have the fewest other ways goes on the stack last.
        for at in options[np.argsort(-ways[fillings[options]].prod(axis=1))].tolist():
            after = covered.copy()
            after[fillings[at]] = True
            stack.append((left, after, slack - waste[at], [*chosen, at]))
    return None

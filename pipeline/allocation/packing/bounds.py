"""A number of bins that no packing can go below."""

import numpy as np

from pipeline.allocation.pool import IntArray

CLIQUE_ITEMS = 1000


def lower_bound(sizes: IntArray, capacity: IntArray) -> int:
    """`sizes` has a row for each item."""
    by_volume = max(
        -(-sum(column.tolist()) // int(room))
        for column, room in zip(sizes.T, capacity, strict=True)
    )
    # The other arguments need an item never to make room for another.
    plain = (sizes >= 0).all(axis=0)
    sizes, capacity = sizes[:, plain], capacity[plain]
    return max(min(1, len(sizes)), by_volume, _rounded(sizes, capacity), _apart(sizes, capacity))


def _rounded(sizes: IntArray, capacity: IntArray) -> int:
    """Fekete and Schepers' bound: volume, after rounding sizes to steps of a bin's k-th part."""
    best = 0
    for k in range(1, 21):
        steps, rest = np.divmod(sizes * (k + 1), capacity)
        volumes = np.where(rest == 0, steps * k, steps * (k + 1)).sum(axis=0)
        best = max(best, -(-int(volumes.max(initial=0)) // (k * (k + 1))))
    return best


def _apart(sizes: IntArray, capacity: IntArray) -> int:
    """The size of a set of items of which no two share a bin, found greedily."""
    sizes = sizes[np.argsort(-(sizes / capacity).sum(axis=1), kind="stable")[:CLIQUE_ITEMS]]
    clash = np.zeros((len(sizes), len(sizes)), bool)
    for column, room in zip(sizes.T, capacity, strict=True):
        clash |= column[:, None] > room - column
    np.fill_diagonal(clash, False)
    left, found = np.ones(len(sizes), bool), 0
    clashes = clash.sum(axis=1)
    while left.any():
        item = np.where(left, clashes, -1).argmax()
        clashes -= clash[left & ~clash[item]].sum(axis=0)
        left &= clash[item]
        found += 1
    return found

"""Bounds on the number of bins: one that no packing can go below, and a first packing."""

import numpy as np

from pipeline.allocation.ledger.host_arrays import IntArray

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


Bins = list[list[int]]

KINDS_AT_ONCE = 1000


def greedy(sizes: IntArray, capacity: IntArray) -> Bins:
    """Fill each bin with the items that have the largest dot product with its free room."""
    by_kind: dict[tuple[int, ...], list[int]] = {}
    for item, size in enumerate(sizes.tolist()):
        by_kind.setdefault(tuple(size), []).append(item)
    kinds = [by_kind[size] for size in sorted(by_kind)]
    # Many kinds are dealt into like lots, which keeps the time in proportion to their number.
    lots = -(-len(kinds) // KINDS_AT_ONCE)
    return [bin_ for lot in range(lots) for bin_ in _pack(kinds[lot::lots], sizes, capacity)]


def _pack(kinds: list[list[int]], sizes: IntArray, capacity: IntArray) -> Bins:
    shapes = sizes[[items[0] for items in kinds]].T.copy()
    shares = shapes / capacity[:, None] / capacity[:, None]
    stock = np.array([len(items) for items in kinds])
    bins = []
    while stock.any():
        room = capacity.copy()
        taken: dict[int, int] = {}
        while (fitting := (shapes <= room[:, None]).all(axis=0) & (stock > 0)).any():
            kind = int(np.where(fitting, room @ shares, -np.inf).argmax())
            room -= shapes[:, kind]
            stock[kind] -= 1
            taken[kind] = taken.get(kind, 0) + 1
        again = min(int(stock[kind]) // count for kind, count in taken.items())
        for kind, count in taken.items():
            stock[kind] -= again * count
        for _ in range(again + 1):
            bins.append([kinds[kind].pop() for kind, count in taken.items() for _ in range(count)])
    return bins

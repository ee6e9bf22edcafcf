"""A first packing, bin by bin."""

import numpy as np

from pipeline.allocation.pool import IntArray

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

"""Pack a set of tasks within a time limit."""

from collections.abc import Callable
from time import monotonic
from typing import NamedTuple

from pipeline.allocation.ledger.host_arrays import IntArray
from pipeline.allocation.packing.bounds import Bins, greedy, lower_bound
from pipeline.allocation.packing.repair import ever_fewer
from pipeline.allocation.packing.tight import tight_packing

TIGHT_SHARE = 0.3
"""The most of the time that goes on looking for a packing without waste."""


class Packing(NamedTuple):
    bins: Bins
    lower_bound: int


def pack(
    sizes: IntArray, capacity: IntArray, seconds: float, clock: Callable[[], float] = monotonic
) -> Packing:
    """`sizes` has a row for each item, and each fits an empty bin. It stops at the lower bound."""
    started = clock()

    def within(share: float) -> Callable[[], bool]:
        return lambda: clock() - started < seconds * share

    bins, bound = greedy(sizes, capacity), lower_bound(sizes, capacity)
    if len(bins) > bound:
        bins = tight_packing(sizes, capacity, bound, within(TIGHT_SHARE)) or bins
    better = ever_fewer(sizes, capacity, bins, within(1))
    while len(bins) > bound and (fewer := next(better, None)):
        bins = fewer
    return Packing(sorted(map(sorted, bins)), bound)

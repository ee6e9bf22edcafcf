"""Find the slow hosts and paths in one sparse matrix of comparable measurements.

A cell's cost is the logarithm of how slow it is, so a difference is a ratio. A slow host slows
nearly all of its own cells and one cell of each partner. A host's level is therefore the lower
quartile of its cells, which its slow partners do not move, even among three hosts. What the
levels do not explain is the path's. Only order statistics are used, so the result does not depend
on the order of the cells.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]

MIN_PARTNERS = 2
MIN_HOSTS = 3
MIN_CELLS = 3
HOST_SIGMAS = 4
PATH_SIGMAS = 5
MAD_TO_SIGMA = 1.4826
MAX_DISTANCE_EFFECT = math.log(2)


class SparseMatrix(NamedTuple):
    sources: Ints
    targets: Ints
    costs: Floats

    def where(self, kept: NDArray[np.bool_]) -> "SparseMatrix":
        return SparseMatrix(self.sources[kept], self.targets[kept], self.costs[kept])


class Slow(NamedTuple):
    """A host, or with a target, a path."""

    source: int
    target: int | None
    excess: float
    usual: float


def quantiles(groups: Ints, values: Floats, size: int, *shares: float) -> list[Floats]:
    """For each share, the value at it in each group, rounding down; NaN for an empty group."""
    by_value = np.argsort(values)
    ordered = np.append(values[by_value[np.argsort(groups[by_value], kind="stable")]], np.nan)
    counts = np.bincount(groups, minlength=size)
    starts = np.cumsum(counts) - counts
    return [
        ordered[np.where(counts > 0, starts + ((counts - 1) * share).astype(np.int64), -1)]
        for share in shares
    ]


def better_way(cells: SparseMatrix, size: int) -> SparseMatrix:
    """Give both ways between two hosts the cost of the better one."""
    pairs = np.minimum(cells.sources, cells.targets) * size + np.maximum(*cells[:2])
    distinct, groups = np.unique(pairs, return_inverse=True)
    return cells._replace(costs=quantiles(groups, cells.costs, len(distinct), 0)[0][groups])


def without_distance(cells: SparseMatrix, distances: Ints) -> SparseMatrix:
    """Take out what is usual for each number of switch tiers."""
    (usual,) = quantiles(distances, cells.costs, int(distances.max()) + 1, 0.5)
    effects = np.clip(usual - _middle(cells.costs), -MAX_DISTANCE_EFFECT, MAX_DISTANCE_EFFECT)
    return cells._replace(costs=cells.costs - effects[distances])


def slow_hosts(cells: SparseMatrix, size: int, least: float, *, may_be_far: bool) -> list[Slow]:
    """With `may_be_far`, a host that is as quick as any to its nearest partner is only far away."""
    sources, targets, costs = cells
    both_ways = np.r_[sources, targets], np.r_[targets, sources], np.r_[costs, costs]
    found: dict[int, Slow] = {}
    for own, others, values in (both_ways, (sources, targets, costs), (targets, sources, costs)):
        pairs = np.sort(own * size + others)
        partners = np.bincount(pairs[np.diff(pairs, prepend=-1) > 0] // size, minlength=size)
        known = partners >= MIN_PARTNERS
        if known.sum() < MIN_HOSTS:
            continue
        best, levels = quantiles(own, values, size, 0, 0.25)
        usual = _middle(levels[known])
        excess = levels - usual
        slow = known & (excess >= max(least, HOST_SIGMAS * _sigma(excess[known])))
        if may_be_far:
            slow &= best - _middle(best[known]) >= least / 2
        for host in np.flatnonzero(slow).tolist():
            found.setdefault(host, Slow(host, None, float(excess[host]), usual))
    return list(found.values())


def slow_paths(cells: SparseMatrix, size: int, least: float) -> list[Slow]:
    """The cells that are slow even beside the other cells of their source and of their target."""
    sources, targets, costs = cells
    if len(costs) < MIN_CELLS:
        return []
    usual = np.full(len(costs), _middle(costs))
    for ends in (sources, targets):
        (negated,) = quantiles(ends, -costs, size, 0.5)  # the upper median
        enough = np.bincount(ends, minlength=size) >= MIN_CELLS
        usual = np.maximum(usual, np.where(enough, -negated, -np.inf)[ends])
    excess = costs - usual
    slow = excess >= max(least, PATH_SIGMAS * _sigma(excess))
    columns = (column[slow].tolist() for column in (sources, targets, excess, usual))
    return [Slow(*row) for row in zip(*columns, strict=True)]


def _middle(values: Floats) -> float:
    middle = (len(values) - 1) // 2
    return float(np.partition(values, middle)[middle])


def _sigma(deviations: Floats) -> float:
    return MAD_TO_SIGMA * _middle(np.abs(deviations))

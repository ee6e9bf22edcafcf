"""Judge one matrix of comparable measurements, and say in words who is slow."""

import math
from collections.abc import Callable, Collection, Sequence
from itertools import chain
from typing import Literal, NamedTuple

import numpy as np

from pipeline.nettest import fit
from pipeline.nettest.figures import OWN_TOOL, PINGPONG
from pipeline.site.aliases import Host

Switches = Callable[[str, str], Sequence[str]]
"""A host's place in the switch tree, from its leaf upwards; empty if unknown."""
Metric = Literal["timeouts", "bandwidth", "latency"]

FINDINGS = {
    "timeouts": "network tests time out",
    "bandwidth": "network tests show low bandwidth",
    "latency": "network tests show high latency",
}
LOST = math.log(1000)
"""The cost of a probe that timed out, beside 0 for one that did not."""
WAKE_UP_US = 50
"""A TCP round trip varies by this much with the core that the kernel wakes the agent on."""
OUTDATED_BY_CELLS = 4
OUTDATED_AFTER_MS = 600_000
MAX_TIERS = 8


class Kind(NamedTuple):
    """What measurements must share to be compared."""

    metric: Metric
    source_cluster: str
    target_cluster: str
    tool: str
    transport: str
    test: str
    size_bytes: int
    participants: int = 0


class Cell(NamedTuple):
    source: int
    target: int
    at_ms: int
    cost: float


class Verdict(NamedTuple):
    """A slow host, or with a target, a slow path."""

    host: Host
    target: Host | None
    metric: Metric
    factor: float
    """How many times slower than usual it is."""

    @property
    def summary(self) -> str:
        """Without figures, so it stays the same while the fault lasts."""
        path = self.target and " and ".join(sorted((self.host[1], self.target[1])))
        return f"{FINDINGS[self.metric]} {f'between {path}' if path else 'with its partners'}"


def cost_of(metric: Metric, value: float) -> float:
    return math.log(value) if metric == "latency" else -math.log(max(value, 1e-3))


def value_of(metric: Metric, cost: float) -> float:
    return math.exp(cost if metric == "latency" else -cost)


def judge(
    kind: Kind, matrix: Collection[Cell], hosts: Sequence[Host], switches: Switches, factor: float
) -> list[Verdict]:
    """The cells name hosts by their index in `hosts`."""
    if len(matrix) < fit.MIN_CELLS:
        return []
    table = np.fromiter(chain.from_iterable(matrix), np.float64).reshape(-1, 4)
    if kind.metric == "timeouts" and not table[:, 3].any():
        return []
    numbers, ends = np.unique(table[:, :2].astype(np.int64), return_inverse=True)
    names = [hosts[number] for number in numbers.tolist()]
    sources, targets = ends.reshape(-1, 2).T
    cells = _current(fit.SparseMatrix(sources, targets, table[:, 3]), table[:, 2], len(names))
    if (kind.tool, kind.test) == (OWN_TOOL, PINGPONG):
        # A sweep measures each round trip from both ends, and noise only ever slows one.
        cells = fit.better_way(cells, len(names))
    may_be_far = False
    if kind.metric == "latency":
        distances = _distances(cells, [switches(*name) for name in names])
        cells, may_be_far = fit.without_distance(cells, distances), not distances.all()
    least = math.log(factor)
    slow = fit.slow_hosts(cells, len(names), least, may_be_far=may_be_far)
    blamed = np.isin(np.arange(len(names)), [finding.source for finding in slow])
    others = cells.where(~blamed[cells.sources] & ~blamed[cells.targets])
    slow += fit.slow_paths(others, len(names), least)
    if (kind.metric, kind.tool, kind.transport) == ("latency", OWN_TOOL, "tcp"):
        slow = [one for one in slow if math.exp(one.usual) * math.expm1(one.excess) >= WAKE_UP_US]
    return [
        Verdict(
            names[source],
            None if target is None else names[target],
            kind.metric,
            round(math.exp(excess), 2),
        )
        for source, target, excess, _ in slow
    ]


def _current(cells: fit.SparseMatrix, times_ms: fit.Floats, size: int) -> fit.SparseMatrix:
    """Drop a pair that is no longer tested, once either end has enough later results.

    Otherwise it would go on speaking for a host that has since recovered, or failed.
    """
    if np.ptp(times_ms) <= OUTDATED_AFTER_MS:
        return cells
    ends, times = np.r_[cells.sources, cells.targets], np.r_[times_ms, times_ms]
    counts = np.bincount(ends, minlength=size)
    in_order = times[np.lexsort((times, ends))]
    later_ms = in_order[np.maximum(np.cumsum(counts) - OUTDATED_BY_CELLS, 0)]
    oldest_ms = np.where(counts > OUTDATED_BY_CELLS, later_ms - OUTDATED_AFTER_MS, 0)
    return cells.where(times_ms >= np.maximum(oldest_ms[cells.sources], oldest_ms[cells.targets]))


def _distances(cells: fit.SparseMatrix, places: Sequence[Sequence[str]]) -> fit.Ints:
    """The tier at which each cell's ends meet, from 1 for one leaf; 0 if unknown."""
    numbers: dict[str, int] = {}
    tiers = np.full((len(places), MAX_TIERS + 1), -1)
    for row, place in enumerate(places):
        for tier, switch in enumerate(place[:MAX_TIERS]):
            tiers[row, tier] = numbers.setdefault(switch, len(numbers))
    ours, theirs = tiers[cells.sources], tiers[cells.targets]
    known = (ours[:, 0] >= 0) & (theirs[:, 0] >= 0)
    return np.where(known, (ours == theirs).argmax(axis=1) + 1, 0)

"""One cluster's hosts as arrays, so that a request looks at all of them at once.

Amounts are int64, a row for each resource and a column for each host. Every score is a whole
number or comes from element-wise arithmetic, so a placement is the same on every processor.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from pipeline.health.events import HostHealth
from pipeline.site.events import Placement
from pipeline.site.hostlists import natural_order
from pipeline.site.resources import Amounts

IntArray = NDArray[np.int64]
Mask = NDArray[np.bool_]
Scores = NDArray[np.float64]
Plan = dict[int, int]
"""How many instances go on each host, by its column."""
Path = tuple[int, float | None, float | None]
"""A host's column, and a round trip in microseconds and a bandwidth that it measured."""

MAX_LEVELS = 8
UNIT = 2**24
"""The length of a direction. The product of two is exact in a float64, in any order of sums."""
TIGHTNESS = 0.15
GPU_TIGHTNESS = 0.6
"""How much a fuller host is preferred. By the cosine alone, no host would stay whole."""


class HostArrays:
    def __init__(self, capacities: Mapping[str, Amounts]) -> None:
        self.names = sorted(capacities, key=natural_order)
        self.column = {name: at for at, name in enumerate(self.names)}
        size = len(self.names)
        offers = np.array([capacities[name] for name in self.names], np.int64).reshape(size, 4)
        self.capacity: IntArray = offers.T.copy()
        self.scale: list[int] = self.capacity.max(axis=1, initial=1).tolist()
        self.free: IntArray = np.zeros((4, size), np.int64)
        """Never below zero, and zero on a host that is not open."""
        self.directions: Scores = np.zeros((4, size))
        self.open: Mask = np.ones(size, bool)
        self.degraded: Mask = np.zeros(size, bool)
        self.health: dict[str, HostHealth] = {}

    def set_free(self, at: int, free: Sequence[int]) -> None:
        self.free[:, at] = free
        self.directions[:, at] = self._direction(free)

    def set_state(self, at: int, is_open: bool, health: HostHealth | None) -> None:
        self.open[at] = is_open
        if health and health is not (known := self.health.get(health.host)):
            if health.switches != (known.switches if known else []):
                vars(self).pop("tree", None)
            vars(self).pop("measurements", None)
            self.health[health.host] = health
            self.degraded[at] = health.status == "degraded"

    def _direction(self, amounts: Sequence[int]) -> tuple[float, float, float, float]:
        """RAM, CPU and GPUs as a vector of length UNIT, and a bonus for being little.

        Disk is left out: few jobs ask for any, and it would make every used host look askew.
        """
        scale = self.scale
        ram, cpu, gpus = amounts[0] / scale[0], amounts[2] / scale[2], amounts[3] / scale[3]
        length = math.sqrt(ram * ram + cpu * cpu + gpus * gpus)
        stretch = UNIT / (length or 1)
        bonus = UNIT * (1 - TIGHTNESS * length - GPU_TIGHTNESS * gpus)
        return ram * stretch // 1, cpu * stretch // 1, gpus * stretch // 1, bonus // 1

    def alignment(self, need: Amounts) -> Scores:
        """For each host, the cosine of demand and free resources, plus its bonus. Above zero."""
        scores: Scores = np.dot((*self._direction(need)[:3], UNIT), self.directions)
        return scores

    def plan_of(self, placements: Sequence[Placement]) -> Plan:
        """Without the hosts that the cluster no longer has."""
        return {self.column[one.host]: one.count for one in placements if one.host in self.column}

    def placements_of(self, plan: Plan) -> list[Placement]:
        return [Placement(host=self.names[at], count=plan[at]) for at in sorted(plan)]

    def leaf_of(self, at: int) -> str | None:
        health = self.health.get(self.names[at])
        return health.switches[0] if health and health.switches else None

    @cached_property
    def measurements(self) -> tuple[Scores, dict[str, list[Path]]]:
        """Each host's usual path, and the paths to each named host, whichever end measured them."""
        usual: list[Path] = []
        paths_to: dict[str, list[Path]] = defaultdict(list)
        for name, health in self.health.items():
            usual.append((self.column[name], health.rtt_us, health.bandwidth_bytes_per_s))
            for other in health.nearest:
                for start, end in ((name, other.host), (other.host, name)):
                    if (at := self.column.get(start)) is not None:
                        paths_to[end].append((at, other.rtt_us, other.bandwidth_bytes_per_s))
        return np.array(usual, float), paths_to

    @cached_property
    def tree(self) -> IntArray:
        """A number for the switch above each host, in a row for each level from the leaves up.

        Hosts whose place is not known share one leaf, and the last level holds every host.
        """
        paths = [self.health[name].switches if name in self.health else [] for name in self.names]
        depth = min(max(map(len, paths), default=0), MAX_LEVELS)
        tree = np.zeros((depth + 1, len(paths)), np.int64)
        for level in range(depth):
            numbers: dict[tuple[str, ...], int] = {}
            # A switch stands for its whole path to the top, so that each level nests in the next.
            above = (tuple(path[min(level, len(path) - 1) : depth]) for path in paths)
            tree[level] = [numbers.setdefault(path, len(numbers)) for path in above]
        return tree


def fits(free: IntArray, need: Sequence[int], among: Mask) -> Mask:
    """The hosts that can take `need` once."""
    for row, amount in enumerate(need):
        if amount:
            among = among & (free[row] >= amount)
    return among


def slots(free: IntArray, need: Amounts, among: Mask, most: int) -> IntArray:
    """How many instances each host can take, up to `most`."""
    counts: IntArray = among * most
    for row, amount in enumerate(need):
        if amount:
            np.minimum(counts, free[row] // amount, out=counts)
    return counts


def beside(level: IntArray, hosts: list[int]) -> Mask:
    """The hosts that are under the same switch as any of these, at one level of the tree."""
    switches = np.zeros(len(level), bool)
    switches[level[hosts]] = True
    return switches[level]


def take(amounts: IntArray, plan: Plan, need: Sequence[int]) -> None:
    amounts[:, list(plan)] -= np.outer(need, np.array(list(plan.values()), np.int64))

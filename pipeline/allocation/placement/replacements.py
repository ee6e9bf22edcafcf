"""Flag the allocations whose hosts went down, and propose where their instances could go."""

from collections.abc import Iterator

from pipeline.allocation.ledger.allocations import Ledger, sequence_of
from pipeline.allocation.ledger.bookings import Target
from pipeline.allocation.ledger.host_arrays import IntArray, take
from pipeline.allocation.placement.planner import FieldChanges, demand_of
from pipeline.allocation.placement.policies import place_beside
from pipeline.site.events import Allocation, Placement
from pipeline.site.resources import Amounts


def review(ledger: Ledger, suspects: set[str]) -> Iterator[tuple[Allocation, FieldChanges]]:
    """Yield what changes for the flagged, and for the suspects, whose hosts have changed."""
    proposals = _Proposals()
    allocations = (ledger.live[id_] for id_ in suspects | ledger.flagged)
    for allocation in sorted(allocations, key=sequence_of):
        down = ledger.hosts.lost(allocation) if allocation.id in suspects else allocation.down_hosts
        target = ledger.hosts.targets.get(allocation.ce or "")
        replacement = proposals.make(allocation, set(down), target) if down and target else []
        if (down, replacement) != (allocation.down_hosts, allocation.replacement):
            yield allocation, {"down_hosts": down, "replacement": replacement}


class _Proposals:
    """No room is proposed to two allocations."""

    def __init__(self) -> None:
        self._free: dict[str, IntArray] = {}
        self._hopeless: set[tuple[str, Amounts, int]] = set()

    def make(self, allocation: Allocation, down: set[str], target: Target) -> list[Placement]:
        pool, need = target.pool, allocation.need()
        count = sum(one.count for one in allocation.placements if one.host in down)
        if (shape := (target.ce, need.amounts(), count)) in self._hopeless:
            return []
        if target.cluster not in self._free:
            self._free[target.cluster] = pool.free.copy()
        free = self._free[target.cluster]
        # A proposal stands for as long as it fits, so that it does not change with every request.
        plan = pool.plan_of(allocation.replacement)
        stands = sum(plan.values()) == count and all(
            target.members[at] and spare >= amount * instances
            for at, instances in plan.items()
            for spare, amount in zip(free[:, at].tolist(), need.amounts(), strict=True)
        )
        if not stands:
            demand = demand_of(allocation, need)._replace(instances=count)
            kept = pool.plan_of([one for one in allocation.placements if one.host not in down])
            plan = place_beside(pool, free, target.members, demand, kept) or {}
        if not plan:
            self._hopeless.add(shape)
        take(free, plan, need.amounts())
        return allocation.replacement if stands else pool.placements_of(plan)

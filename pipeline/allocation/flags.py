"""Flag the allocations whose hosts went down, and propose where their instances could go."""

from collections.abc import Iterable, Iterator

import numpy as np

from pipeline.allocation.ledger import Ledger
from pipeline.allocation.planner import Changes, demand_of
from pipeline.allocation.policies import place_beside
from pipeline.allocation.pool import Ints, take
from pipeline.site.placements import Allocation, Placement


def review(ledger: Ledger, suspects: Iterable[str]) -> Iterator[tuple[Allocation, Changes]]:
    """Yield what changes for the suspects and the flagged. No room is proposed to two of them."""
    unproposed: dict[str, Ints] = {}
    ids = {id_ for id_ in (*suspects, *ledger.flagged) if id_ in ledger.live}
    for allocation in sorted((ledger.live[id_] for id_ in ids), key=lambda a: a.sequence or 0):
        down = ledger.hosts.lost(allocation)
        replacement = _replacement(ledger, allocation, down, unproposed) if down else []
        if (down, replacement) != (allocation.down_hosts, allocation.replacement):
            yield allocation, {"down_hosts": down, "replacement": replacement}


def _replacement(
    ledger: Ledger, allocation: Allocation, down: list[str], unproposed: dict[str, Ints]
) -> list[Placement]:
    if not (target := ledger.hosts.targets.get(allocation.ce or "")):
        return []
    pool, lost = target.pool, set(down)
    if target.cluster not in unproposed:
        unproposed[target.cluster] = pool.free.copy()
    free = unproposed[target.cluster]
    count = sum(one.count for one in allocation.placements if one.host in lost)
    demand = demand_of(allocation, allocation.need())._replace(instances=count)
    # A proposal stands for as long as it fits, so that it does not change with every request.
    plan = pool.plan_of(allocation.replacement)
    stands = sum(plan.values()) == count and all(
        target.members[at] and (free[:, at] >= np.multiply(demand.need, instances)).all()
        for at, instances in plan.items()
    )
    if not stands:
        kept = pool.plan_of([one for one in allocation.placements if one.host not in lost])
        plan = place_beside(pool, free, target.members, demand, kept) or {}
    take(free, plan, demand.need)
    return pool.placements_of(plan)

"""The words that explain a decision."""

from collections.abc import Sequence

from pipeline.allocation.ledger.bookings import Target
from pipeline.allocation.ledger.host_arrays import Plan, slots
from pipeline.site.events import Allocation, Policy
from pipeline.site.resources import Resource

NAMED_CES = 3


def why_there(
    target: Target, rank: float, passed: Sequence[Target], plan: Plan, policy: Policy
) -> str:
    pool = target.pool
    reason = f"{target.ce} ranks best ({rank + 0.0:g})"
    if passed:
        names = ", ".join(one.ce for one in passed[:NAMED_CES])
        more = f" and {len(passed) - NAMED_CES} more" if len(passed) > NAMED_CES else ""
        reason += f" after {names}{more}, which could not take it"
    reason += f"; the {policy} policy chose {_counted(len(plan), 'host', 'hosts')}"
    if len(plan) > 1 and all(pool.leaf_of(at) for at in plan):
        leaves = len({pool.leaf_of(at) for at in plan})
        reason += f" under {_counted(leaves, 'leaf switch', 'leaf switches')}"
    if degraded := sum(bool(pool.degraded[at]) for at in plan):
        reason += f", {degraded} of them degraded, as the others had no room"
    return reason


def why_never(asked: Allocation, targets: Sequence[Target], any_hosts: bool) -> str:
    if not any_hosts:
        return (
            "no hosts are known: list them under `clusters` in the configuration, or ingest sinfo"
        )
    if not targets:
        return "no CE with hosts matches the JDL; `gridtide rank --explain` says why"
    need, count = asked.need(), asked.count or 1
    rooms = (slots(t.pool.capacity, need.amounts(), t.members, count).sum() for t in targets)
    most, roomiest = max(zip(rooms, targets, strict=True), key=lambda pair: pair[0])
    if most:
        return f"it can never fit: {roomiest.ce} holds {most:,} × ({need}) at most, not {count:,}"
    offers = [target.pool.capacity[:, target.members].max(axis=1).tolist() for target in targets]
    largest = Resource(*map(max, zip(*offers, strict=True)))
    return f"it can never fit: no host has {need} (the most of each on any host: {largest})"


def _counted(count: int, one: str, several: str) -> str:
    return f"{count:,} {one if count == 1 else several}"

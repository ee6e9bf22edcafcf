"""Which hosts of a CE a request's instances go on. Every policy places all of them, or none."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from pipeline.allocation.ledger.host_arrays import (
    HostArrays,
    IntArray,
    Mask,
    Plan,
    Scores,
    beside,
    fits,
    slots,
)
from pipeline.site.events import Policy
from pipeline.site.resources import Amounts


class Demand(NamedTuple):
    need: Amounts
    instances: int
    policy: Policy = "aligned"
    turn: int = 0
    """Where round-robin starts."""
    near: Sequence[str] = ()
    data_bytes: int = 0


def place(pool: HostArrays, free: IntArray, among: Mask, demand: Demand) -> Plan | None:
    """Degraded hosts get only the instances that the others have no room for."""
    policy = POLICIES[demand.policy]
    if not pool.degraded.any():
        return policy(pool, free, among, demand)
    sound = among & ~pool.degraded
    if plan := policy(pool, free, sound, demand):
        return plan
    room = slots(free, demand.need, sound, demand.instances)
    rest = demand._replace(instances=demand.instances - int(room.sum()))
    if plan := policy(pool, free, among & pool.degraded, rest):
        return _plan(np.flatnonzero(room), room) | plan
    return None


def place_beside(
    pool: HostArrays, free: IntArray, among: Mask, demand: Demand, kept: Plan
) -> Plan | None:
    """Add instances to a job: on its own hosts, else under the lowest switch that it spans."""
    if kept and demand.policy == "aligned":
        for level in (np.arange(len(pool.names)), *pool.tree[:-1]):
            close = among & ~pool.degraded & beside(level, list(kept))
            if plan := aligned(pool, free, close, demand):
                return plan
    return place(pool, free, among, demand)


def aligned(pool: HostArrays, free: IntArray, among: Mask, demand: Demand) -> Plan | None:
    """One host if possible, else the fewest leaves under the lowest switch that has room.

    Among equals, it takes the hosts whose free resources are in the demand's proportions, so
    that none is left with, say, idle GPUs and no CPU to drive them; of those, the fuller ones.
    """
    need, count = demand.need, demand.instances
    whole = fits(free, [amount * count for amount in need], among)
    if whole.any():
        scores = pool.alignment(need)
        scores *= whole
        return {int(scores.argmax()): count}
    if count == 1 or (room := slots(free, need, among, count)).sum() < count:
        return None
    hosts = _under_fewest_switches(pool.tree, room, count)
    scores = pool.alignment(need)
    hosts = hosts[np.lexsort((-scores[hosts], -room[hosts]))]
    full = int(np.searchsorted(room[hosts].cumsum(), count))
    rest = count - int(room[hosts[:full]].sum())
    others = hosts[full:][room[hosts[full:]] >= rest]
    return _plan(hosts[:full], room) | {int(others[scores[others].argmax()]): rest}


def _under_fewest_switches(tree: IntArray, room: IntArray, count: int) -> IntArray:
    """The hosts with room on the chosen leaves."""
    leaf_room = np.bincount(tree[0], room)
    if leaf_room.max() >= count:
        leaf = np.where(leaf_room >= count, leaf_room, np.inf).argmin()
        return np.flatnonzero((tree[0] == leaf) & (room > 0))
    parents = np.zeros(len(leaf_room), np.int64)
    for level in tree[1:]:
        parents[tree[0]] = level
        totals = np.bincount(parents, leaf_room)
        if totals.max() >= count:
            break
    choices = (
        (_fewest(np.flatnonzero(parents == switch), leaf_room, count), totals[switch])
        for switch in np.flatnonzero(totals >= count)
    )
    leaves, _ = min(choices, key=lambda choice: (len(choice[0]), choice[1]))
    chosen = np.zeros(len(leaf_room), bool)
    chosen[leaves] = True
    return np.flatnonzero(chosen[tree[0]] & (room > 0))


def _fewest(leaves: IntArray, room: IntArray, count: int) -> IntArray:
    """The roomiest leaves, and for the last instances the tightest one that holds them."""
    leaves = leaves[np.argsort(-room[leaves], kind="stable")]
    full = int(np.searchsorted(room[leaves].cumsum(), count))
    enough = leaves[full:][room[leaves[full:]] >= count - room[leaves[:full]].sum()]
    return np.append(leaves[:full], enough[room[enough].argmin()])


def first_fit(pool: HostArrays, free: IntArray, among: Mask, demand: Demand) -> Plan | None:
    """Fill hosts in the order of their names."""
    return _fill(np.flatnonzero(fits(free, demand.need, among)), free, demand)


def best_fit(pool: HostArrays, free: IntArray, among: Mask, demand: Demand) -> Plan | None:
    """Fill the hosts that have the least free."""
    hosts = np.flatnonzero(fits(free, demand.need, among))
    spare = np.zeros(len(hosts))
    for amounts, scale in zip(free, pool.scale, strict=True):
        spare += amounts[hosts] / scale
    if len(hosts) > demand.instances:  # only so many can be needed, so sort no others
        close = spare <= np.partition(spare, demand.instances - 1)[demand.instances - 1]
        hosts, spare = hosts[close], spare[close]
    return _fill(hosts[np.argsort(spare, kind="stable")], free, demand)


def data_locality(pool: HostArrays, free: IntArray, among: Mask, demand: Demand) -> Plan | None:
    """Fill the hosts that fetch the data soonest."""
    hosts = np.flatnonzero(fits(free, demand.need, among))
    return _fill(by_distance(pool, hosts, demand.near, demand.data_bytes), free, demand)


def round_robin(pool: HostArrays, free: IntArray, among: Mask, demand: Demand) -> Plan | None:
    """Deal instances out one by one, passing over full hosts. Each request starts one further."""
    count = demand.instances
    hosts = np.flatnonzero(fits(free, demand.need, among))
    hosts = np.roll(hosts, -demand.turn)[:count]
    room = slots(free[:, hosts], demand.need, among[hosts], count)
    if room.sum() < count:
        return None
    dealt = np.zeros_like(room)
    while left := count - int(dealt.sum()):
        takers = np.flatnonzero(dealt < room)[:left]
        dealt[takers] = np.minimum(room[takers], dealt[takers] + left // len(takers))
    return dict(zip(hosts.tolist(), dealt.tolist(), strict=True))


def _fill(hosts: IntArray, free: IntArray, demand: Demand) -> Plan | None:
    """Fill hosts in turn. Each has room for at least one instance."""
    plan, left = {}, demand.instances
    for at in hosts[:left].tolist():
        spare = zip(free[:, at].tolist(), demand.need, strict=True)
        plan[at] = min([left, *(amount // need for amount, need in spare if need)])
        if not (left := left - plan[at]):
            return plan
    return None


def _plan(hosts: IntArray, room: IntArray) -> Plan:
    return dict(zip(hosts.tolist(), room[hosts].tolist(), strict=True))


POLICIES: dict[Policy, Callable[[HostArrays, IntArray, Mask, Demand], Plan | None]] = {
    "aligned": aligned,
    "best-fit": best_fit,
    "first-fit": first_fit,
    "round-robin": round_robin,
    "data-locality": data_locality,
}


def by_distance(
    pool: HostArrays, hosts: IntArray, near: Sequence[str], data_bytes: int
) -> IntArray:
    """Sort hosts by their measured time to fetch the data from the closest holder.

    Those never measured against a holder follow: first by the lowest switch that they share
    with one, then by their own usual latency and bandwidth.
    """
    usual, paths_to = pool.measurements
    paths = np.array([path for name in near for path in paths_to.get(name, ())], float)
    holders = [pool.column[name] for name in near if name in pool.column]
    fetch_s, usual_s = (_fetch_s(pool, some, data_bytes) for some in (paths, usual))
    fetch_s[holders] = -1
    apart = np.sum([~beside(level, holders) for level in pool.tree], axis=0)
    return hosts[np.lexsort((usual_s[hosts], apart[hosts], fetch_s[hosts]))]


def _fetch_s(pool: HostArrays, paths: Scores, data_bytes: int) -> Scores:
    """Each host's least round trip and transfer. Infinite if what matters was not measured."""
    hosts, rtt_us, bandwidth = paths.reshape(-1, 3).T
    seconds = rtt_us / 1e6
    if data_bytes:
        seconds = np.nan_to_num(seconds) + data_bytes / np.maximum(bandwidth, 1e-9)
    least = np.full(len(pool.names), np.inf)
    np.fmin.at(least, hosts.astype(np.int64), seconds)
    return least

"""What is booked on each host, and what that leaves free."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from pipeline.allocation.ledger.host_arrays import HostArrays, Mask
from pipeline.ranking.state.view import CeView
from pipeline.site.events import Allocation

Place = tuple[str, str]
"""A cluster and one of its hosts."""


class Target(NamedTuple):
    """A CE that has hosts."""

    ce: str
    cluster: str
    queue: str | None
    max_wall_s: float | None
    pool: HostArrays
    members: Mask


class HostBookings:
    def __init__(self, view: CeView) -> None:
        self._view = view
        self.pools: dict[str, HostArrays] = {}
        self.targets: dict[str, Target] = {}
        self.booked: dict[Place, list[int]] = {}
        self.holders: dict[Place, set[str]] = {}
        """The ids of the allocations on each host."""

    def lay_out(self, clusters: Iterable[str]) -> None:
        """Take these clusters' hosts and CEs from the view afresh."""
        clusters = set(clusters)
        for cluster in clusters:
            known = self._view.clusters.get(cluster)
            hosts = known.hosts if known else {}
            offers = {name: h.capacity.amounts() for name, h in hosts.items() if h.capacity}
            self.pools[cluster] = HostArrays(offers)
            for name in offers:
                self.refresh((cluster, name))
        targets = {}
        for ce in self._view.ces.values():
            if ce.cluster is None or not ce.hosts:
                continue
            pool = self.pools[ce.cluster]
            if ce.cluster not in clusters and ce.id in self.targets:
                members = self.targets[ce.id].members
            else:
                members = np.zeros(len(pool.names), bool)
                members[[pool.column[name] for name in ce.hosts]] = True
            targets[ce.id] = Target(ce.id, ce.cluster, ce.queue, ce.max_wall_s, pool, members)
        self.targets = targets

    def refresh(self, place: Place) -> None:
        """Take a host's health, and the scheduler's use of it, from the view afresh."""
        cluster, name = place
        if (pool := self.pools.get(cluster)) and (at := pool.column.get(name)) is not None:
            host = self._view.clusters[cluster].hosts[name]
            pool.set_state(at, host.status != "down", host.health)
            self._recount(place)

    def book(self, allocation: Allocation, sign: int) -> None:
        """Add an allocation's instances to their hosts, or with a sign of -1 take them off."""
        need = allocation.need().amounts()
        for placement in allocation.placements:
            place, count = (allocation.cluster or "", placement.host), sign * placement.count
            booked = self.booked.get(place, (0, 0, 0, 0))
            self.booked[place] = [b + count * n for b, n in zip(booked, need, strict=True)]
            if sign > 0:
                self.holders.setdefault(place, set()).add(allocation.id)
            else:
                self.holders[place].remove(allocation.id)
            self._recount(place)

    def could_book(self, allocation: Allocation) -> bool:
        """Whether its hosts hold it beside the other allocations, whatever runs on them."""
        pool, need = self.pools.get(allocation.cluster or ""), allocation.need().amounts()
        for one in allocation.placements:
            booked = self.booked.get((allocation.cluster or "", one.host), (0, 0, 0, 0))
            if not pool or one.host not in pool.column:  # it may be listed again
                if any(booked):
                    return False
                continue
            offer = pool.capacity[:, pool.column[one.host]].tolist()
            if any(b + one.count * n > o for b, n, o in zip(booked, need, offer, strict=True)):
                return False
        return True

    def taken(self, place: Place) -> Sequence[int]:
        """What is booked, and what the scheduler's other jobs use."""
        host = self._view.clusters[place[0]].hosts[place[1]]
        booked: Sequence[int] = self.booked.get(place, (0, 0, 0, 0))
        if not host.report and not host.jobs:
            return booked
        used = host.used.amounts()
        others = host.used_by_others(self.holders.get(place, ())).amounts()
        # A job may have taken more than was booked for it.
        return [max(b + o, u) for b, o, u in zip(booked, others, used, strict=True)]

    def _recount(self, place: Place) -> None:
        if (pool := self.pools.get(place[0])) and (at := pool.column.get(place[1])) is not None:
            offer = pool.capacity[:, at].tolist() if pool.open[at] else (0, 0, 0, 0)
            taken = self.taken(place)
            pool.set_free(at, [o - t if o > t else 0 for o, t in zip(offer, taken, strict=True)])

    def lost(self, allocation: Allocation) -> list[str]:
        """Its hosts that are down or gone. One that is drained still finishes its jobs."""
        cluster = self._view.clusters.get(allocation.cluster or "")

        def serves(name: str) -> bool:
            host = cluster.hosts.get(name) if cluster else None
            if not host or not host.capacity or (host.health and host.health.status == "down"):
                return False
            return not host.closed or any(
                job.allocation_id == allocation.id for job in host.jobs.values()
            )

        return [one.host for one in allocation.placements if not serves(one.host)]

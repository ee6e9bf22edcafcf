"""A host, from all that is known of it, and the pool of hosts behind a queue."""

from collections.abc import Container, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from statistics import median
from typing import Any, NamedTuple

from pipeline.health.events import HostHealth
from pipeline.ranking.events import HostReport, QueuedJob
from pipeline.site.hostlists import count_hosts, expand_hosts
from pipeline.site.resources import Resource


class Share(NamedTuple):
    """What one running job holds of one host."""

    resource: Resource
    allocation_id: str | None


class HostCounts(NamedTuple):
    hosts: int = 0
    down: int = 0
    degraded: int = 0
    millicores: int = 0
    open_millicores: int = 0
    free_millicores: int = 0


@dataclass(eq=False, slots=True)
class HostState:
    name: str
    configured: Resource | None = None
    report: HostReport | None = None
    health: HostHealth | None = None
    jobs: dict[str, Share] = field(default_factory=dict)
    pools: list["HostPool"] = field(default_factory=list)
    counted: HostCounts = field(default_factory=HostCounts)
    """What its pools' tallies hold of it."""

    @property
    def capacity(self) -> Resource | None:
        if self.configured or not (report := self.report) or not report.cpus:
            return self.configured
        millicores = round(report.cpus * 1000)
        return Resource(report.ram_bytes or 0, report.disk_bytes or 0, millicores, report.gpus or 0)

    @property
    def closed(self) -> str | None:
        return self.report.closed if self.report else None

    @property
    def status(self) -> str:
        return "down" if self.closed else self.health.status if self.health else "unknown"

    @property
    def used(self) -> Resource:
        return self.used_by_others(())

    def used_by_others(self, allocation_ids: Container[str | None]) -> Resource:
        """What the scheduler reports as used, less the jobs of these allocations."""
        ours = _sum(s.resource for s in self.jobs.values() if s.allocation_id in allocation_ids)
        listed = _sum(share.resource for share in self.jobs.values())
        stated = (0, 0, 0, 0)
        if report := self.report:
            millicores = round((report.used_cpus or 0) * 1000)
            stated = (report.used_ram_bytes or 0, 0, millicores, report.used_gpus or 0)
        # Hosts and jobs are listed at different moments, and either may know more.
        ram, disk, cores, gpus = (
            max(a, b) - c for a, b, c in zip(stated, listed, ours, strict=True)
        )
        return Resource(ram, disk, cores, gpus)

    def tally(self) -> HostCounts:
        status, capacity = self.status, self.capacity
        millicores = capacity.millicores if capacity else 0
        if status == "down":
            return HostCounts(1, 1, 0, millicores)
        free = max(millicores - self.used.millicores, 0) if self.report or self.jobs else millicores
        return HostCounts(1, 0, int(status == "degraded"), millicores, millicores, free)

    def layout_key(self) -> tuple[Any, ...]:
        """What decides which CEs it is in, and what they say of their hosts."""
        report = self.report
        return self.capacity, report and (report.queues, report.attributes)


def _sum(resources: Iterable[Resource]) -> list[int]:
    return [
        sum(column) for column in zip((0, 0, 0, 0), *map(Resource.amounts, resources), strict=True)
    ]


def host_count(job: QueuedJob) -> int:
    """How many hosts a running job names."""
    if job.state != "running":
        return 0
    hosts = job.hosts or ""
    return len(job.host_cpus) or (count_hosts(hosts) if "[" in hosts else hosts.count(",") + 1)


def shares_of(job: QueuedJob, among: Container[str]) -> tuple[dict[str, Share], bool]:
    """A running job's shares of some hosts, and whether it has others.

    Memory and GPUs are taken to follow its cores.
    """
    try:
        names = [] if job.host_cpus else expand_hosts(job.hosts or "")
    except ValueError:
        names = []
    cpus = job.host_cpus or dict.fromkeys(names, job.cpus / max(len(names), 1))
    total = sum(cpus.values())

    def share(cores: float) -> Share:
        part = cores / total if total else 1 / len(cpus)
        ram, gpus = round((job.ram_bytes or 0) * part), round((job.gpus or 0) * part)
        return Share(Resource(ram, 0, round(cores * 1000), gpus), job.allocation_id)

    shares = {cores: share(cores) for cores in set(cpus.values())}
    found = {name: shares[cores] for name, cores in cpus.items() if name in among}
    return found, len(found) < len(cpus)


class HostPool:
    """The hosts behind one queue, or behind a whole cluster."""

    def __init__(self, queue: str, hosts: list[HostState]) -> None:
        self.queue = queue
        self.hosts = hosts
        self.names = tuple(host.name for host in hosts if host.capacity)
        counted = (host.counted for host in hosts)
        self.tally = HostCounts(*map(sum, zip(*counted, strict=True)))
        self._medians: dict[str, float | None] = {}
        for host in hosts:
            host.pools.append(self)

    def recount(self, old: HostCounts, new: HostCounts) -> None:
        self.tally = HostCounts(*(t - o + n for t, o, n in zip(self.tally, old, new, strict=True)))
        self._medians.clear()

    def measured(self, what: str) -> float | None:
        """The median over its hosts of one of the measurements in their health."""
        if what not in self._medians:
            values = (getattr(host.health, what) for host in self.hosts if host.health)
            known = [value for value in values if value is not None]
            self._medians[what] = median(known) if known else None
        return self._medians[what]

    @cached_property
    def kinds(self) -> list[tuple[HostState, int]]:
        """One host of each kind, with how many there are of it, the commonest first."""
        kinds: dict[tuple[Resource, str], list[HostState]] = {}
        for host in self.hosts:
            if capacity := host.capacity:
                attributes = repr(host.report and host.report.attributes)
                kinds.setdefault((capacity, attributes), []).append(host)
        return sorted(((hosts[0], len(hosts)) for hosts in kinds.values()), key=lambda k: -k[1])

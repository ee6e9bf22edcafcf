"""Questions that `fabric.changes` answers alone, so that no consumer need have run."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from concurrent.futures import Executor

from pipeline.fabric import exports
from pipeline.fabric.events import CHANGES, announced, describe
from pipeline.fabric.history import fabric_names, rebuild
from pipeline.fabric.results import AcceptedChange, FabricState, FabricTotals
from pipeline.fabric.topology import Topology
from pipeline.fabric.tracker import Tracker
from pipeline.site.aliases import Aliases, fabric_of
from pipeline.site.clusters import SiteConfig
from streams.clock import now_ms
from streams.errors import BadArgument, BadInput
from streams.log.protocols import Log


class Fabrics:
    """A site's fabrics, or one cluster's."""

    def __init__(self, log: Log, site: SiteConfig, cluster: str | None, threads: Executor) -> None:
        self._log, self._site, self._cluster, self._threads = log, site, cluster, threads
        self._aliases = Aliases(site)
        self.named = cluster and fabric_of(site, cluster)

    async def _topology(self, fabric: str, at_ms: int | None = None) -> Topology:
        [held] = await self._log.bounds(CHANGES)
        return await rebuild(self._log, fabric, held, at_ms, self._threads)

    async def _all(self, at_ms: int | None = None) -> dict[str, Topology]:
        names = [self.named] if self.named else await fabric_names(self._log)
        return {name: await self._topology(name, at_ms) for name in names}

    async def one(self, at_ms: int | None = None) -> tuple[str, Topology]:
        """The cluster's fabric, or else the only one."""
        if not (names := await fabric_names(self._log)):
            raise BadInput(
                "no fabric is known; load one with `gridtide ingest DUMP` "
                "or `gridtide fabric discover`"
            )
        if not self.named and len(names) > 1:
            raise BadArgument("cluster", f"say which fabric; they are {', '.join(names)}")
        if (name := self.named or names[0]) not in names:
            raise BadInput(f"nothing is known of fabric {name}, only of {', '.join(names)}")
        if not (topology := await self._topology(name, at_ms)).nodes:
            raise BadInput(f"nothing is known of fabric {name} at that time")
        return name, topology

    async def totals(self, at_ms: int | None) -> FabricTotals:
        each = [
            FabricState(fabric=name, at_ms=min(topology.at_ms or 0, now_ms()), **topology.counts())
            for name, topology in (await self._all(at_ms)).items()
            if topology.nodes
        ]
        sums = {name: sum(getattr(one, name) for one in each) for name in Topology().counts()}
        return FabricTotals(**sums, fabrics=each)

    async def guids_of(self, wanted: str) -> set[str]:
        """The nodes that a host's name, a node's name or a GUID means."""
        spelt = wanted.lower()
        host = self._aliases.resolve(spelt)[1]
        guids = {
            node.guid
            for topology in (await self._all()).values()
            for node in topology.nodes.values()
            if spelt in (node.name.lower(), node.description.lower())
            or spelt.removeprefix("0x").zfill(16) == node.guid
            or (node.host and self._aliases.resolve(node.host.lower())[1] == host)
        }
        if not guids:
            raise BadInput(f"no host, switch or GUID on the fabric is called {wanted}")
        return guids

    async def accept(self, hosts: Collection[str], *, publish: bool) -> list[AcceptedChange]:
        """Take what is down or slow now as meant: for some hosts, or for the whole fabric."""
        fabric, topology = await self.one()
        names = set(self._names_of(fabric, topology, hosts)) if hosts else None
        records = Tracker(fabric, topology).accept(now_ms(), names)
        if publish:
            await self._log.publish(CHANGES.encode(records))
        return [AcceptedChange(kind=one.kind, summary=describe(one)) for one in announced(records)]

    def topology_conf(self, fabric: str, topology: Topology, hosts: Collection[str]) -> str:
        """It leaves out the hosts that Slurm lacks."""
        aliases, named = self._aliases, self._owned(fabric, topology, hosts)
        listed = [(name, host) for name, owner, host in named if aliases.lists(owner, host)]
        listed += [
            (name, host)
            for name, owner, host in named
            if not aliases.hosts_of(owner) and (owner in self._site.clusters or not listed)
        ]
        path_of = topology.tree.path_of
        paths = {host: path for name, host in reversed(listed) if (path := path_of(name))}
        if not paths:
            raise BadInput(
                f"fabric {fabric} names no configured host; `gridtide status` lists both"
            )
        return exports.topology_conf(paths.items())

    def adapters(
        self, fabric: str, topology: Topology, hosts: Collection[str]
    ) -> Mapping[str, set[str]]:
        """Their GUIDs, by the scheduler's name for the host."""
        adapters = defaultdict(set)
        for name, _, host in self._owned(fabric, topology, hosts):
            adapters[host].update(topology.tree.adapters[name])
        return adapters

    def _owned(
        self, fabric: str, topology: Topology, hosts: Collection[str]
    ) -> list[tuple[str, str, str]]:
        """Each host's name on the fabric, its cluster, and its name there."""
        ours = self._cluster if self._cluster in self._site.clusters else None
        return [
            (name, owner, host)
            for name in self._names_of(fabric, topology, hosts)
            for owner, host in self._aliases.on_fabric(fabric, name)
            if ours in (None, owner)
        ]

    def _names_of(self, fabric: str, topology: Topology, hosts: Collection[str]) -> list[str]:
        """The fabric's names for some hosts, or for all."""
        if not hosts:
            return sorted(topology.tree.adapters)
        spelt = defaultdict(set)
        for name in topology.tree.adapters:
            for _, host in self._aliases.on_fabric(fabric, name):
                spelt[host.lower()].add(name)
        wanted = {asked: self._aliases.on_fabric(fabric, asked)[0][1].lower() for asked in hosts}
        if unknown := [asked for asked, host in wanted.items() if host not in spelt]:
            raise BadInput(f"fabric {fabric} has no host called {unknown[0]}")
        return sorted(set().union(*(spelt[host] for host in wanted.values())))

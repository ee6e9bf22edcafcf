"""What one fabric says of each of its hosts, kept up to date change by change."""

from collections import defaultdict
from collections.abc import Callable
from math import fsum
from typing import NamedTuple

from pipeline.fabric import events
from pipeline.fabric.parts import Link, Port, gbps
from pipeline.fabric.tree import Tree
from pipeline.health.events import HostStatus
from pipeline.health.fabrics import StoredFabric
from pipeline.health.faults import Condition, Fault, FaultInterval, few, overall
from pipeline.health.trunks import FULL_UPLINK, UplinkState, assess_trunks, cable_text, link_fault
from pipeline.site.aliases import Host

_KINDS = {"down": "host_down", "degraded": "host_degraded"}


class PortState(NamedTuple):
    """One port of a host."""

    status: HostStatus
    usual_gbps: float | None
    share: float
    problem: str | None = None
    """What is wrong with the port itself, or its cable."""
    uplink: UplinkState = FULL_UPLINK
    switch: str | None = None
    narrow: str | None = None
    """How its link falls short of its peers. It may be meant, so it leaves the status alone."""


_UP_WITHOUT_LINK = PortState("healthy", None, 1)


class Conditions:
    """An adapter that names no host stands alone under its GUID, so that it has an alert too."""

    def __init__(
        self, stored: StoredFabric, owners: Callable[[str], list[Host]], uplink_loss: float
    ) -> None:
        self.stored = stored
        self.owners = owners
        self.hosts: dict[str, Condition] = {}
        self.faults: dict[str, Fault] = {}
        self.tree: Tree | None = None
        self.work = 0
        """How many nodes, ports and affected hosts the last `settle` went through."""
        self._degraded_at = 1 - uplink_loss + 1e-9
        self._affected: dict[str, set[str]] = defaultdict(set)
        self._uplinks: dict[str, UplinkState] = {}
        self._trunk_faults: list[Fault] = []
        self._reported: dict[str, set[Port]] = defaultdict(set)
        self._reporters: dict[Port, str] = {}
        self._known: set[str] = set()
        self._stale: set[str] = set()
        self._trunks_stale = False

    def take(self, record: events.FabricRecord, encoded: bytes) -> bool:
        """Apply a record, and say whether it is a change worth listing."""
        if isinstance(record, events.PortChange):
            port = Port(record.guid, record.port)
            self._drop_report(port)
            changed = self.stored.report(record)
            if port in self.stored.local:
                self._add_report(port)
            return changed
        for port in self.stored.take(record, encoded):
            self._drop_report(port)
        self._notice(record)
        return isinstance(record, events.Change)

    def _notice(self, record: events.FabricRecord) -> None:
        match record:
            case events.LinkChange():
                guids = [record.a.guid, record.b.guid]
            case events.NodeChange():
                guids = [record.guid, *self.stored.topology.peers_of(record.guid)]
            case events.RegionChange():
                guids = record.nodes
                self._trunks_stale = True
            case _:
                return  # a checkpoint shows as a new tree
        nodes = self.stored.topology.nodes
        ends = [guid for guid in guids if guid in nodes and nodes[guid].kind != "switch"]
        self._trunks_stale |= not ends
        for guid in ends:
            self._mark_stale(guid)

    def _mark_stale(self, guid: str) -> None:
        self._stale.add(self.stored.topology.nodes[guid].host or guid)
        self._stale.update(filter(None, map(self._reporters.get, self.stored.local_ports(guid))))

    def _add_report(self, port: Port) -> None:
        """A host's report goes under the fabric's name for it, if the fabric has one."""
        node = self.stored.topology.nodes.get(port.guid)
        if node and node.kind == "switch":
            return
        name = self._reporters[port] = (node and node.host) or self.stored.local[port].host
        self._reported[name].add(port)
        self._stale.update((name, port.guid))

    def _drop_report(self, port: Port) -> None:
        if name := self._reporters.pop(port, None):
            self._reported[name].discard(port)
            self._stale.update((name, port.guid))

    def settle(self) -> tuple[set[str], dict[str, FaultInterval | None]]:
        """Return the hosts whose condition changed, and the faults that may have."""
        topology = self.stored.topology
        touched: set[str] = set()
        self.work = 0
        if self.tree is not topology.tree:
            self._start_over()
        if self._trunks_stale:
            touched |= self._settle_trunks()
        changed = set()
        for name in self._stale:
            old = self.hosts.pop(name, None)
            new, own = self._assess(name)
            if new:
                self.hosts[name] = new
            for id_ in (self._id("host", name), self._id("narrow", name)):
                if own.get(id_) != self.faults.pop(id_, None):
                    touched.add(id_)
            self.faults |= own
            if new != old:
                changed.add(name)
                before, after = (set(c.faults if c else ()) for c in (old, new))
                for fault in before ^ after:
                    self._affected[fault] ^= {name}
                    touched.add(fault)
        self._stale, self._trunks_stale = set(), False
        return changed, {id_: self._interval(id_) for id_ in touched}

    def _id(self, prefix: str, name: str) -> str:
        return f"{prefix}/{self.stored.name}/{name}"

    def _interval(self, id_: str) -> FaultInterval | None:
        if id_ not in self.faults:
            self._affected.pop(id_, None)
            return None
        self.work += len(self._affected[id_]) // 10
        return self.faults[id_], [host for n in self._affected[id_] for host in self.owners(n)]

    def _start_over(self) -> None:
        topology = self.stored.topology
        self.tree = topology.tree
        for port in self.stored.local:
            self._drop_report(port)
            self._add_report(port)
        known = {n.host or n.guid for n in topology.nodes.values() if n.kind != "switch"}
        self.work += len(topology.nodes) + len(self.stored.local)
        self._stale |= known | self._known
        self._known, self._trunks_stale = known, True

    def _settle_trunks(self) -> set[str]:
        topology = self.stored.topology
        faults, uplinks = assess_trunks(self.stored.name, topology)
        trunks = (topology.tree.trunks[guid] for guid in uplinks)
        self.work += len(topology.faulty) + len(topology.unreachable) + sum(map(len, trunks)) // 4
        for guid in uplinks.keys() | self._uplinks.keys():
            if uplinks.get(guid) != self._uplinks.get(guid):
                for far in topology.peers_of(guid):
                    if far not in topology.tree.switches:
                        self._mark_stale(far)
        touched = {fault.id for fault in set(faults) ^ set(self._trunk_faults)}
        for fault in self._trunk_faults:
            del self.faults[fault.id]
        self.faults |= {fault.id: fault for fault in faults}
        self._trunk_faults, self._uplinks = faults, uplinks
        return touched

    def _assess(self, name: str) -> tuple[Condition | None, dict[str, Fault]]:
        """A host's condition, and the faults of its own ports, by id."""
        topology = self.stored.topology
        tree = topology.tree
        is_host = name in tree.adapters or bool(self._reported.get(name))
        guids = tree.adapters.get(name, [])
        if not is_host:
            node = topology.nodes.get(name)
            if not node or node.kind == "switch" or node.host or self.stored.local_ports(name):
                return None, {}
            guids = [name]
        ports = {link.near(guid) for guid in guids for link in topology.links_of(guid)}
        ports.update(self._reported.get(name, ()))
        states = [self._port_state(port, topology.link_at(port)) for port in sorted(ports)]
        self.work += len(states)
        path = tree.path_of(name)
        if not states:
            return Condition("unknown", path, 1.0, ("it has no cable",)) if is_host else None, {}
        if all(p.uplink is FULL_UPLINK and not (p.problem or p.narrow) for p in states):
            return Condition("healthy", path) if is_host else None, {}

        status = overall(p.status for p in states)
        fastest = max(p.usual_gbps or 1 for p in states)
        weights = [p.usual_gbps or fastest for p in states]
        left = (w * p.share * p.uplink.capacity for w, p in zip(weights, states, strict=True))
        exact = fsum(left) / fsum(weights)
        capacity = min(round(exact, 2), 0.99 if exact < 1 and status != "healthy" else 1.0)
        affected = [p for p in states if capacity < 1 or p.uplink.outage]
        above = sorted({fault for p in affected for fault in p.uplink.faults})
        found = self._own_fault(name, is_host, states), self._narrow_fault(name, is_host, states)
        own = {fault.id: fault for fault in found if fault}
        reasons = [p.problem for p in states if p.problem] + [f.summary for f in above]
        reasons += [p.narrow for p in states if p.narrow]
        faults = (*(fault.id for fault in above), *own)
        return Condition(status, path, capacity, few(reasons), faults) if is_host else None, own

    def _own_fault(self, name: str, is_host: bool, states: list[PortState]) -> Fault | None:
        """One for all that is known to be wrong."""
        if not (faulty := [p for p in states if p.problem]):
            return None
        status = overall(p.status if p.problem else "healthy" for p in states)
        kind = _KINDS.get(status, "host_silent")
        summary = str(faulty[0].problem)
        if len(faulty) > 1:
            summary += f", and {len(faulty) - 1} more of its {len(states)} ports have faults"
        if is_host:
            state = f"is {status}" if status in _KINDS else "is silent"
            summary = f"{self.owners(name)[0][1]} {state}: {summary}"
        else:
            kind = kind.replace("host", "link")
        switches = tuple(sorted({p.switch for p in faulty if p.switch}))
        return Fault(self._id("host", name), kind, summary, self.stored.name, switches)

    def _narrow_fault(self, name: str, is_host: bool, states: list[PortState]) -> Fault | None:
        if not (narrow := [p for p in states if p.narrow]):
            return None
        summary = str(narrow[0].narrow)
        if len(narrow) > 1:
            summary += f", and {len(narrow) - 1} more of its {len(states)} links are narrow"
        if is_host:
            summary = f"{self.owners(name)[0][1]} may have a bad cable: {summary}"
        switches = tuple(sorted({p.switch for p in narrow if p.switch}))
        return Fault(self._id("narrow", name), "link_narrow", summary, self.stored.name, switches)

    def _port_state(self, port: Port, link: Link | None) -> PortState:
        topology = self.stored.topology
        local = self.stored.local.get(port)
        reported = None
        if local and not local.up:
            reported = f"port {local.device or port.guid}[{port.number}] is down, says the host"
        if not link:
            return PortState("down", None, 0, reported) if reported else _UP_WITHOUT_LINK
        switch = link.far(port.guid).guid
        uplink = self._uplinks.get(switch, FULL_UPLINK)
        status: HostStatus = "degraded" if uplink.capacity <= self._degraded_at else "healthy"
        share, problem = link.share, None
        if link[:2] in topology.faulty:
            status, problem = "degraded", f"{cable_text(topology, link.ends)} {link_fault(link)[1]}"
        if uplink.outage == "cut_off":
            status, share, problem = "down", 0, None  # the switch is the cause
        elif reported or not link.up:
            status, share, problem = "down", 0, problem or reported
        elif uplink.outage:
            status = "unknown"
        elif port.guid in topology.unreachable:
            status, problem = "unknown", f"{topology.name(port.guid)} does not answer"
        usual_gbps, narrow = gbps(link.usual_rate), None
        if (peer_rate := topology.peer_rate(link)) and usual_gbps and share:
            cable = cable_text(topology, link.ends)
            narrow = f"{cable} runs at {link.rate}, its peers on that switch at {peer_rate}"
            usual_gbps, share = gbps(peer_rate), link._replace(usual_rate=peer_rate).share
        return PortState(status, usual_gbps, share, problem, uplink, switch, narrow)

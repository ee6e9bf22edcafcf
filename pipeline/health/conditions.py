"""What one fabric says of each of its hosts, kept up to date change by change."""

from collections import defaultdict
from collections.abc import Callable
from math import fsum
from typing import NamedTuple

from pipeline.fabric.events import Change, LinkChange, NodeChange, PortChange, Record, RegionChange
from pipeline.fabric.parts import Link, Port, gbps
from pipeline.fabric.tree import Tree
from pipeline.health.fabrics import KeptFabric
from pipeline.health.faults import Condition, Fault, Spell, Status, few, overall
from pipeline.health.trunks import SOUND, Footing, ailment, assess_trunks, cable_text
from pipeline.site.aliases import Host

_KINDS = {"down": "host_down", "degraded": "host_degraded"}


class Way(NamedTuple):
    """One port of a host."""

    status: Status
    usual_gbps: float | None
    share: float
    complaint: str | None = None
    """What is wrong with the port itself, or its cable."""
    footing: Footing = SOUND
    switch: str | None = None


class Conditions:
    """An adapter that names no host stands alone under its GUID, so that it has an alert too."""

    def __init__(
        self, kept: KeptFabric, owners: Callable[[str], list[Host]], uplink_loss: float
    ) -> None:
        self.kept = kept
        self.owners = owners
        self.hosts: dict[str, Condition] = {}
        self.faults: dict[str, Fault] = {}
        self.tree: Tree | None = None
        self._least_sound = 1 - uplink_loss + 1e-9
        self._felt_by: dict[str, set[str]] = defaultdict(set)
        self._footings: dict[str, Footing] = {}
        self._trunk_faults: list[Fault] = []
        self._reported: dict[str, set[Port]] = defaultdict(set)
        self._reporters: dict[Port, str] = {}
        self._known: set[str] = set()
        self._stale: set[str] = set()
        self._trunks_stale = False

    def take(self, record: Record, encoded: bytes) -> bool:
        """Apply a record, and say whether it is a change worth listing."""
        if isinstance(record, PortChange):
            port = Port(record.guid, record.port)
            self._drop_report(port)
            changed = self.kept.report(record)
            if port in self.kept.local:
                self._add_report(port)
            return changed
        for port in self.kept.take(record, encoded):
            self._drop_report(port)
        self._notice(record)
        return isinstance(record, Change)

    def _notice(self, record: Record) -> None:
        match record:
            case LinkChange():
                guids = [record.a.guid, record.b.guid]
            case NodeChange():
                links = self.kept.topology.links_of(record.guid)
                guids = [record.guid, *(link.far(record.guid).guid for link in links)]
            case RegionChange():
                guids = record.nodes
                self._trunks_stale = True
            case _:
                return  # a checkpoint shows as a new tree
        nodes = self.kept.topology.nodes
        ends = [guid for guid in guids if guid in nodes and nodes[guid].kind != "switch"]
        self._trunks_stale |= not ends
        for guid in ends:
            self._doubt(guid)

    def _doubt(self, guid: str) -> None:
        self._stale.add(self.kept.topology.nodes[guid].host or guid)
        self._stale.update(filter(None, map(self._reporters.get, self.kept.local_ports(guid))))

    def _add_report(self, port: Port) -> None:
        """A host's report goes under the fabric's name for it, if the fabric has one."""
        node = self.kept.topology.nodes.get(port.guid)
        if node and node.kind == "switch":
            return
        name = self._reporters[port] = (node and node.host) or self.kept.local[port].host
        self._reported[name].add(port)
        self._stale.update((name, port.guid))

    def _drop_report(self, port: Port) -> None:
        if name := self._reporters.pop(port, None):
            self._reported[name].discard(port)
            self._stale.update((name, port.guid))

    def settle(self) -> tuple[set[str], dict[str, Spell | None]]:
        """Return the hosts whose condition changed, and the faults that may have."""
        topology = self.kept.topology
        touched: set[str] = set()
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
            id_ = f"host/{self.kept.name}/{name}"
            if own != self.faults.pop(id_, None):
                touched.add(id_)
            if own:
                self.faults[id_] = own
            if new != old:
                changed.add(name)
                before, after = (set(c.faults if c else ()) for c in (old, new))
                for fault in before ^ after:
                    self._felt_by[fault] ^= {name}
                    touched.add(fault)
        self._stale, self._trunks_stale = set(), False
        return changed, {id_: self._spell(id_) for id_ in touched}

    def _spell(self, id_: str) -> Spell | None:
        if id_ not in self.faults:
            self._felt_by.pop(id_, None)
            return None
        return self.faults[id_], [host for n in self._felt_by[id_] for host in self.owners(n)]

    def _start_over(self) -> None:
        topology = self.kept.topology
        self.tree = topology.tree
        for port in self.kept.local:
            self._drop_report(port)
            self._add_report(port)
        known = {n.host or n.guid for n in topology.nodes.values() if n.kind != "switch"}
        self._stale |= known | self._known
        self._known, self._trunks_stale = known, True

    def _settle_trunks(self) -> set[str]:
        topology = self.kept.topology
        faults, footings = assess_trunks(self.kept.name, topology)
        for guid in footings.keys() | self._footings.keys():
            if footings.get(guid) != self._footings.get(guid):
                for link in topology.links_of(guid):
                    if (far := link.far(guid).guid) not in topology.tree.switches:
                        self._doubt(far)
        touched = {fault.id for fault in set(faults) ^ set(self._trunk_faults)}
        for fault in self._trunk_faults:
            del self.faults[fault.id]
        self.faults |= {fault.id: fault for fault in faults}
        self._trunk_faults, self._footings = faults, footings
        return touched

    def _assess(self, name: str) -> tuple[Condition | None, Fault | None]:
        """A host's condition, and one fault for all that is wrong with its own ports."""
        topology = self.kept.topology
        tree = topology.tree
        is_host = name in tree.adapters or bool(self._reported.get(name))
        guids = tree.adapters.get(name, [])
        if not is_host:
            node = topology.nodes.get(name)
            if not node or node.kind == "switch" or node.host or self.kept.local_ports(name):
                return None, None
            guids = [name]
        ports = {link.near(guid) for guid in guids for link in topology.links_of(guid)}
        ports.update(self._reported.get(name, ()))
        ways = [self._way(port, topology.link_at(port)) for port in sorted(ports)]
        path = tree.path_of(name)
        if not ways:
            return Condition("unknown", path, 1.0, ("it has no cable",)) if is_host else None, None
        if all(way.footing is SOUND and not way.complaint for way in ways):
            return Condition("healthy", path) if is_host else None, None

        status = overall(way.status for way in ways)
        weights = [way.usual_gbps or max(w.usual_gbps or 1 for w in ways) for way in ways]
        left = (w * way.share * way.footing.capacity for w, way in zip(weights, ways, strict=True))
        exact = fsum(left) / fsum(weights)
        capacity = min(round(exact, 2), 0.99 if exact < 1 and status != "healthy" else 1.0)
        felt = [w for w in ways if capacity < 1 or w.footing.outage]
        above = sorted({fault for way in felt for fault in way.footing.faults})
        own = self._own_fault(name, is_host, ways)
        reasons = [*(way.complaint for way in ways if way.complaint), *(f.summary for f in above)]
        faults = tuple(fault.id for fault in (*above, own) if fault)
        return Condition(status, path, capacity, few(reasons), faults) if is_host else None, own

    def _own_fault(self, name: str, is_host: bool, ways: list[Way]) -> Fault | None:
        if not (ailing := [way for way in ways if way.complaint]):
            return None
        status = overall(way.status if way.complaint else "healthy" for way in ways)
        kind = _KINDS.get(status, "host_silent")
        summary = str(ailing[0].complaint)
        if len(ailing) > 1:
            summary += f", and {len(ailing) - 1} more of its {len(ways)} ports have faults"
        if is_host:
            state = f"is {status}" if status in _KINDS else "is silent"
            summary = f"{self.owners(name)[0][1]} {state}: {summary}"
        else:
            kind = kind.replace("host", "link")
        switches = tuple(sorted({way.switch for way in ailing if way.switch}))
        return Fault(f"host/{self.kept.name}/{name}", kind, summary, self.kept.name, switches)

    def _way(self, port: Port, link: Link | None) -> Way:
        topology = self.kept.topology
        local = self.kept.local.get(port)
        reported = None
        if local and not local.up:
            reported = f"port {local.device or port.guid}[{port.number}] is down, says the host"
        if not link:
            return Way("down", None, 0, reported) if reported else Way("healthy", None, 1)
        switch = link.far(port.guid).guid
        footing = self._footings.get(switch, SOUND)
        status: Status = "degraded" if footing.capacity <= self._least_sound else "healthy"
        share, complaint = link.share, None
        if link[:2] in topology.ailing:
            status, complaint = "degraded", f"{cable_text(topology, link.ends)} {ailment(link)[1]}"
        if footing.outage == "cut_off":
            status, share, complaint = "down", 0, None  # the switch is the cause
        elif reported or not link.up:
            status, share, complaint = "down", 0, complaint or reported
        elif footing.outage:
            status = "unknown"
        elif port.guid in topology.unreachable:
            status, complaint = "unknown", f"{topology.name(port.guid)} does not answer"
        return Way(status, gbps(link.usual_rate), share, complaint, footing, switch)

"""A producer's side of `fabric.changes`: what the topic says, and what to add to it."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from itertools import chain
from typing import Self

from pipeline.fabric.compare import Observation, compare, link_change, node_change, with_hosts
from pipeline.fabric.events import CHANGES, FabricRecord, LinkChange, ends_of
from pipeline.fabric.history import rebuild
from pipeline.fabric.narrow import narrow_changes
from pipeline.fabric.parts import Port
from pipeline.fabric.port_guids import known_by_port
from pipeline.fabric.topology import Topology, described
from streams.errors import BadInput
from streams.log.protocols import Log, scan_events

FEWEST_BETWEEN_CHECKPOINTS = 500


class Tracker:
    """It believes its own records at once, so load a new one if they could not be published."""

    def __init__(self, fabric: str, topology: Topology | None = None, offset: int = 0) -> None:
        self.fabric = fabric
        self.topology = topology or Topology()
        self._offset = offset
        self._own: list[FabricRecord] = []
        self._announced_falls: Counter[Port] = Counter()

    @classmethod
    async def load(cls, log: Log, fabric: str) -> Self:
        held = (await log.bounds(CHANGES))[0]
        return cls(fabric, await rebuild(log, fabric, held), held.stop)

    async def refresh(self, log: Log) -> None:
        """Take in what other producers have published since."""
        held = (await log.bounds(CHANGES))[0]
        since = scan_events(log, CHANGES, range(max(self._offset, held.start), held.stop))
        records = [r async for r in since if r.fabric == self.fabric and r.kind[:5] != "port_"]
        if list(map(_mark, records)) != list(map(_mark, self._own)):
            self.topology = await rebuild(log, self.fabric, held)
        self._offset, self._own = held.stop, []

    def observe(self, seen: Observation) -> list[FabricRecord]:
        """The records to publish. The first observation is a checkpoint, and no change."""
        known = self.topology
        records: list[FabricRecord] = []
        if known.nodes:
            self.check_related(seen)
            if misnamed := known_by_port(known, seen):
                known.reidentify(misnamed)
                records += known.checkpoint(self.fabric)
                known.since_checkpoint = 0
            records += compare(self.fabric, known, self._without_announced_falls(seen))
            due = max(FEWEST_BETWEEN_CHECKPOINTS, len(known.links) // 10)
            checkpoint = bool(records) and known.since_checkpoint >= due
        elif checkpoint := bool(seen.nodes):
            known.reset((described(node, node.description) for node in seen.nodes), seen.links)
            known.at_ms = seen.at_ms
        if checkpoint:
            records += known.checkpoint(self.fabric)
            known.since_checkpoint = 0
        for record in records:
            if isinstance(record, LinkChange) and record.kind == "link_down":
                self._announced_falls.update(ends_of(record.a, record.b))
        self._own += records
        return records + self.add(self._narrow_links(seen))

    def _narrow_links(self, seen: Observation) -> list[FabricRecord]:
        """Half a look may lack most of a switch's adapters, so it is not judged."""
        if seen.cut_short:
            return []
        known, stamp = self.topology, {"fabric": self.fabric, "at_ms": seen.at_ms}
        switches = (node.guid for node in seen.nodes if node.kind == "switch")
        return [
            with_hosts(known, link_change(kind, known, link, stamp))
            for kind, link in narrow_changes(known, switches)
        ]

    def add(self, records: list[FabricRecord]) -> list[FabricRecord]:
        """Take in records that this producer made without an observation."""
        for record in records:
            self.topology.apply(record)
        self._own += records
        return records

    def accept(self, at_ms: int, hosts: Collection[str] | None = None) -> list[FabricRecord]:
        """Make the present state the usual one, for some hosts' own cables or for everything.

        Remove the cables that are down and the nodes that they leave unconnected, and take slow
        and narrow links' rates as usual. Silent nodes stay: nothing says that they are gone.
        """
        known, stamp = self.topology, {"fabric": self.fabric, "at_ms": at_ms}
        links = [
            link
            for ends, link in sorted(known.links.items())
            if hosts is None or any(known.nodes[port.guid].host in hosts for port in ends)
        ]
        dead = {link.ends for link in links if not known.works(link)}
        records: list[FabricRecord] = [
            link_change("link_removed", known, known.links[e], stamp) for e in sorted(dead)
        ]
        records += [
            link_change("link_restored", known, link._replace(usual_rate=link.rate), stamp)
            for link in links
            if link.share < 1 and link.ends not in dead
        ]
        records += [
            link_change("link_normal", known, link, stamp)
            for link in links
            if known.peer_rate(link) and link.share == 1 and link.ends not in dead
        ]
        records = [with_hosts(known, record) for record in records]
        for guid in sorted({port.guid for ends in dead for port in ends}):
            node = known.nodes[guid]
            unconnected = all(link.ends in dead for link in known.links_of(guid))
            if unconnected and (hosts is None or node.host in hosts):
                records.append(node_change("node_removed", node, stamp))
        return self.add(records)

    def check_related(self, seen: Observation) -> None:
        known = self.topology.nodes
        walked = any(node.kind == "switch" for node in seen.nodes)
        guids = chain(
            (node.guid for node in seen.nodes),
            seen.whole,
            (p.guid for k in seen.links for p in k.ends),
        )
        shared = (g for g in guids if g in known and (known[g].kind == "switch" or not walked))
        if known and seen.nodes and not any(shared):
            raise BadInput(
                f"it shares no switch with fabric {self.fabric}, so it is another fabric; "
                "give it a cluster of its own with --cluster"
            )

    def _without_announced_falls(self, seen: Observation) -> Observation:
        counted = Counter(seen.falls)
        unseen = counted - self._announced_falls
        self._announced_falls -= counted
        return replace(seen, falls=unseen)


def _mark(record: FabricRecord) -> tuple[str, int]:
    return record.kind, record.at_ms

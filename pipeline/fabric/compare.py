"""Compare what was seen of a fabric with what is known, and say what changed.

Only what was seen counts. A port that was not read, or a node that did not answer, changes no link.
"""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from pipeline.fabric import events
from pipeline.fabric.parts import Ends, Link, Node, Port, fastest, host_in
from pipeline.fabric.regions import outages_after, region_changes
from pipeline.fabric.topology import FALLS_KEPT, Topology

FLAP_MS = 600_000
"""A link flaps if it falls a third time within this long, and is steady after this long."""


@dataclass(frozen=True)
class Observation:
    """Any part of a fabric at one moment."""

    at_ms: int
    nodes: Collection[Node] = ()
    """Those that answered."""
    links: Collection[Link] = ()
    """Those seen up."""
    whole: Collection[str] = ()
    """Nodes whose ports were all read. Any that is not linked, `unknown` or `silent` is down."""
    down: Collection[Port] = ()
    unknown: Collection[Port] = ()
    silent: Collection[Port] = ()
    """Ports that are up, whose far side does not answer."""
    silent_nodes: Collection[str] = ()
    """Nodes that do not answer."""
    falls: Mapping[Port, int] = field(default_factory=dict)
    """How often ports went down since they were last asked, by their own counters."""
    cut_short: bool = False
    """It may add to what is known, and take nothing away."""


def compare(fabric: str, known: Topology, seen: Observation) -> list[events.FabricRecord]:
    """Bring `known` up to date, and return the records that do the same for every reader.

    A region is lost first and regained last, so that a reader who has only some of the records
    never takes its links for faults of their own.
    """
    return _Comparison(fabric, known, seen).run()


class _Comparison:
    def __init__(self, fabric: str, known: Topology, seen: Observation) -> None:
        self.known = known
        self.seen = seen
        self.stamp: dict[str, Any] = {"fabric": fabric, "at_ms": seen.at_ms}
        self.answered = {node.guid for node in seen.nodes}.union(seen.whole)
        self.added = {node.guid: node for node in seen.nodes if node.guid not in known.nodes}
        self.records: list[events.FabricRecord] = []

    def run(self) -> list[events.FabricRecord]:
        known = self.known
        up = {link[:2]: link for link in self.seen.links if self._has_nodes(link)}
        new = [up[ends] for ends in sorted(up.keys() - known.links.keys())]
        changed = sorted(k for e, k in up.items() if self._link_differs(k, known.links.get(e)))
        gone = self._gone(up, new + changed)
        moves = self._moves(new, gone)
        replaced = [] if self.seen.cut_short else self._replaced(new, gone)
        left = {ends for ends in gone.keys() - moves.values() if known.links[ends].up}
        vacated = [gone[ends] for ends in sorted(gone.keys() - moves.values())]
        before = {ends: gone[was] for ends, was in moves.items()}
        before = self._predecessors(new, vacated, replaced) | before

        self._nodes()
        for link in new:
            self._new_link(link, before.get(link.ends), moves.get(link.ends))
        for link in changed:
            self._link_again(link)
        for guid in replaced:
            self._add(node_change("node_removed", known.nodes[guid], self.stamp))
        for ends in sorted(left & known.links.keys()):
            self._link_down(known.links[ends])
        self._flaps()

        changes = [r for r in self.records if isinstance(r, events.LinkChange)]
        recabled = any(self._switches(c.a.guid, c.b.guid) for c in changes)
        silent = self._silent_nodes()
        outages = outages_after(known, self.answered, silent, recabled, self.seen.cut_short)
        lost, regained = region_changes(known, outages, self.stamp)
        for region in (*lost, *regained):
            known.apply(region)
        return [*lost, *(with_hosts(known, record) for record in self.records), *regained]

    def _add(self, record: events.FabricRecord) -> None:
        self.known.apply(record)
        self.records.append(record)

    def _has_nodes(self, link: Link) -> bool:
        nodes, a, b = self.known.nodes, link.a.guid, link.b.guid
        return (a in nodes or a in self.added) and (b in nodes or b in self.added)

    def _switches(self, *guids: str) -> bool:
        nodes = (self.known.nodes.get(guid) or self.added.get(guid) for guid in guids)
        return all(node and node.kind == "switch" for node in nodes)

    @staticmethod
    def _link_differs(link: Link, was: Link | None) -> bool:
        return was is not None and (not was.up or link.rate not in (None, was.rate))

    def _gone(self, up: dict[Ends, Link], fresh: list[Link]) -> dict[Ends, Link]:
        """The known links that are not there: a port of theirs is down, or leads elsewhere."""
        known, seen = self.known, self.seen
        unsure = {*seen.unknown, *seen.silent}
        taken = {port for link in fresh for port in link.ends}.union(seen.down)
        suspects = [k for p in taken for k in known.links_of(p.guid) if p in k.ends]
        suspects += [
            link
            for guid in seen.whole
            for link in known.links_of(guid)
            if link[:2] not in up and unsure.isdisjoint(link.ends)
        ]
        return {link.ends: link for link in suspects if link.ends not in up}

    def _moves(self, new: list[Link], gone: dict[Ends, Link]) -> dict[Ends, Ends]:
        """Where each new link ran before. An adapter's cable is the one at the adapter's port."""
        free = dict(gone)
        moves = {}
        for link in new:
            trunk = self._switches(link.a.guid, link.b.guid)
            kept = [port for port in link.ends if trunk or not self._switches(port.guid)]
            olds = [
                old
                for port in kept
                for old in sorted(k.ends for k in self.known.links_of(port.guid))
                if old in free and self._switches(old[0].guid, old[1].guid) == trunk
            ]
            between = {link.a.guid, link.b.guid}
            same_port = [old for old in olds if set(old) & set(kept)]
            same_nodes = [old for old in olds if {old[0].guid, old[1].guid} == between]
            if was := next(iter(same_port + same_nodes), None):
                moves[link.ends] = free.pop(was).ends
        return moves

    def _replaced(self, new: list[Link], gone: dict[Ends, Link]) -> list[str]:
        """The nodes whose place a new one took: most of its cables, or an adapter's name."""
        known = self.known
        to_added = {p for k in new for p, far in (k.ends, k.ends[::-1]) if far.guid in self.added}
        lost = Counter(
            near.guid for ends in gone for near, far in (ends, ends[::-1]) if far in to_added
        )
        replaced = {g for g, count in lost.items() if count * 2 > len(list(known.links_of(g)))}
        if names := {n.description for n in self.added.values() if host_in(n.description)}:
            replaced |= {
                guid
                for guid in {port.guid for ends in (*gone, *known.faulty) for port in ends}
                if known.nodes[guid].description in names
                and known.nodes[guid].host
                and all(k.ends in gone or not k.up for k in known.links_of(guid))
            }
        replaced -= self.answered
        # An aggregation node is a part of its switch.
        inside = {peer for guid in replaced for peer in known.peers_of(guid)}
        replaced |= {
            guid
            for guid in inside - self.answered
            if "aggregation node" in known.nodes[guid].description.lower()
        }
        return sorted(replaced)

    def _predecessors(
        self, new: list[Link], vacated: list[Link], replaced: list[str]
    ) -> dict[Ends, Link]:
        """For a new node's links, those whose place they take: on the far port, else by name."""
        nodes = self.known.nodes
        on_port: dict[tuple[Port, str], Link] = {}
        by_name: dict[tuple[str, int], Link] = {}
        for old in sorted(vacated, key=lambda old: (old.up, old.falls_ms[-1:])):  # the latest last
            for near, far in (old.ends, old.ends[::-1]):
                on_port[far, nodes[near.guid].kind] = old
        for guid in replaced:
            for old in sorted(self.known.links_of(guid)) if nodes[guid].host else ():
                by_name[nodes[guid].description, old.near(guid).number] = old
        return {
            link.ends: found
            for link in new
            for near, far in (link.ends, link.ends[::-1])
            if (node := self.added.get(near.guid))
            and (
                found := on_port.get((far, node.kind), by_name.get((node.description, near.number)))
            )
        }

    def _nodes(self) -> None:
        updated = []
        for node in sorted(n for n in self.seen.nodes if self._node_differs(n)):
            old = self.known.nodes.get(node.guid)
            if not old:
                self._add(node_change("node_added", node, self.stamp))
            elif node.description not in ("", old.description):
                self._add(node_change("node_renamed", node, self.stamp | {"was": old.description}))
            old = self.known.nodes[node.guid]
            details = {name: getattr(node, name) or getattr(old, name) for name in _DETAILS}
            if (merged := old._replace(**details)) != old:
                updated.append(merged)
        for start in range(0, len(updated), events.PART_SIZE):
            self._add(events.Details(**self.stamp, nodes=updated[start : start + events.PART_SIZE]))

    def _node_differs(self, node: Node) -> bool:
        old = self.known.nodes.get(node.guid)
        return not old or old[:-1] != node[:-1]

    def _link(self, kind: str, link: Link, was: Ends | None = None) -> None:
        self._add(link_change(kind, self.known, link, self.stamp, was))

    def _new_link(self, link: Link, before: Link | None, was: Ends | None) -> None:
        """It is held to the rate of the link that it follows."""
        if before:
            link = link._replace(usual_rate=fastest(link.rate, before.usual_rate))
        self._link("link_moved" if was else "link_up", link, was)
        if link.share < 1:
            self._link("link_degraded", link)

    def _link_again(self, link: Link) -> None:
        old = self.known.links[link.ends]
        usual_rate = fastest(old.usual_rate, link.rate)
        now = old._replace(rate=link.rate or old.rate, usual_rate=usual_rate)
        if not old.up:
            self._link("link_up", now)
        if now.share < 1:
            self._link("link_degraded", now)
        elif old.up:
            self._link("link_restored", now)

    def _link_down(self, link: Link) -> None:
        self._link("link_down", link)
        recent = [at for at in link.falls_ms if 0 <= self.seen.at_ms - at < FLAP_MS]
        if len(recent) == FALLS_KEPT and not link.flapping:
            self._link("link_flapping", link)

    def _flaps(self) -> None:
        known, at_ms = self.known, self.seen.at_ms
        fallen = (known.link_at(port) for port, count in self.seen.falls.items() if count > 0)
        falls = {link.ends for link in fallen if link and link.up}
        for ends in sorted(falls | {ends for ends in known.faulty if known.links[ends].flapping}):
            link = known.links[ends]
            # A fall that a wrong clock stamped far ahead must not keep the link flapping.
            calm_ms = min((abs(at_ms - fall) for fall in link.falls_ms), default=at_ms)
            if ends in falls:
                if not link.flapping or calm_ms >= FLAP_MS // 2:
                    self._link("link_flapping", link)
            elif calm_ms >= FLAP_MS:
                self._link("link_steady", link)

    def _silent_nodes(self) -> set[str]:
        links = ((port, self.known.link_at(port)) for port in self.seen.silent)
        far = {link.far(port.guid).guid for port, link in links if link and link.up}
        return (far.union(self.seen.silent_nodes) & self.known.nodes.keys()) - self.answered


_DETAILS = ("ports", "lid", "vendor_id", "device_id")


def node_change(kind: Any, node: Node, stamp: Mapping[str, Any]) -> events.NodeChange:
    return events.NodeChange(
        **stamp,
        kind=kind,
        guid=node.guid,
        node_kind=node.kind,
        description=node.description,
        hosts=[node.host] if node.host else [],
    )


def link_change(
    kind: Any, known: Topology, link: Link, stamp: Mapping[str, Any], was: Ends | None = None
) -> events.LinkChange:
    return events.LinkChange(
        **stamp,
        kind=kind,
        a=known.end(link.a),
        b=known.end(link.b),
        rate=link.rate,
        usual_rate=link.usual_rate,
        was=was and (known.end(was[0]), known.end(was[1])),
    )


def with_hosts(known: Topology, record: events.FabricRecord) -> events.FabricRecord:
    """Name the hosts behind a change. This waits until the shape has settled: that is costly."""
    if isinstance(record, events.LinkChange):
        ends = events.ends_of(record.a, record.b)
        a, b = known.cable(ends)
        hosts = sorted(known.tree.behind(ends))[: events.MAX_NAMED]
        return record.model_copy(update={"a": a, "b": b, "hosts": hosts})
    if isinstance(record, events.NodeChange) and record.kind != "node_removed":
        hosts = sorted(known.tree.under(record.guid))[: events.MAX_NAMED]
        return record.model_copy(update={"hosts": hosts})
    return record

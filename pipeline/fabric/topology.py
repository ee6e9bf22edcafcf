"""What is known of one fabric: the fold of its records.

Producers, the `health` consumer and `fabric show` all run this one fold, so they agree. It
accepts any record in any state, since anyone may write to the topic.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property

from pipeline.fabric import events
from pipeline.fabric.parts import Ends, Link, Node, Outage, Port, fastest, host_in
from pipeline.fabric.tree import Tree, components

FALLS_KEPT = 2


class Topology:
    def __init__(self) -> None:
        self.at_ms: int | None = None
        """The time of the latest record."""
        self.dumps: list[str] = []
        """Digests of the dumps that have that time."""
        self.checkpoints = 0
        self.since_checkpoint = 0
        self._parts: list[events.Checkpoint] = []
        self.reset((), ())

    def reset(self, nodes: Iterable[Node], links: Iterable[Link]) -> None:
        self.nodes = {node.guid: node for node in nodes}
        self.links: dict[Ends, Link] = {}
        """Those that are down too: they are how the fabric should be."""
        self.faulty: set[Ends] = set()
        """The links that are down, slow or flapping."""
        self.expected: dict[Ends, str] = {}
        """For a narrow link, the rate of its peers; for one that was accepted, its own."""
        self.unreachable: dict[str, Outage] = {}
        self._of: dict[str, dict[Ends, Link]] = defaultdict(dict)
        for link in links:
            self._put(link)
        self._reshaped()

    def reidentify(self, nodes: Mapping[str, Node]) -> None:
        """Give some nodes, named by their old GUIDs, the GUID and kind that they really have."""

        def guid_of(old: str) -> str:
            return nodes[old].guid if old in nodes else old

        def ends_of(old: Ends) -> Ends:
            a, b = sorted(Port(guid_of(guid), number) for guid, number in old)
            return a, b

        unreachable = {guid_of(guid): why for guid, why in self.unreachable.items()}
        expected = {ends_of(ends): rate for ends, rate in self.expected.items()}
        for guid, node in sorted(nodes.items()):
            old = self.nodes.pop(guid)._replace(guid=node.guid, kind=node.kind)
            host = old.host if node.kind == "adapter" else None
            self.nodes.setdefault(node.guid, old._replace(host=host))
        links = {ends_of(ends): link for ends, link in self.links.items()}
        self.reset(self.nodes.values(), (k._replace(a=a, b=b) for (a, b), k in links.items()))
        self.unreachable, self.expected = unreachable, expected

    @cached_property
    def tree(self) -> Tree:
        """The same object until a node or a cable is added, removed, moved or renamed."""
        return Tree(self.nodes, self.links)

    def links_of(self, guid: str) -> Iterable[Link]:
        return self._of[guid].values() if guid in self._of else ()

    def peers_of(self, guid: str) -> list[str]:
        """The node at the far end of each of its cables."""
        return [link.far(guid).guid for link in self.links_of(guid)]

    def regions(self, guids: Iterable[str]) -> list[set[str]]:
        """These nodes, grouped by the cables between them."""
        return components(guids, self.peers_of)

    def link_at(self, port: Port) -> Link | None:
        """The link that is up at a port, else one that should be."""
        there = (link for link in self.links_of(port.guid) if port in link.ends)
        return max(there, key=lambda link: (link.up, link.ends), default=None)

    def name(self, guid: str) -> str:
        return self.nodes[guid].name if guid in self.nodes else guid

    def end(self, port: Port) -> events.End:
        return events.End(guid=port.guid, port=port.number, name=self.name(port.guid)[:255])

    def cable(self, ends: Ends) -> tuple[events.End, events.End]:
        """Both ends, the one nearer the hosts first."""
        a, b = self.tree.lower_first(ends)
        return self.end(a), self.end(b)

    def works(self, link: Link) -> bool:
        """Whether it is up, and not in a region that is cut off."""
        outage = self.unreachable.get
        return link.up and "cut_off" not in (outage(link.a.guid), outage(link.b.guid))

    def peer_rate(self, link: Link) -> str | None:
        """What its peers run at, if it is narrow."""
        expected = self.expected.get(link[:2])
        return (
            expected if expected and fastest(link.usual_rate, expected) != link.usual_rate else None
        )

    def counts(self) -> dict[str, int]:
        kinds = Counter(node.kind for node in self.nodes.values())
        working = sum(map(self.works, self.links.values()))
        return {
            "switches": kinds["switch"],
            "adapters": kinds["adapter"],
            "routers": kinds["router"],
            "hosts": len({node.host for node in self.nodes.values()} - {None}),
            "links": working,
            "links_down": len(self.links) - working,
            "links_degraded": sum(self.links[ends].up for ends in self.faulty),
            "unreachable": len(self.unreachable),
        }

    def checkpoint(self, fabric: str) -> list[events.Checkpoint]:
        nodes, links = sorted(self.nodes.values()), [self.links[e] for e in sorted(self.links)]
        unreachable, expected = sorted(self.unreachable.items()), sorted(self.expected.items())
        starts = range(0, max(len(nodes), len(links), 1), events.PART_SIZE)
        return [
            events.Checkpoint.model_construct(
                fabric=fabric,
                at_ms=self.at_ms or 0,
                part=part,
                parts=len(starts),
                nodes=nodes[start : start + events.PART_SIZE],
                links=links[start : start + events.PART_SIZE],
                unreachable=unreachable[start : start + events.PART_SIZE],
                expected=expected[start : start + events.PART_SIZE],
                dumps=self.dumps,
            )
            for part, start in enumerate(starts)
        ]

    def apply(self, record: events.FabricRecord) -> None:
        match record:
            case events.Checkpoint():
                if not self._take_part(record):
                    return
            case events.LinkChange():
                self._change_link(record)
            case events.NodeChange():
                self._change_node(record)
            case events.RegionChange():
                for guid in filter(self.nodes.__contains__, record.nodes):
                    self.unreachable.pop(guid, None)
                    if record.kind == "region_unreachable":
                        self.unreachable[guid] = record.cause or "silent"
            case events.Details():
                for node in record.nodes:
                    if known := self.nodes.get(node.guid):
                        self.nodes[node.guid] = node._replace(
                            kind=known.kind, description=known.description, host=known.host
                        )
            case _:
                return  # A host's own report is evidence about its health, not about cables.
        if isinstance(record, events.Checkpoint | events.Details) and record.dumps:
            self.dumps = record.dumps
        elif record.at_ms != self.at_ms or isinstance(record, events.Checkpoint):
            self.dumps = []
        self.at_ms = record.at_ms
        self.since_checkpoint = (
            0 if isinstance(record, events.Checkpoint) else self.since_checkpoint + 1
        )

    def _take_part(self, part: events.Checkpoint) -> bool:
        """Whether this part completed a checkpoint. One that was broken off changes nothing."""
        if part.part == 0:
            self._parts = []
        first = self._parts[0] if self._parts else part
        if (part.part, part.parts, part.at_ms) == (len(self._parts), first.parts, first.at_ms):
            self._parts.append(part)
        if len(self._parts) < first.parts:
            return False
        parts, self._parts = self._parts, []
        self.checkpoints += 1
        self.reset((n for p in parts for n in p.nodes), (k for p in parts for k in p.links))
        self.unreachable = {g: why for p in parts for g, why in p.unreachable if g in self.nodes}
        self.expected = {e: rate for p in parts for e, rate in p.expected if e in self.links}
        return True

    def _change_link(self, change: events.LinkChange) -> None:
        ends = events.ends_of(change.a, change.b)
        expected = None
        if change.was and (was := events.ends_of(*change.was)) in self.links:
            expected = self.expected.get(was)
            self._drop(was)
        known = self.links.get(ends)
        if change.kind == "link_removed":
            if known:
                self._drop(ends)
            return
        if change.kind in ("link_narrow", "link_normal"):
            if known and change.usual_rate:
                self.expected[ends] = change.usual_rate
            return
        if not known:
            self._reshaped()
        link = known or Link(*ends)
        rate = change.rate or (link.usual_rate if change.kind == "link_restored" else link.rate)
        link = link._replace(rate=rate, usual_rate=change.usual_rate or link.usual_rate or rate)
        falls_ms = (*link.falls_ms, change.at_ms)[-FALLS_KEPT:]
        match change.kind:
            case "link_down":
                link = link._replace(up=False, falls_ms=falls_ms)
            case "link_flapping":
                link = link._replace(flapping=True, falls_ms=falls_ms)
            case "link_steady":
                link = link._replace(flapping=False)
            case _:
                link = link._replace(up=True)
        self._put(link)
        if known and fastest(link.usual_rate, known.usual_rate) != link.usual_rate:
            expected = link.usual_rate  # a lower rate was accepted
        if expected and ends in self.links:
            self.expected[ends] = expected

    def _change_node(self, change: events.NodeChange) -> None:
        known = self.nodes.get(change.guid)
        if change.kind == "node_removed":
            for link in list(self.links_of(change.guid)):
                self._drop(link.ends)
            self.nodes.pop(change.guid, None)
            self.unreachable.pop(change.guid, None)
            self._reshaped()
            return
        node = described(known or Node(change.guid, change.node_kind), change.description)
        self.nodes[node.guid] = node
        if not known or node.host != known.host or node.kind == "switch":
            self._reshaped()

    def _put(self, link: Link) -> None:
        ends = a, b = link[:2]
        if a.guid in self.nodes and b.guid in self.nodes:
            self.links[ends] = self._of[a.guid][ends] = self._of[b.guid][ends] = link
            if not link.up or link.flapping or (link.rate != link.usual_rate and link.share < 1):
                self.faulty.add(ends)
            else:
                self.faulty.discard(ends)

    def _drop(self, ends: Ends) -> None:
        del self.links[ends]
        self.expected.pop(ends, None)
        self.faulty.discard(ends)
        for port in ends:
            self._of[port.guid].pop(ends, None)
        self._reshaped()

    def _reshaped(self) -> None:
        self.__dict__.pop("tree", None)


def described(node: Node, description: str) -> Node:
    host = host_in(description) if node.kind == "adapter" else None
    return node._replace(description=description, host=host or node.host)

"""Adapters' links that have never been as wide as those of their peers.

That is a bad lane or a split cable, and nothing in a look tells which.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from pipeline.fabric.events import LinkKind
from pipeline.fabric.parts import Link, fastest
from pipeline.fabric.topology import Topology


def narrow_changes(known: Topology, switches: Iterable[str]) -> Iterator[tuple[LinkKind, Link]]:
    """What to announce of the links on these switches. `usual_rate` is what to expect of each."""
    for guid in sorted(switches):
        for peers in _peer_groups(known, guid):
            rates = Counter(str(link.usual_rate) for link in peers)
            if len(rates) == 1 and not known.expected:
                continue
            common = {rate: _wider_majority(rate, rates) for rate in rates}
            for link in sorted(peers):
                wider = common[str(link.usual_rate)]
                if wider and link.ends not in known.expected:
                    yield "link_narrow", link._replace(usual_rate=wider)
                elif not wider and known.peer_rate(link):
                    yield "link_normal", link


def _peer_groups(known: Topology, switch: str) -> Iterable[list[Link]]:
    """A switch's links by the adapter's model, or by lane speed where no look gave the model."""
    groups: dict[object, list[Link]] = defaultdict(list)
    for link in known.links_of(switch):
        node = known.nodes[link.far(switch).guid]
        if node.kind == "adapter" and link.usual_rate:
            groups[node.vendor_id, node.device_id or link.usual_rate.partition("x")[2]].append(link)
    return groups.values()


def _wider_majority(rate: str, rates: Counter[str]) -> str | None:
    """If most of the rates have more lanes and carry more, the commonest of those."""
    wider = {
        other: count
        for other, count in sorted(rates.items())
        if _lanes(other) > _lanes(rate) and fastest(rate, other) != rate
    }
    return max(wider, key=wider.__getitem__) if sum(wider.values()) * 2 > rates.total() else None


def _lanes(rate: str) -> int:
    return int(rate.partition("x")[0])

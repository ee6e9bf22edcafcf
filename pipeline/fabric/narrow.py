"""Adapters' links that have never been as wide as those of their peers.

That is a bad lane or a split cable, and nothing in a look tells which.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from pipeline.fabric.events import LinkKind
from pipeline.fabric.parts import Link, fastest, gbps
from pipeline.fabric.topology import Topology


class _Group(NamedTuple):
    vendor_id: int | None
    device_id: int | None
    lane_speed: str | None


def narrow_changes(known: Topology, switches: Iterable[str]) -> Iterator[tuple[LinkKind, Link]]:
    """What to announce of the links on these switches. `usual_rate` is what to expect of each."""
    for guid in sorted(switches):
        groups = _peer_groups(known, guid)
        on_switch = Counter(str(link.usual_rate) for peers in groups.values() for link in peers)
        if len(on_switch) == 1 and not known.expected:
            continue
        for group, peers in groups.items():
            rates = Counter(str(link.usual_rate) for link in peers)
            common = {rate: _wider_majority(rate, rates) for rate in rates}
            if group.device_id is None:
                # A link that lost speed as well as lanes has left its peers' group.
                for rate in filter(_is_fallback, rates):
                    common[rate] = common[rate] or _wider_on_switch(rate, on_switch)
            for link in sorted(peers):
                wider = common[str(link.usual_rate)]
                if wider and link.ends not in known.expected:
                    yield "link_narrow", link._replace(usual_rate=wider)
                elif not wider and known.peer_rate(link):
                    yield "link_normal", link


def _peer_groups(known: Topology, switch: str) -> dict[_Group, list[Link]]:
    """A switch's links by the adapter's model, or by lane speed where no look gave the model."""
    groups: dict[_Group, list[Link]] = defaultdict(list)
    for link in known.links_of(switch):
        node = known.nodes[link.far(switch).guid]
        if node.kind == "adapter" and link.usual_rate:
            speed = None if node.device_id else link.usual_rate.partition("x")[2]
            groups[_Group(node.vendor_id, node.device_id or None, speed)].append(link)
    return groups


def _is_fallback(rate: str) -> bool:
    """Whether no adapter is sold for this rate. Those with two lanes began with HDR100."""
    return _lanes(rate) == 1 or (_lanes(rate) == 2 and (gbps(rate) or 0) < (gbps("2xHDR") or 0))


def _wider_on_switch(rate: str, rates: Counter[str]) -> str | None:
    """Where no two of the wider links agree, the switch has no usual rate."""
    wider = _wider_majority(rate, rates)
    return wider if wider and rates[wider] > 1 else None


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

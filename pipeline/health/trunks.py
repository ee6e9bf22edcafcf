"""Faults among the switches, and how much of its uplink bandwidth each switch has left."""

from collections import defaultdict
from math import fsum
from typing import NamedTuple

from pipeline.fabric.events import some
from pipeline.fabric.parts import Ends, Link, Outage, gbps
from pipeline.fabric.topology import Topology
from pipeline.health.faults import Fault


class UplinkState(NamedTuple):
    """How a switch stands, for the hosts that are cabled to it."""

    capacity: float = 1.0
    faults: frozenset[Fault] = frozenset()
    outage: Outage | None = None


FULL_UPLINK = UplinkState()


def link_id(fabric: str, ends: Ends) -> str:
    return f"link/{fabric}/" + "-".join(f"{guid}:{number}" for guid, number in ends)


def cable_text(topology: Topology, ends: Ends) -> str:
    return "link {} – {}".format(*topology.cable(ends))


def link_fault(link: Link) -> tuple[str, str]:
    """The kind of a link's fault, and the words for it."""
    if link.flapping:
        return "link_flapping", "is flapping"
    if not link.up:
        return "link_down", "is down"
    return "link_degraded", f"runs at {link.rate}, usually {link.usual_rate}"


def assess_trunks(fabric: str, topology: Topology) -> tuple[list[Fault], dict[str, UplinkState]]:
    """The faults, and the switches that feel them. The work follows the faults, not the fabric."""
    tree = topology.tree
    lost = {guid: why for guid, why in topology.unreachable.items() if guid in tree.switches}
    of_switch = {
        guid: fault
        for why in set(lost.values())
        for region in topology.regions(guid for guid in lost if lost[guid] == why)
        for fault in [_region_fault(fabric, topology, region, why)]
        for guid in region
    }
    of_link = {}
    for ends in topology.faulty:
        guids = ends[0].guid, ends[1].guid
        if not all(guid in tree.switches for guid in guids):
            continue
        if gone := [guid for guid in guids if guid in lost]:
            of_link[ends] = of_switch[gone[0]]
        else:
            kind, words = link_fault(topology.links[ends])
            summary = f"{cable_text(topology, ends)} {words}"
            of_link[ends] = Fault(link_id(fabric, ends), kind, summary, fabric, guids)

    uplinks = {
        guid: UplinkState(float(why == "silent"), frozenset([of_switch[guid]]), why)
        for guid, why in lost.items()
    }
    hit = {guid for ends in of_link for guid in tree.lower(ends) if guid not in lost}
    hit.update(guid for guid, why in lost.items() if why == "cut_off")
    for guid in sorted(tree.downwards(hit) - lost.keys(), key=lambda guid: -tree.levels[guid]):
        if (uplink := _uplink_state(topology, guid, uplinks, of_link)) != FULL_UPLINK:
            uplinks[guid] = uplink
    return sorted({*of_switch.values(), *of_link.values()}), uplinks


def _uplink_state(
    topology: Topology, guid: str, uplinks: dict[str, UplinkState], of_link: dict[Ends, Fault]
) -> UplinkState:
    """Each uplink carries its share of what the switch above it has left.

    A leaf with nothing above it depends on its cables to the other leaves.
    """
    tree = topology.tree
    cables = defaultdict(list)
    for ends in tree.trunks[guid]:
        far = topology.links[ends].far(guid).guid
        uplink = uplinks.get(far, FULL_UPLINK)
        if tree.levels[far] > tree.levels[guid]:
            cables["up"].append((ends, FULL_UPLINK if uplink.outage == "silent" else uplink))
        elif tree.levels[far] == 0 == tree.levels[guid] and uplink.outage != "cut_off":
            cables["across"].append((ends, FULL_UPLINK))
    usual, left = [], []
    faults: set[Fault] = set()
    for ends, above in cables["up"] or cables["across"]:
        link = topology.links[ends]
        usual.append(gbps(link.usual_rate) or 1.0)
        left.append(usual[-1] * link.share * above.capacity * (link.up and not link.flapping))
        faults |= above.faults
        if ends in of_link:
            faults.add(of_link[ends])
    return UplinkState(fsum(left) / fsum(usual), frozenset(faults)) if faults else FULL_UPLINK


def _region_fault(fabric: str, topology: Topology, region: set[str], why: Outage) -> Fault:
    levels = topology.tree.levels
    guids = sorted(region, key=lambda guid: (-levels[guid], topology.name(guid), guid))
    names = some([topology.name(guid) for guid in guids])
    one = len(guids) == 1
    subject = f"switch {names}" if one else f"switches {names}"
    if why == "silent":
        kind, summary = "switch_silent", f"{subject} {'does' if one else 'do'} not answer"
    else:
        kind, summary = "switch_down", f"{subject} {'is' if one else 'are'} down or cut off"
    return Fault(f"switch/{fabric}/{guids[0]}", kind, summary, fabric, tuple(guids))

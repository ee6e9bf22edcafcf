"""The parts of a fabric that cannot be reached."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from pipeline.fabric.events import MAX_NAMED, RegionChange
from pipeline.fabric.parts import Outage
from pipeline.fabric.topology import Topology
from pipeline.fabric.tree import components, reach

_SILENT: Outage = "silent"


def outages_after(
    known: Topology, answered: set[str], unanswered: set[str], recabled: bool, cut_short: bool
) -> dict[str, Outage]:
    """What is unreachable, given who answered and who did not.

    A switch that the links no longer join to one that answered is cut off. One that they join
    only through a silent switch is silent too: nothing says that it has stopped working. So is a
    part larger than what is left, since then it is the observer who has been cut off.
    """
    before = {guid: why for guid, why in known.unreachable.items() if guid not in answered}
    if cut_short:
        return before
    switches = known.tree.switches.keys()
    silent = unanswered | {guid for guid, why in before.items() if why == "silent"}
    roots = {guid for guid in answered & switches if any(k.up for k in known.links_of(guid))}
    if not roots or not (recabled or (unanswered | known.unreachable.keys()) & switches):
        outages = dict.fromkeys(silent, _SILENT) | before
    else:

        def linked(near: str) -> set[str]:
            ups = (known.links[ends] for ends in known.tree.trunks[near])
            return {link.far(near).guid for link in ups if link.up}

        onward = {guid: linked(guid) for guid in switches}
        reached = reach(roots, lambda near: onward[near] - silent)
        joined = reach(reached, onward.__getitem__)
        parts = components(switches - joined, onward.__getitem__)
        joined = joined.union(*(part for part in parts if len(part) > len(joined)))
        outages = dict.fromkeys(silent - switches, _SILENT)
        outages |= {guid: "silent" if guid in joined else "cut_off" for guid in switches - reached}

    def stands_alone(adapter: str) -> bool:
        links = known.links_of(adapter)
        return any(link.up and link.far(adapter).guid not in outages for link in links)

    return {guid: why for guid, why in outages.items() if guid in switches or stands_alone(guid)}


def region_changes(
    known: Topology, outages: Mapping[str, Outage], stamp: Mapping[str, Any]
) -> tuple[list[RegionChange], list[RegionChange]]:
    """The regions that were lost, and those that were regained."""
    changed = {guid: why for guid, why in outages.items() if known.unreachable.get(guid) != why}
    lost = [
        change
        for cause in sorted(set(changed.values()))
        for region in known.regions(guid for guid, why in changed.items() if why == cause)
        for change in _announce(known, region, {**stamp, "cause": cause}, "region_unreachable")
    ]
    regained = [
        change
        for region in known.regions(known.unreachable.keys() - outages.keys())
        for change in _announce(known, region, stamp, "region_reachable")
    ]
    return lost, regained


def _announce(
    known: Topology, region: Collection[str], stamp: Mapping[str, Any], kind: Any
) -> Iterator[RegionChange]:
    tree, nodes = known.tree, sorted(region)
    border = sorted(
        link.ends
        for guid in nodes
        for link in known.links_of(guid)
        if (far := link.far(guid).guid) in tree.switches and far not in region
    )
    for start in range(0, len(nodes), MAX_NAMED):
        part = nodes[start : start + MAX_NAMED]
        yield RegionChange(
            **stamp,
            kind=kind,
            nodes=part,
            names=[known.name(guid)[:255] for guid in part],
            border=[known.cable(ends) for ends in border[:MAX_NAMED]],
            hosts=sorted(frozenset().union(*map(tree.under, part)))[:MAX_NAMED],
        )

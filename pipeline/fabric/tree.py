"""The shape of a fabric as it is cabled: levels of switches, and the hosts under each.

Links that are down count, so a fault never changes the shape.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property, reduce
from operator import or_

from pipeline.fabric.parts import Ends, Node, Port

MAX_LEVELS = 8


class Tree:
    def __init__(self, nodes: Mapping[str, Node], cables: Iterable[Ends]) -> None:
        self.switches = {guid: node for guid, node in nodes.items() if node.kind == "switch"}
        self.hosts: dict[str, set[str]] = {guid: set() for guid in self.switches}
        """The hosts that are cabled to each switch."""
        self.trunks: dict[str, list[Ends]] = {guid: [] for guid in self.switches}
        """Each switch's cables to other switches."""
        self.neighbours: dict[str, set[str]] = {guid: set() for guid in self.switches}
        self.adapters: dict[str, list[str]] = defaultdict(list)
        """Each host's adapters."""
        self._host_of = {
            guid: node.host
            for guid, node in nodes.items()
            if node.host and guid not in self.switches
        }
        for guid, named in self._host_of.items():
            self.adapters[named].append(guid)
        for ends in cables:
            a, b = ends[0].guid, ends[1].guid
            for near, far in ((a, b), (b, a)):
                if near not in self.switches or near == far:
                    continue
                if far in self.switches:
                    self.trunks[near].append(ends)
                    self.neighbours[near].add(far)
                elif host := self._host_of.get(far):
                    self.hosts[near].add(host)
        self.levels = self._levels()
        """Each switch's distance from the nearest leaf."""
        self._under: dict[str, frozenset[str]] = {}

    def _levels(self) -> dict[str, int]:
        """A switch with hosts is a leaf, unless it is a spine with a few hosts on spare ports."""
        levels: dict[str, int] = {}
        crowding = {g: len(h) / (len(self.neighbours[g]) or 1) for g, h in self.hosts.items() if h}
        for guid in sorted(crowding, key=lambda guid: (-crowding[guid], guid)):
            leaves = self.neighbours[guid] & levels.keys()
            if len(leaves) < 2 or len(self.hosts[guid]) * 2 > len(self.trunks[guid]):
                levels[guid] = 0
        serves = {guid: 1 << bit for bit, guid in enumerate(levels)}
        front = set(levels)
        while front and levels[min(front)] < MAX_LEVELS:
            level = levels[min(front)] + 1
            front = {far for near in front for far in self.neighbours[near]} - levels.keys()
            for guid in sorted(front):
                below = [serves[n] for n in self.neighbours[guid] if levels.get(n) == level - 1]
                serves[guid] = reduce(or_, below)
                # What joins no leaves that a spine has not joined already is a leaf without hosts.
                if level > 1 and serves[guid] in below and not self.hosts[guid]:
                    front.remove(guid)
            levels |= dict.fromkeys(front, level)
        return {guid: levels.get(guid, 0) for guid in self.switches}

    def below(self, guid: str) -> set[str]:
        return {far for far in self.neighbours[guid] if self.levels[far] < self.levels[guid]}

    def downwards(self, switches: Iterable[str]) -> set[str]:
        """These switches and all that are under them."""
        return reach(switches, self.below)

    def under(self, guid: str) -> frozenset[str]:
        """The hosts under a switch, or an adapter's own."""
        if guid not in self.switches:
            return frozenset(filter(None, [self._host_of.get(guid)]))
        if guid not in self._under:
            below = self.downwards([guid])
            self._under[guid] = frozenset().union(*(self.hosts[switch] for switch in below))
        return self._under[guid]

    def lower(self, ends: Ends) -> list[str]:
        """The nodes whose uplink a cable is: its lower end, or both if they are level."""
        levels = {port.guid: self.levels.get(port.guid, -1) for port in ends}
        return [guid for guid, level in levels.items() if level == min(levels.values())]

    def lower_first(self, ends: Ends) -> list[Port]:
        return sorted(ends, key=lambda port: (self.levels.get(port.guid, -1), port))

    def behind(self, ends: Ends) -> frozenset[str]:
        return frozenset().union(*map(self.under, self.lower(ends)))

    @cached_property
    def names(self) -> dict[str, str]:
        """A name for each switch that is unique, and that Slurm accepts."""
        plain = {
            guid: re.sub(r"[^A-Za-z0-9_.-]+", "-", node.name).strip("-.")[:64]
            for guid, node in self.switches.items()
        }
        uses = Counter(plain.values())
        return {g: name if name and uses[name] == 1 else f"sw-{g}" for g, name in plain.items()}

    @cached_property
    def paths(self) -> dict[str, list[str]]:
        """Each switch's place in a strict tree, from the leaf that its hosts go under upwards.

        Switches that serve the same switches below are one node of that tree, and so are the
        leaves of different rails that serve the same hosts. Each is named after its first switch.
        """
        paths = {guid: [name] for guid, name in self._leaf_names.items()}
        for level in range(max(self.levels.values(), default=0) + 1):
            for group in self._groups(level):
                members = sorted(group & paths.keys())
                if len({paths[guid][-1] for guid in members}) > 1:
                    name = min(self.names[guid] for guid in group if self.levels[guid] == level)
                    for guid in members:
                        paths[guid].append(name if level else f"{name}-group")
        return paths

    @cached_property
    def _leaf_names(self) -> dict[str, str]:
        names: dict[str, str] = {}
        first: dict[str, str] = {}
        for guid in sorted(self.switches, key=lambda guid: (self.levels[guid], self.names[guid])):
            if not (hosts := self.hosts[guid]):
                continue
            shared = Counter(first[host] for host in sorted(hosts) if host in first)
            twin, common = shared.most_common(1)[0] if shared else (guid, 0)
            if common * 2 > len(hosts) and self.levels[twin] == self.levels[guid]:
                names[guid] = names[twin]
            else:
                names[guid] = self.names[guid] + ("-hosts" if self.levels[guid] else "")
            for host in hosts:
                first.setdefault(host, guid)
        return names

    @cached_property
    def leaves(self) -> dict[str, str]:
        """The switch that each host goes under."""
        order = sorted(self.paths, key=lambda g: (self.levels[g], self.names[g]), reverse=True)
        return {host: guid for guid in order for host in self.hosts[guid]}

    def path_of(self, host: str) -> tuple[str, ...]:
        return tuple(self.paths[self.leaves[host]]) if host in self.leaves else ()

    def _groups(self, level: int) -> Iterator[set[str]]:
        """The sets of switches that reach each other without going above a level."""
        twins = defaultdict(set)
        for guid, name in self._leaf_names.items():
            twins[name].add(guid)
        joined = {guid: group for group in twins.values() for guid in group}
        within = {guid for guid, its in self.levels.items() if its <= level}
        for group in components(within, lambda g: self.neighbours[g] | joined.get(g, set())):
            if any(self.levels[guid] == level for guid in group):
                yield group


def reach(start: Iterable[str], onward: Callable[[str], Iterable[str]]) -> set[str]:
    reached = front = set(start)
    while front := {far for near in front for far in onward(near)} - reached:
        reached |= front
    return reached


def components(members: Iterable[str], onward: Callable[[str], Iterable[str]]) -> list[set[str]]:
    """The connected sets among the members, in the order of their least."""
    left = set(members)
    found = []
    for member in sorted(left):
        if member in left:
            found.append(reach([member], lambda near: left.intersection(onward(near))))
            left.difference_update(found[-1])
    return found

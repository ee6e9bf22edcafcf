"""Turn a collector's fabric map into observations, which name nothing that it does not know."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from pipeline.fabric import parts
from pipeline.fabric.compare import Observation
from pipeline.fabric.live import mads
from pipeline.fabric.live.fabric_map import FabricMap, PortId, WidthAndSpeed
from pipeline.fabric.live.mkeys import matching_lines

_KINDS: dict[int, parts.NodeKind] = {mads.SWITCH: "switch", mads.ROUTER: "router"}
_NAME = re.compile(r'(?:0x)?([0-9a-f]{1,16})\s+(?:"([^"\0]+)"|([^"#\0]+?))\s*(?:#.*)?', re.I)


def load_names(path: Path | None) -> dict[int, str]:
    """A node-name map, as the InfiniBand diagnostics read it."""
    lines = matching_lines("node_name_map", path, _NAME, '0xGUID "name"') if path else []
    return {int(line[1], 16): (line[2] or line[3])[:255] for line in lines}


@dataclass(frozen=True)
class RawObservation:
    """An observation in the map's own plain values, which cross a pipe much faster."""

    at_ms: int
    nodes: list[tuple[int, int, str, int, int | None, int, int]] = field(default_factory=list)
    """GUID, kind, and the other fields of a `Node` in their order."""
    links: dict[PortId, tuple[PortId, WidthAndSpeed]] = field(default_factory=dict)
    down: list[PortId] = field(default_factory=list)
    silent: list[PortId] = field(default_factory=list)
    falls: Mapping[PortId, int] = field(default_factory=dict)

    def observation(self) -> Observation:
        @cache
        def spelt(guid: int) -> str:
            return f"{guid:016x}"

        @cache
        def rate(lanes: int | None, speed: str | None) -> str | None:
            return f"{lanes}x{speed}" if lanes and speed else None

        def named(port: PortId) -> parts.Port:
            return parts.Port(spelt(port[0]), port[1])

        return Observation(
            self.at_ms,
            [parts.Node(spelt(n[0]), _KINDS.get(n[1], "adapter"), *n[2:]) for n in self.nodes],
            [parts.link(named(a), named(b), rate(*how)) for a, (b, how) in self.links.items()],
            down=list(map(named, self.down)),
            silent=list(map(named, self.silent)),
            falls={named(port): count for port, count in self.falls.items()},
        )


class Observer:
    def __init__(self, fabric_map: FabricMap) -> None:
        self.names: dict[int, str] = {}
        self._map = fabric_map
        self._reached: set[int] = set()

    def description(self, guid: int) -> str:
        return self.names.get(guid) or self._map.devices[guid].description

    def take(self, at_ms: int, *, everything: bool = False) -> RawObservation:
        """The nodes with news since the last call, each with its cables and its neighbours."""
        fabric_map, routes = self._map, self._map.routes()
        news = routes.keys() if everything else fabric_map.changed | (routes.keys() - self._reached)
        self._reached, fabric_map.changed = set(routes), set()
        seen = RawObservation(at_ms)
        answered = news & routes.keys()
        for guid in tuple(answered):
            for port in fabric_map.exits(guid):
                if (far := fabric_map.cables.get(port)) is None or port in fabric_map.silent:
                    if port in fabric_map.down:
                        seen.down.append(port)
                    elif port in fabric_map.silent and not (far and far[0] in routes):
                        seen.silent.append(port)
                elif far not in seen.links and (
                    far[0] in routes or not fabric_map.is_switch(far[0])
                ):
                    seen.links[port] = far, fabric_map.rates[port]
                    answered.add(far[0])
        for guid in answered.union(filter(self._answers, news - answered)):
            info, lids = fabric_map.devices[guid].info, fabric_map.devices[guid].lids
            facts = info.ports, lids[min(lids)] or None, info.vendor_id, info.device_id
            seen.nodes.append((guid, info.kind, self.description(guid), *facts))
        return seen

    def _answers(self, adapter: int) -> bool:
        fabric_map = self._map
        fars = (fabric_map.cables.get((adapter, port)) for port in fabric_map.devices[adapter].lids)
        return any(
            far and far[0] in fabric_map.routes() and far not in fabric_map.silent for far in fars
        )

"""Turn a collector's chart into observations, which name nothing that it does not know."""

import re
from pathlib import Path

from pipeline.fabric import mads, parts
from pipeline.fabric.chart import Chart, Port
from pipeline.fabric.compare import Observation
from pipeline.fabric.mkeys import matching_lines

_KINDS: dict[int, parts.NodeKind] = {mads.SWITCH: "switch", mads.ROUTER: "router"}
_NAME = re.compile(r'(?:0x)?([0-9a-f]{1,16})\s+(?:"([^"\0]+)"|([^"#\0]+?))\s*(?:#.*)?', re.I)


def load_names(path: Path | None) -> dict[int, str]:
    """A node-name map, as the InfiniBand diagnostics read it."""
    lines = matching_lines("node_name_map", path, _NAME, '0xGUID "name"') if path else []
    return {int(line[1], 16): (line[2] or line[3])[:255] for line in lines}


def named(port: Port) -> parts.Port:
    return parts.Port(f"{port[0]:016x}", port[1])


class Sightings:
    def __init__(self, chart: Chart) -> None:
        self.names: dict[int, str] = {}
        self._chart = chart
        self._reached: set[int] = set()

    def description(self, guid: int) -> str:
        return self.names.get(guid) or self._chart.devices[guid].description

    def take(self, at_ms: int, *, everything: bool = False) -> Observation:
        """The nodes with news since the last call, each with its cables and its neighbours."""
        chart, routes = self._chart, self._chart.routes()
        news = routes.keys() if everything else chart.changed | (routes.keys() - self._reached)
        self._reached, chart.changed = set(routes), set()
        answered = {guid for guid in news if guid in routes}
        links: dict[Port, parts.Link] = {}
        down, silent = [], []
        for guid in news & routes.keys():
            for port in chart.exits(guid):
                if (far := chart.cables.get(port)) is None or port in chart.mute:
                    if port in chart.down:
                        down.append(named(port))
                    elif port in chart.mute and not (far and far[0] in routes):
                        silent.append(named(port))
                elif far not in links and (far[0] in routes or not chart.is_switch(far[0])):
                    lanes, speed = chart.rates[port]
                    rate = f"{lanes}x{speed}" if lanes and speed else None
                    links[port] = parts.link(named(port), named(far), rate)
                    answered.add(far[0])
        answered.update(guid for guid in news - answered if self._answers(guid))
        nodes = [self._node(guid) for guid in answered]
        return Observation(at_ms, nodes, list(links.values()), down=down, silent=silent)

    def _answers(self, adapter: int) -> bool:
        chart = self._chart
        fars = (chart.cables.get((adapter, port)) for port in chart.devices[adapter].lids)
        return any(far and far[0] in chart.routes() and far not in chart.mute for far in fars)

    def _node(self, guid: int) -> parts.Node:
        info, lids = self._chart.devices[guid].info, self._chart.devices[guid].lids
        return parts.Node(
            f"{guid:016x}",
            _KINDS.get(info.kind, "adapter"),
            self.description(guid),
            info.ports,
            lids[min(lids)] or None,
            info.vendor_id,
            info.device_id,
        )

"""A fabric for other programs: Fountain's XML, Graphviz and Slurm's topology.conf."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any
from xml.etree import ElementTree as ET

from pipeline.fabric.parts import Link, Node, gbps
from pipeline.fabric.topology import Topology
from pipeline.site.hostlists import fold_hosts

Counters = Mapping[tuple[str, int], Mapping[str, Any]]

_COUNTERS = {
    "SendBytes": "sent_bytes",
    "ReceiveBytes": "received_bytes",
    "SendRate": "send_bytes_per_s",
    "ReceiveRate": "receive_bytes_per_s",
    "SymbolErrors": "symbol_errors",
    "SymbolErrorsRate": "symbol_errors_per_s",
}
_UNPRINTABLE = re.compile("[\x00-\x1f\ufffe\uffff]")


def fountain_xml(
    topology: Topology, adapters: Mapping[str, Iterable[str]], counters: Counters
) -> str:
    """A `Node` element for each host, holding its `Network`. What is unknown is left out."""
    root = ET.Element("Nodes")
    for host, guids in sorted(adapters.items()):
        node = ET.SubElement(root, "Node", name=host)
        network = ET.SubElement(node, "Network", type="Infiniband")
        network.extend([_device(topology, topology.nodes[g], counters) for g in sorted(guids)])
    ET.indent(root)
    return ET.tostring(root, encoding="unicode") + "\n"


def _device(topology: Topology, node: Node, counters: Counters) -> ET.Element:
    device = ET.Element("Device")
    vendor = None if node.vendor_id is None else f"{node.vendor_id:#08x}"
    _add(device, ID=f"0x{node.guid}", Vendor=vendor, Lid=node.lid)
    _add(device, Description=node.description, Type="HCA")
    links = {link.near(node.guid) for link in topology.links_of(node.guid)}
    ports = ET.SubElement(device, "Ports")
    _add(ports, PortCount=node.ports)
    for port in sorted(links):
        if link := topology.link_at(port):
            far = link.far(node.guid)
            element = ET.SubElement(ports, "Port")
            _add(element, Number=port.number, State=_state(topology, link))
            ET.SubElement(element, "RemoteDevice", port=str(far.number)).text = f"0x{far.guid}"
            read = counters.get(port, {})
            _add(element, **{tag: read.get(name) for tag, name in _COUNTERS.items()})
            seen_ms = max(topology.at_ms or 0, read.get("at_ms") or 0)
            if not link.up and link.falls_ms:
                seen_ms = link.falls_ms[-1]
            seen = datetime.fromtimestamp(seen_ms // 1000, UTC)
            _add(element, LastSeen=seen.isoformat())
            if link.up and link.rate and (capacity := gbps(link.rate)):
                width, _, speed = link.rate.partition("x")
                _add(element, Width=f"{width}x", Speed=speed, Capacity=f"{capacity:g} Gb/s")
    return device


def _add(parent: ET.Element, **children: object) -> None:
    for tag, value in children.items():
        if value is not None:
            ET.SubElement(parent, tag).text = _UNPRINTABLE.sub(" ", str(value))


def _state(topology: Topology, link: Link) -> str:
    if not link.up:
        return "Down"
    return "Unknown" if topology.unreachable.keys() & {link.a.guid, link.b.guid} else "Active"


def graphviz(topology: Topology, fabric: str) -> str:
    """One vertex for each switch, host and other node, and one edge for like cables between two."""

    def vertex(guid: str) -> str:
        host = topology.nodes[guid].host
        return _quoted(f"host {host}" if host else guid)

    vertices = {}
    for guid, node in sorted(topology.nodes.items()):
        shape = {"switch": "box", "router": "diamond", "adapter": "ellipse"}[node.kind]
        alarm = ", color=red" if guid in topology.unreachable else ""
        vertices[vertex(guid)] = f"label={_quoted(node.host or node.name)}, shape={shape}{alarm}"
    edges: Counter[tuple[str, str, str, str]] = Counter()
    for ends, link in topology.links.items():
        low, high = topology.tree.lower_first(ends)
        style = ", color=orange" if ends in topology.faulty else ""
        if not topology.works(link):
            style = ", color=red, style=dashed"
        edges[vertex(high.guid), vertex(low.guid), link.rate or "", style] += 1
    lines = [f"  {name} [{attributes}];" for name, attributes in vertices.items()]
    for (high_end, low_end, rate, style), count in sorted(edges.items()):
        label = f"{count} × {rate}" if count > 1 else rate
        lines.append(f"  {high_end} -- {low_end} [label={_quoted(label)}{style}];")
    return "\n".join([f"graph {_quoted(fabric)} {{", *lines, "}", ""])


def _quoted(text: str) -> str:
    escaped = _UNPRINTABLE.sub(" ", text).replace("\\", "\\\\").replace('"', '\\"')
    return f'"{escaped}"'


def topology_conf(places: Iterable[tuple[str, Sequence[str]]]) -> str:
    """Slurm's tree, from each host and its switches, leaf first."""
    hosts, children = defaultdict(set), defaultdict(set)
    depths: dict[str, int] = {}
    for host, path in places:
        hosts[path[0]].add(host)
        for depth in range(1, len(path)):
            children[path[depth]].add(path[depth - 1])
            depths[path[depth]] = max(depth, depths.get(path[depth], 0))
    lines = [f"SwitchName={leaf} Nodes={fold_hosts(hosts[leaf])}" for leaf in sorted(hosts)]
    lines += [
        f"SwitchName={name} Switches={','.join(sorted(children[name]))}"
        for name in sorted(children, key=lambda name: (depths[name], name))
    ]
    return "".join(f"{line}\n" for line in lines)

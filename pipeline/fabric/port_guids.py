"""Match adapters that one look names by a port's GUID, and another by the node's.

A port has its node's GUID, or that plus its number; a second port may have that plus 8.
"""

from collections import Counter
from collections.abc import Collection, Mapping

from pipeline.fabric.compare import Observation
from pipeline.fabric.parts import Node, Port
from pipeline.fabric.topology import Topology


def _shifted(port: Port, sign: int) -> list[str]:
    offsets = (2, 8) if port.number == 2 else (port.number,)
    return [f"{(int(port.guid, 16) + sign * offset) % 2**64:016x}" for offset in offsets]


def node_guids(
    ports: Collection[Port], nodes: Mapping[str, Node], known: Mapping[str, Node]
) -> dict[str, str]:
    """By a port's GUID, that of its node: a known one, or one that two ports point to."""
    new = [p for p in ports if p.guid not in known and nodes[p.guid].kind != "switch"]
    siblings = Counter((_shifted(p, -1)[0], nodes[p.guid].description) for p in new)
    owners: dict[str, str] = {}
    for port in new:
        description = nodes[port.guid].description
        for guid in _shifted(port, -1):
            if guid in nodes:
                fits = nodes[guid].description == description and (guid, port.number) not in ports
            else:
                fits = guid in known or siblings[guid, description] > 1
            owner = nodes.get(guid) or known.get(guid)
            if fits and not (owner and owner.kind == "switch"):
                owners.setdefault(port.guid, guid)
    return owners


def known_by_port(known: Topology, seen: Observation) -> dict[str, Node]:
    """The nodes of a look that are so far known by a port's GUID, under that GUID."""
    nodes = {node.guid: node for node in seen.nodes}
    found = {}
    for link in (link for link in seen.links if link[:2] not in known.links):
        for near, far in (link.ends, link.ends[::-1]):
            if not (node := nodes.get(near.guid)) or node.kind == "switch":
                continue
            for guid in _shifted(near, 1):
                old = known.nodes.get(guid)
                # Only the forms that give nodes' GUIDs give their numbers of ports.
                if not old or old.ports or old.kind == "switch" or guid in nodes:
                    continue
                cable = known.link_at(Port(guid, near.number))
                if cable and (far in cable.ends or old.description == node.description):
                    found[guid] = node
    return found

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
    ends = [port for port in ports if nodes[port.guid].kind != "switch"]
    siblings = Counter((_shifted(p, -1)[0], nodes[p.guid].description) for p in ends)

    def owns(guid: str, port: Port) -> bool:
        """Adapters' GUIDs are often consecutive, so descriptions decide where there is doubt."""
        description = nodes[port.guid].description
        old, listed, itself = known.get(guid), nodes.get(guid), known.get(port.guid)
        if any(node and node.kind == "switch" for node in (old, listed)):
            return False
        if itself and itself.description == description:
            return False
        if listed and listed.description == description:
            return (guid, port.number) not in ports
        if listed or itself:
            return bool(old and old.description == description)
        return bool(old) or siblings[guid, description] > 1

    return {p.guid: guid for p in ends for guid in _shifted(p, -1)[::-1] if owns(guid, p)}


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
                if not old or old.ports or old.kind == "switch":
                    continue
                if guid in nodes and nodes[guid].description == old.description:
                    continue
                cable = known.link_at(Port(guid, near.number))
                if cable and (
                    (far in cable.ends and guid not in nodes) or old.description == node.description
                ):
                    found[guid] = node
    return found

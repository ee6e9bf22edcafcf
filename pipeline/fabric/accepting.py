"""An operator's word that what is missing or slow is meant to be so."""

from collections.abc import Collection

from pipeline.fabric.compare import link_change, node_change, with_hosts
from pipeline.fabric.events import FabricRecord
from pipeline.fabric.topology import Topology


def accept(
    fabric: str, known: Topology, at_ms: int, hosts: Collection[str] | None
) -> list[FabricRecord]:
    """Remove the cables that are down and the nodes that they leave unconnected, and take slow
    links' rates as usual. Silent nodes stay: nothing says that they are gone."""
    stamp = {"fabric": fabric, "at_ms": at_ms}
    links = [
        link
        for ends, link in sorted(known.links.items())
        if hosts is None or any(known.nodes[port.guid].host in hosts for port in ends)
    ]
    dead = {link.ends for link in links if not known.works(link)}
    records: list[FabricRecord] = [
        link_change("link_removed", known, known.links[e], stamp) for e in sorted(dead)
    ]
    records += [
        link_change("link_restored", known, link._replace(usual_rate=link.rate), stamp)
        for link in links
        if link.share < 1 and link.ends not in dead
    ]
    records = [with_hosts(known, record) for record in records]
    for guid in sorted({port.guid for ends in dead for port in ends}):
        node = known.nodes[guid]
        unconnected = all(link.ends in dead for link in known.links_of(guid))
        if unconnected and (hosts is None or node.host in hosts):
            records.append(node_change("node_removed", node, stamp))
    for record in records:
        known.apply(record)
    return records

"""A fabric as the dashboard draws it: switches and bundles of cables, with hosts under leaves."""

from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any

import sqlalchemy as sa

from pipeline.fabric.tree import Tree
from pipeline.health.tables import FABRIC_INTERVALS, HOSTS, LAYOUTS, MEASURED_INTERVALS
from pipeline.site.aliases import Host


def layout_of(tree: Tree, owners: Callable[[str], list[Host]]) -> dict[str, Any]:
    """What changes only when the cabling does. Switches that belong together are adjacent."""
    places = {guid: path[::-1] for guid, path in tree.paths.items() if tree.levels[guid] == 0}
    order = sorted(tree.switches, key=lambda guid: tree.levels[guid])
    for guid in order:
        if guid not in places:
            places[guid] = min((places[lower] for lower in tree.below(guid)), default=["~"])
    order.sort(key=lambda guid: (tree.levels[guid], places[guid], tree.names[guid]))
    index = {guid: place for place, guid in enumerate(order)}
    bundles = Counter(
        (index[guid], index[port.guid])
        for guid in order
        for ends in tree.trunks[guid]
        for port in ends
        if index[port.guid] > index[guid]
    )
    hosts = defaultdict(list)
    for guid in order:
        for name in tree.hosts[guid]:
            for host in owners(name):
                hosts[host].append(index[guid])
    return {
        "switches": [
            {
                "guid": guid,
                "name": tree.switches[guid].name,
                "level": tree.levels[guid],
                "group": _group(tree, guid, places[guid]),
                "hosts": len(tree.hosts[guid]),
            }
            for guid in order
        ],
        "trunks": [[*pair, cables] for pair, cables in sorted(bundles.items())],
        "hosts": [[*host, switches] for host, switches in sorted(hosts.items())],
    }


def _group(tree: Tree, guid: str, from_the_top: list[str]) -> str:
    """The pod of a switch; those at the top are one group."""
    depth = max(len(from_the_top) - 1 - max(tree.levels[guid], 1), 0)
    return from_the_top[depth]


def drawings(db: sa.Connection) -> list[dict[str, Any]]:
    """Each fabric's layout, with its faults and the hosts that are not healthy."""
    unwell = sa.select(HOSTS.c.cluster, HOSTS.c.host, HOSTS.c.status)
    statuses = {(c, h): s for c, h, s in db.execute(unwell.where(HOSTS.c.status != "healthy"))}
    intervals = [
        row
        for table in (FABRIC_INTERVALS, MEASURED_INTERVALS)
        for row in db.execute(sa.select(table).where(table.c.until_ms.is_(None)))
    ]
    drawn = []
    for fabric, layout in sorted(db.execute(sa.select(LAYOUTS)), key=lambda row: row.fabric):
        index = {switch["guid"]: place for place, switch in enumerate(layout["switches"])}
        faults = [
            {
                **{name: getattr(interval, name) for name in ("id", "kind", "summary", "since_ms")},
                "switches": [index[guid] for guid in interval.switches if guid in index],
                "hosts": len(interval.hosts),
            }
            for interval in sorted(intervals, key=lambda interval: interval.id)
            if interval.fabric == fabric
        ]
        hosts = [
            {"cluster": c, "host": h, "switches": on, "status": statuses.get((c, h), "healthy")}
            for c, h, on in layout["hosts"]
        ]
        drawn.append({"fabric": fabric, **layout, "hosts": hosts, "faults": faults})
    return drawn

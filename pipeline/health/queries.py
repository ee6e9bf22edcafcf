"""Read the tables of the `health` consumer."""

from collections import Counter, defaultdict
from collections.abc import Collection
from itertools import islice
from typing import get_args

import orjson
import sqlalchemy as sa

from pipeline.fabric.events import CHANGES, PortChange, announced, describe
from pipeline.fabric.results import ListedChange
from pipeline.health import tables
from pipeline.health.events import HOST_HEALTH, HostHealth, HostStatus
from pipeline.nettest.queries import tested_names
from pipeline.site.aliases import Aliases, Host, fabric_of
from pipeline.site.clusters import SiteConfig
from pipeline.site.results import Row


def host_health(
    db: sa.Connection,
    site: SiteConfig,
    cluster: str | None,
    statuses: Collection[str],
    names: Collection[str],
    page: slice,
) -> list[HostHealth]:
    """As on `host.health`. A configured host of which nothing is known is there at version 0."""
    query = sa.select(
        tables.HOSTS.c.cluster, tables.HOSTS.c.host, tables.HOSTS.c.status, tables.HOSTS.c.event
    )
    stored = db.execute(query.filter_by(cluster=cluster) if cluster else query)
    known = {(name, host): (status, event) for name, host, status, event in stored}
    aliases = Aliases(site)
    for name in [cluster] if cluster else site.clusters:
        for host in aliases.hosts_of(name):
            known.setdefault((name, host), ("unknown", None))
    wanted = {aliases.resolve(name, cluster)[1].lower() for name in names}
    chosen = [
        (name, host, event)
        for (name, host), (status, event) in sorted(known.items())
        if (not statuses or status in statuses) and (not names or host.lower() in wanted)
    ]
    reasons = ["neither a fabric nor a network test names it"]
    return [
        HOST_HEALTH.decode(event)
        if event
        else HostHealth(cluster=name, host=host, version=0, status="unknown", reasons=reasons)
        for name, host, event in chosen[page]
    ]


def host_counts(db: sa.Connection, site: SiteConfig) -> list[Row]:
    """For each cluster and status."""
    aliases = Aliases(site)
    known = {(name, host): "unknown" for name in site.clusters for host in aliases.hosts_of(name)}
    known |= {
        (c, h): s for c, h, s in db.execute(sa.select(*tables.HOSTS.c["cluster", "host", "status"]))
    }
    counts = Counter((cluster, status) for (cluster, _), status in known.items())
    clusters, statuses = sorted({cluster for cluster, _ in counts}), get_args(HostStatus)
    return [{"cluster": c, "status": s, "hosts": counts[c, s]} for c in clusters for s in statuses]


def change_rows(
    db: sa.Connection,
    aliases: Aliases,
    fabric: str | None,
    kinds: Collection[str],
    host: str | None,
    since_ms: int | None,
    until_ms: int | None,
    page: slice,
) -> list[ListedChange]:
    """The latest changes, newest first."""
    c = tables.CHANGE_ROWS.c
    query = sa.select(c.at_ms, c.event).order_by(c.at_ms.desc(), c.batch.desc(), c.place.desc())
    query = query.where(c.at_ms >= (since_ms or 0))
    if until_ms is not None:
        query = query.where(c.at_ms < until_ms)
    if fabric:
        query = query.where(c.fabric == fabric)
    if kinds:
        query = query.where(c.kind.in_(kinds))
    if host is None:
        query, page = query.slice(page.start, page.stop), slice(None)
    with db.execute(query.execution_options(yield_per=500)) as result:
        rows = (_change_row(at_ms, event, aliases) for at_ms, event in result)
        if host is not None:
            wanted = aliases.resolve(host)[1].lower()
            rows = (row for row in rows if wanted in map(str.lower, row.hosts))
        return list(islice(rows, page.start, page.stop))


def _change_row(at_ms: int, event: bytes, aliases: Aliases) -> ListedChange:
    [change] = announced([CHANGES.decode(event)])
    names = [change.host] if isinstance(change, PortChange) else change.hosts
    hosts = {host for name in names for _, host in aliases.on_fabric(change.fabric, name)}
    fields = orjson.loads(event) | {"at_ms": at_ms, "hosts": sorted(hosts)}
    return ListedChange(**fields, summary=describe(change))


def fault_intervals(db: sa.Connection, since_ms: int | None, until_ms: int | None) -> list[Row]:
    """The fault intervals that overlap a range of time, by their start."""
    rows: list[Row] = []
    for table in (tables.FABRIC_INTERVALS, tables.MEASURED_INTERVALS):
        end = table.c.until_ms
        query = sa.select(table).where(
            end.is_(None) | ((end > (since_ms or 0)) & (end > table.c.since_ms))
        )
        if until_ms is not None:
            query = query.where(table.c.since_ms < until_ms)
        rows += map(dict, db.execute(query).mappings())
    return sorted(rows, key=lambda row: (row["since_ms"], row["id"]))


def _fabric_hosts(db: sa.Connection, aliases: Aliases) -> dict[str, set[Host]]:
    """The hosts that each fabric names."""
    named = {
        fabric: {(cluster, host) for cluster, host, _ in layout["hosts"]}
        for fabric, layout in db.execute(sa.select(tables.LAYOUTS))
    }
    for fabric, name in db.execute(
        sa.select(tables.LOCAL_PORTS.c.fabric, tables.LOCAL_PORTS.c.host).distinct()
    ):
        named.setdefault(fabric, set()).update(aliases.on_fabric(fabric, name))
    return named


def unmatched_hosts(db: sa.Connection, site: SiteConfig) -> dict[tuple[str, str], set[str]]:
    """The names that the join of fabric, tests and configuration leaves, by source and reason.

    A cluster that lists no hosts has nothing to match, and is left out.
    """
    aliases = Aliases(site)
    if not (listing := {name for name in site.clusters if aliases.hosts_of(name)}):
        return {}
    on_fabrics = _fabric_hosts(db, aliases)
    known = set().union(*on_fabrics.values())
    odd = defaultdict(set)
    for fabric, named in on_fabrics.items():
        for cluster, host in named:
            checked = cluster in listing or cluster not in site.clusters
            if checked and not aliases.lists(cluster, host):
                odd[f"fabric {fabric}", "no cluster on that fabric lists them"].add(host)
    for cluster in listing:
        if (fabric := fabric_of(site, cluster)) in on_fabrics:
            absent = {host for host in aliases.hosts_of(cluster) if (cluster, host) not in known}
            odd[f"cluster {cluster}", f"fabric {fabric} does not name them"] = absent
    fabric_names = {host for _, host in known}
    for name in tested_names(db):
        cluster, host = aliases.resolve(name)
        if not aliases.lists(cluster, host) and host not in fabric_names:
            odd["network tests", "no cluster or fabric has them"].add(name)
    return {key: names for key, names in sorted(odd.items()) if names}

"""Hosts' health, alerts, and the names that match nothing."""

from collections import defaultdict
from collections.abc import Collection

import sqlalchemy as sa

from pipeline.allocation import tables as allocation
from pipeline.app.app import App
from pipeline.app.wiring import ALLOCATE_CONSUMER, HEALTH_CONSUMER
from pipeline.health import queries, tables
from pipeline.health.events import HostHealth
from pipeline.nettest.queries import tested_names
from pipeline.site.aliases import Aliases, fabric_of
from pipeline.site.hostlists import fold_hosts
from pipeline.site.rows import Row


def page(rows: list[Row], limit: int | None, offset: int) -> list[Row]:
    return rows[offset:][:limit]


async def hosts(
    app: App,
    cluster: str | None = None,
    statuses: Collection[str] = (),
    names: Collection[str] = (),
    limit: int | None = None,
    offset: int = 0,
) -> list[Row]:
    """As on `host.health`. A configured host of which nothing is known is there at version 0."""
    rows = await app.query(HEALTH_CONSUMER, queries.host_rows, cluster)
    aliases = Aliases(app.config)
    reasons = ["neither a fabric nor a network test names it"]
    unheard = HostHealth(cluster="-", host="-", version=0, status="unknown", reasons=reasons)
    blank = unheard.model_dump()
    for name in [cluster] if cluster else app.config.clusters:
        for host in aliases.hosts_of(name):
            rows.setdefault((name, host), blank | {"cluster": name, "host": host})
    wanted = {aliases.resolve(name, cluster)[1].lower() for name in names}
    chosen = [
        row
        for (_, host), row in sorted(rows.items())
        if (not statuses or row["status"] in statuses) and (not names or host.lower() in wanted)
    ]
    return page(chosen, limit, offset)


async def alerts(
    app: App,
    status: str | None = None,
    resolved_since_ms: int | None = None,
    limit: int | None = None,
    offset: int = 0,
) -> list[Row]:
    """As on `alerts`: those that are firing, then the resolved ones, each newest first."""
    rows = await app.query(HEALTH_CONSUMER, queries.alert_rows, tables.ALERT_ROWS, status)
    rows += await app.query(ALLOCATE_CONSUMER, queries.alert_rows, allocation.ALERT_ROWS, status)
    if resolved_since_ms is not None:
        rows = [r for r in rows if r["status"] == "firing" or r["resolved_ms"] >= resolved_since_ms]
    rows.sort(key=lambda r: (r["status"], -(r["resolved_ms"] or r["since_ms"]), r["id"]))
    return page(rows, limit, offset)


async def unmatched_hosts(app: App) -> list[Row]:
    """Names that the join of fabric, tests and configuration leaves alone, as folded lists.

    A cluster that lists no hosts has nothing to match, and is left out.
    """
    site, aliases = app.config, Aliases(app.config)
    listing = {name for name in site.clusters if aliases.hosts_of(name)}
    if not listing:
        return []

    def read(db: sa.Connection) -> tuple[dict[str, set[tuple[str, str]]], list[str]]:
        return queries.fabric_hosts(db, aliases), tested_names(db)

    on_fabrics, tested = await app.query(HEALTH_CONSUMER, read)
    known = set().union(*on_fabrics.values())
    odd = defaultdict(set)
    for fabric, named in on_fabrics.items():
        for cluster, host in named:
            if (cluster in listing or cluster not in site.clusters) and not aliases.lists(
                cluster, host
            ):
                odd[f"fabric {fabric}", "no cluster on that fabric lists them"].add(host)
    for cluster in listing:
        if (fabric := fabric_of(site, cluster)) in on_fabrics:
            absent = {host for host in aliases.hosts_of(cluster) if (cluster, host) not in known}
            odd[f"cluster {cluster}", f"fabric {fabric} does not name them"] = absent
    fabric_names = {host for _, host in known}
    for name in tested:
        cluster, host = aliases.resolve(name)
        if not aliases.lists(cluster, host) and host not in fabric_names:
            odd["network tests", "no cluster or fabric has them"].add(name)
    return [
        {"source": source, "count": len(names), "hosts": fold_hosts(names), "reason": reason}
        for (source, reason), names in sorted(odd.items())
        if names
    ]

"""Read the tables of the `health` consumer."""

from collections.abc import Collection
from itertools import islice

import orjson
import sqlalchemy as sa

from pipeline.fabric.events import CHANGES, PortChange, announced, describe
from pipeline.health.tables import (
    CHANGE_ROWS,
    FABRIC_INTERVALS,
    HOSTS,
    LAYOUTS,
    LOCAL_PORTS,
    MEASURED_INTERVALS,
)
from pipeline.site.alerts import Alert
from pipeline.site.aliases import Aliases, Host
from pipeline.site.rows import Row


def host_rows(db: sa.Connection, cluster: str | None = None) -> dict[Host, Row]:
    query = sa.select(HOSTS.c.cluster, HOSTS.c.host, HOSTS.c.event)
    if cluster is not None:
        query = query.where(HOSTS.c.cluster == cluster)
    return {(cluster, host): orjson.loads(event) for cluster, host, event in db.execute(query)}


def alert_rows(db: sa.Connection, table: sa.Table, status: str | None) -> list[Row]:
    query = sa.select(table).where(table.c.status == status) if status else sa.select(table)
    return [Alert.model_validate(dict(row)).model_dump() for row in db.execute(query).mappings()]


def change_rows(
    db: sa.Connection,
    aliases: Aliases,
    *,
    fabric: str | None,
    kinds: Collection[str],
    host: str | None,
    since_ms: int | None,
    until_ms: int | None,
    limit: int | None,
    offset: int,
) -> list[Row]:
    """The latest changes, newest first."""
    c = CHANGE_ROWS.c
    query = sa.select(c.event).order_by(c.at_ms.desc(), c.batch.desc(), c.place.desc())
    query = query.where(c.at_ms >= (since_ms or 0))
    if until_ms is not None:
        query = query.where(c.at_ms < until_ms)
    if fabric:
        query = query.where(c.fabric == fabric)
    if kinds:
        query = query.where(c.kind.in_(kinds))
    if host is None:
        query, offset = query.limit(limit).offset(offset), 0
    with db.execute(query.execution_options(yield_per=500)) as result:
        rows = (_change_row(event, aliases) for event in result.scalars())
        if host is not None:
            wanted = aliases.resolve(host)[1].lower()
            rows = (row for row in rows if wanted in map(str.lower, row["hosts"]))
        return list(islice(rows, offset, None if limit is None else offset + limit))


def _change_row(event: bytes, aliases: Aliases) -> Row:
    [change] = announced([CHANGES.decode(event)])
    names = [change.host] if isinstance(change, PortChange) else change.hosts
    hosts = {host for name in names for _, host in aliases.on_fabric(change.fabric, name)}
    first = {"at_ms": change.at_ms, "fabric": change.fabric, "kind": change.kind}
    return {**first, "summary": describe(change), **orjson.loads(event), "hosts": sorted(hosts)}


def fault_intervals(db: sa.Connection, since_ms: int | None, until_ms: int | None) -> list[Row]:
    """The fault intervals that overlap a range of time, by their start."""
    rows: list[Row] = []
    for table in (FABRIC_INTERVALS, MEASURED_INTERVALS):
        end = table.c.until_ms
        query = sa.select(table).where(
            end.is_(None) | ((end > (since_ms or 0)) & (end > table.c.since_ms))
        )
        if until_ms is not None:
            query = query.where(table.c.since_ms < until_ms)
        rows += map(dict, db.execute(query).mappings())
    return sorted(rows, key=lambda row: (row["since_ms"], row["id"]))


def fabric_hosts(db: sa.Connection, aliases: Aliases) -> dict[str, set[Host]]:
    """The hosts that each fabric names."""
    named = {
        fabric: {(cluster, host) for cluster, host, _ in layout["hosts"]}
        for fabric, layout in db.execute(sa.select(LAYOUTS))
    }
    for fabric, name in db.execute(sa.select(LOCAL_PORTS.c.fabric, LOCAL_PORTS.c.host).distinct()):
        named.setdefault(fabric, set()).update(aliases.on_fabric(fabric, name))
    return named

"""A fabric's topology, its changes and exports, and the jobs that its faults touched."""

import asyncio
from collections import defaultdict
from collections.abc import Collection
from typing import Literal

from pipeline.app.app import App
from pipeline.app.health import page
from pipeline.app.wiring import HEALTH_CONSUMER
from pipeline.fabric import exports
from pipeline.fabric.counters.queries import latest_counters
from pipeline.fabric.events import CHANGES, announced, describe
from pipeline.fabric.history import fabric_names, rebuild
from pipeline.fabric.topology import Topology
from pipeline.fabric.tracker import Tracker, batches
from pipeline.health import queries
from pipeline.health.drawing import drawings
from pipeline.health.impact import FaultImpact
from pipeline.site.aliases import Aliases, fabric_of
from pipeline.site.rows import Row
from streams.clock import now_ms
from streams.errors import BadConfig, BadInput

NO_FABRIC = "no fabric is known; load one with `gridtide ingest DUMP` or `gridtide fabric discover`"


async def _topologies(app: App, cluster: str | None, at_ms: int | None) -> dict[str, Topology]:
    """From the topic alone, so that no consumer need have run."""
    names = [fabric_of(app.config, cluster)] if cluster else await fabric_names(app.log)
    held = (await app.log.bounds(CHANGES))[0]
    found = {name: await rebuild(app.log, name, held, at_ms) for name in names}
    return {name: topology for name, topology in found.items() if topology.nodes}


async def _one_fabric(app: App, cluster: str | None) -> str:
    names = await fabric_names(app.log)
    if not names:
        raise BadInput(NO_FABRIC)
    if cluster is None and len(names) > 1:
        raise BadConfig(f"--cluster: say which fabric; they are {', '.join(names)}")
    if (name := fabric_of(app.config, cluster) if cluster else names[0]) not in names:
        raise BadInput(f"nothing is known of fabric {name}, only of {', '.join(names)}")
    return name


async def show(app: App, cluster: str | None = None, at_ms: int | None = None) -> Row:
    """Counts over all fabrics, or a cluster's; `fabrics` has them for each."""
    each: list[Row] = [
        {"fabric": name, "at_ms": topology.at_ms, **topology.counts()}
        for name, topology in (await _topologies(app, cluster, at_ms)).items()
    ]
    return {name: sum(row[name] for row in each) for name in Topology().counts()} | {
        "fabrics": each
    }


async def changes(
    app: App,
    cluster: str | None = None,
    kinds: Collection[str] = (),
    host: str | None = None,
    since_ms: int | None = None,
    until_ms: int | None = None,
    limit: int | None = None,
    offset: int = 0,
) -> list[Row]:
    """The change events, newest first, each with a `summary` and the scheduler's host names."""
    return await app.query(
        HEALTH_CONSUMER,
        queries.change_rows,
        Aliases(app.config),
        fabric=cluster and fabric_of(app.config, cluster),
        kinds=kinds,
        host=host,
        since_ms=since_ms,
        until_ms=until_ms,
        limit=limit,
        offset=offset,
    )


async def drawing(app: App, cluster: str | None = None) -> list[Row]:
    """For each fabric: `switches` in drawing order; `trunks` as [switch, switch, cables];
    `hosts` with their status; and the `faults` that hold. Switches are named by their index."""
    drawn = await app.query(HEALTH_CONSUMER, drawings)
    return [one for one in drawn if not cluster or one["fabric"] == fabric_of(app.config, cluster)]


async def export(
    app: App,
    form: Literal["xml", "dot", "slurm"],
    cluster: str | None = None,
    hosts: Collection[str] = (),
    at_ms: int | None = None,
) -> str:
    """`hosts` narrows the XML and topology.conf. The latter leaves out hosts that Slurm lacks."""
    fabric = await _one_fabric(app, cluster)
    topology = await rebuild(app.log, fabric, (await app.log.bounds(CHANGES))[0], at_ms)
    if not topology.nodes:
        raise BadInput(f"nothing is known of fabric {fabric} at that time")
    if form == "dot":
        return await asyncio.to_thread(exports.graphviz, topology, fabric)
    aliases, tree = Aliases(app.config), topology.tree
    ours = cluster if cluster in app.config.clusters else None
    named = [
        (name, owner, host)
        for name in _names_of(aliases, fabric, topology, hosts)
        for owner, host in aliases.on_fabric(fabric, name)
        if ours in (None, owner)
    ]
    if form == "slurm":
        listed = [(name, host) for name, owner, host in named if aliases.lists(owner, host)]
        listed += [
            (name, host)
            for name, owner, host in named
            if not aliases.hosts_of(owner) and (owner in app.config.clusters or not listed)
        ]
        paths = {host: path for name, host in reversed(listed) if (path := tree.path_of(name))}
        if not paths:
            raise BadInput(
                f"fabric {fabric} names no configured host; `gridtide status` lists both"
            )
        return exports.topology_conf(paths.items())
    adapters = defaultdict(set)
    for name, _, host in named:
        adapters[host].update(tree.adapters[name])
    guids = set().union(*adapters.values())
    counters = {} if at_ms else await app.query(HEALTH_CONSUMER, latest_counters, fabric, guids)
    return exports.fountain_xml(topology, adapters, counters)


def _names_of(
    aliases: Aliases, fabric: str, topology: Topology, hosts: Collection[str]
) -> list[str]:
    """The fabric's names for some hosts, or for all."""
    if not hosts:
        return sorted(topology.tree.adapters)
    spelt = defaultdict(set)
    for name in topology.tree.adapters:
        for _, host in aliases.on_fabric(fabric, name):
            spelt[host.lower()].add(name)
    wanted = {asked: aliases.on_fabric(fabric, asked)[0][1].lower() for asked in hosts}
    if unknown := [asked for asked, host in wanted.items() if host not in spelt]:
        raise BadInput(f"fabric {fabric} has no host called {unknown[0]}")
    return sorted(set().union(*(spelt[host] for host in wanted.values())))


async def accept(
    app: App, cluster: str | None = None, hosts: Collection[str] = (), *, dry_run: bool = False
) -> list[Row]:
    """Publish that what is down or slow now is meant to be: for some hosts, or for the fabric."""
    tracker = await Tracker.load(app.log, await _one_fabric(app, cluster))
    topology = tracker.topology
    names = _names_of(Aliases(app.config), tracker.fabric, topology, hosts) if hosts else None
    records = tracker.accept(max(now_ms(), topology.at_ms or 0), names and set(names))
    if not dry_run:
        await app.log.publish(*batches(records))
        if app.embedded:
            await app.catch_up(HEALTH_CONSUMER)
    return [{"kind": change.kind, "summary": describe(change)} for change in announced(records)]


async def impact(
    app: App,
    cluster: str | None = None,
    since_ms: int | None = None,
    until_ms: int | None = None,
    limit: int | None = None,
    offset: int = 0,
) -> list[Row]:
    """A row for each job and fault that met on a host, the latest fault first."""
    from pipeline.accounting.usage.queries import jobs_during
    from pipeline.app.wiring import RANK_CONSUMER, USAGE_CONSUMER
    from pipeline.ranking.state.records import running_jobs

    intervals = await app.query(HEALTH_CONSUMER, queries.fault_intervals, since_ms, until_ms)
    exposure = FaultImpact(intervals, cluster, since_ms, until_ms)
    if not (ranges := exposure.ranges()):
        return []
    await app.query(
        USAGE_CONSUMER,
        lambda db: exposure.check(job for r in ranges for job in jobs_during(db, *r)),
    )
    running = await app.query(RANK_CONSUMER, running_jobs, cluster)
    exposure.check(job | {"state": "running", "ended_ms": None} for job in running)
    return page(exposure.rows(), limit, offset)

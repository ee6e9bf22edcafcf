"""Ask a live fabric, and look up its port counters."""

from pydantic import ValidationError

from pipeline.app.app import App
from pipeline.app.wiring import HEALTH_CONSUMER
from pipeline.fabric.counters.queries import port_counters, port_hours
from pipeline.fabric.events import describe
from pipeline.fabric.history import fabric_names
from pipeline.fabric.live.sources import collectors, live_fabric
from pipeline.fabric.settings import Collector
from pipeline.fabric.tracker import Tracker
from pipeline.site.aliases import Aliases, fabric_of
from pipeline.site.rows import Row
from streams.errors import BadConfig, BadInput, explain


async def discover(
    app: App,
    /,
    cluster: str | None = None,
    *,
    count_for_s: float | None = None,
    **overrides: str | int | None,
) -> Row:
    """Walk a fabric once and publish what changed. `overrides` are a collector's settings."""
    from pipeline.fabric.live.publishing import discover_once

    configured = collectors(app.config.fabric, app.config)
    if cluster is None and len(configured) == 1:
        fabric = next(iter(configured))
    else:
        fabric = live_fabric(app.config, cluster, "--cluster")
    given = {key: value for key, value in overrides.items() if value is not None}
    try:
        settings = Collector.model_validate(dict(configured.get(fabric, Collector())) | given)
    except ValidationError as error:
        raise BadConfig(explain(error)) from None
    found = await discover_once(app.log, settings, fabric, count_for_s)
    return {
        "fabric": fabric,
        **found.counts,
        "silent_ports": found.silent_ports,
        "without_lid": found.unaddressed,
        "counter_events": found.counter_events,
        "changes": [{"kind": one.kind, "what": describe(one)} for one in found.changes],
    }


async def counters(
    app: App, node: str | None = None, cluster: str | None = None, limit: int = 50, offset: int = 0
) -> list[Row]:
    """The latest rates and totals of the ports that have not always been quiet."""
    fabric = cluster and fabric_of(app.config, cluster)
    guids = await _guids_of(app, fabric, node)
    return await app.query(HEALTH_CONSUMER, port_counters, fabric, guids, limit, offset)


async def hourly_counters(
    app: App,
    node: str | None = None,
    cluster: str | None = None,
    since_ms: int | None = None,
    until_ms: int | None = None,
    limit: int = 50,
    offset: int = 0,
) -> list[Row]:
    fabric = cluster and fabric_of(app.config, cluster)
    guids = await _guids_of(app, fabric, node)
    return await app.query(
        HEALTH_CONSUMER, port_hours, fabric, guids, since_ms, until_ms, limit, offset
    )


async def _guids_of(app: App, fabric: str | None, wanted: str | None) -> set[str] | None:
    """The nodes that a host's name, a node's name or a GUID means."""
    if wanted is None:
        return None
    aliases, spelt = Aliases(app.config), wanted.lower()
    host = aliases.resolve(spelt)[1]
    guids = {
        node.guid
        for name in ([fabric] if fabric else await fabric_names(app.log))
        for node in (await Tracker.load(app.log, name)).topology.nodes.values()
        if spelt in (node.name.lower(), node.description.lower())
        or spelt.removeprefix("0x").zfill(16) == node.guid
        or (node.host and aliases.resolve(node.host.lower())[1] == host)
    }
    if not guids:
        raise BadInput(f"no host, switch or GUID on the fabric is called {wanted}")
    return guids

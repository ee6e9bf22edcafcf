"""The fabric, the hosts' health, and alerts."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any, Literal

from pipeline.app.api.operation import (
    Command,
    Json,
    OnStoredData,
    Operation,
    Paged,
    Period,
    Query,
    Send,
    option,
)
from streams.errors import BadArgument

if TYPE_CHECKING:
    from annotated_types import Le

    from pipeline.app.api.arguments import Choice, HostNames, Listed, Moment
    from pipeline.app.app import App
    from pipeline.fabric import results
    from pipeline.fabric.events import ChangeKind
    from pipeline.fabric.queries import Fabrics
    from pipeline.health.events import AffectedJob, HostHealth, HostStatus
    from pipeline.site.events import Alert
    from pipeline.site.fields import Duration
    from streams.topic import Name


class OfCluster(Operation):
    cluster: Name | None = option("Only this cluster, or its fabric.")

    def fabrics(self, app: App) -> Fabrics:
        from pipeline.fabric.queries import Fabrics

        return Fabrics(app.log, app.config, self.cluster, app.threads)


class OfHosts(OfCluster):
    hosts: HostNames = option("Only these, like n[01-04].", (), positional=True)


class FabricQuery(Query, OfCluster, command="fabric show"):
    """Count the switches, adapters and working links, now or at any earlier moment."""

    routes = ("GET /fabric",)

    at: Moment | None = option("As it was known to be then.")

    async def run(self, app: App) -> results.FabricTotals:
        return await self.fabrics(app).totals(self.at)


class ChangesQuery(Query, OfCluster, Period, Paged, command="fabric changes"):
    """List the latest changes to the fabric.

    They come in the order in which they happened; on the HTTP route, the newest first.
    """

    kind: Listed[ChangeKind] = option("Like link_down.", ())
    host: Name | None = option("Only those that this host is behind.")

    @classmethod
    def on_client(cls, send: Send, arguments: Json) -> Any:
        return send(arguments)[::-1]

    async def run(self, app: App) -> list[results.ListedChange]:
        from pipeline.health.queries import change_rows
        from pipeline.site.aliases import Aliases

        which = self.fabrics(app).named, self.kind, self.host, self.since, self.until
        return await app.query("health", change_rows, Aliases(app.config), *which, self.page)


class TopologyExport(Query, OfHosts, command="fabric export"):
    """Write the topology for another program."""

    routes = ("POST /fabric/export",)

    form: Choice[Literal["xml", "dot", "slurm"]] = option(
        "Fountain's XML, Graphviz, or Slurm's topology.conf.",
        ...,
        flags="--as",
        metavar="xml|dot|slurm",
    )
    host: HostNames = option("The same as naming it.", ())
    at: Moment | None = option("As it was known to be then.")

    async def run(self, app: App) -> str:
        from pipeline.fabric.counters.queries import latest_counters
        from pipeline.fabric.exports import fountain_xml, graphviz

        fabrics, hosts = self.fabrics(app), [*self.hosts, *self.host]
        if hosts and self.form == "dot":
            raise BadArgument("hosts", "the graph is of the whole fabric")
        name, topology = await fabrics.one(self.at)
        if self.form == "dot":
            return await app.compute(graphviz, topology, name)
        if self.form == "slurm":
            return await app.compute(fabrics.topology_conf, name, topology, hosts)
        adapters = await app.compute(fabrics.adapters, name, topology, hosts)
        guids = set().union(*adapters.values())
        counters = {} if self.at else await app.query("health", latest_counters, name, guids)
        return await app.compute(fountain_xml, topology, adapters, counters)


class ImpactQuery(Query, OfCluster, Period, Paged, command="fabric impact"):
    """List the jobs that ran, or still run, on a host while a fault affected it."""

    async def run(self, app: App) -> list[AffectedJob]:
        from pipeline.accounting.usage.queries import jobs_during
        from pipeline.health.impact import FaultImpact
        from pipeline.health.queries import fault_intervals
        from pipeline.ranking.state.records import running_jobs

        intervals = await app.query("health", fault_intervals, self.since, self.until)
        impact = FaultImpact(intervals, self.cluster, self.since, self.until)
        if not (ranges := impact.ranges()):
            return []
        await app.query(
            "usage", lambda db: impact.check(j for r in ranges for j in jobs_during(db, *r))
        )
        running = await app.query("rank", running_jobs, self.cluster)
        impact.check(job | {"state": "running", "ended_ms": None} for job in running)
        return (await app.compute(impact.affected))[self.page]


class AcceptCommand(OnStoredData, OfHosts, command="fabric accept"):
    """Take what is unplugged or slow now as meant, which resolves its alerts."""

    yes: bool = option("Do it; otherwise only list it.", False)

    async def run(self, app: App) -> list[results.AcceptedChange]:
        changes = await self.fabrics(app).accept(self.hosts, publish=self.yes)
        if self.yes and app.embedded:
            await app.catch_up("health")
        if changes and not self.yes:
            app.note("Nothing was published; add --yes.")
        return changes


class DiscoverCommand(Command, command="fabric discover"):
    """Walk the InfiniBand fabric once, read-only, and publish what changed."""

    cluster: Name | None = option("A cluster on the fabric.")
    device: Name | None = option("The local adapter, such as mlx5_0.")
    port: int | None = option("Its port.")
    max_hops: int | None = option("How far to go; 63 by default.")
    counters: Annotated[Duration, Le(3600)] | None = option(
        "Also measure every port for this long, like 10s."
    )

    async def run(self, app: App) -> list[results.DiscoveredFabric]:
        from pipeline.fabric.live.publishing import discover_once
        from pipeline.fabric.live.sources import collector_of

        fabric, collector = collector_of(app.config.fabric, app.config, self.cluster)
        collector = collector.replacing(device=self.device, port=self.port, max_hops=self.max_hops)
        return [await discover_once(app.log, collector, fabric, self.counters)]


class CountersQuery(Query, OfCluster, Period, Paged, command="fabric counters"):
    """Traffic and errors by port: most errors first, then most traffic."""

    node: Name | None = option("A host, a switch or a GUID.", positional=True)
    hourly: bool = option("Sums and peaks by hour; a time implies it.", False)

    async def run(self, app: App) -> list[results.PortCounters] | list[results.PortHour]:
        from pipeline.fabric.counters.queries import port_counters, port_hours

        fabrics = self.fabrics(app)
        ports = fabrics.named, await fabrics.guids_of(self.node) if self.node else None
        if self.hourly or self.since is not None or self.until is not None:
            return await app.query("health", port_hours, *ports, self.since, self.until, self.page)
        return await app.query("health", port_counters, *ports, self.page)


class HostsQuery(Query, OfHosts, Paged, command="hosts"):
    """List each host's health, with the reasons."""

    status: Listed[HostStatus] = option("Like down,degraded.", ())

    async def run(self, app: App) -> list[HostHealth]:
        from pipeline.health.queries import host_health

        which = self.cluster, self.status, self.hosts
        return await app.query("health", host_health, app.config, *which, self.page)


class AlertsQuery(Query, Paged, command="alerts"):
    """List the alerts that are firing, then those that resolved lately, each newest first."""

    http_defaults = {"status": "firing", "since": "1970-01"}

    status: Choice[Literal["firing", "resolved", "all"]] = option(
        "Which to list.", "all", metavar="firing|resolved|all"
    )
    since: Moment | None = option("How far back to list resolved ones.", "1d ago")

    async def run(self, app: App) -> list[Alert]:
        from pipeline.app.wiring import ALERT_TABLES
        from pipeline.site.alerts import not_after, stored_alerts
        from streams.clock import now_ms

        since_ms = None if self.status == "firing" else self.since
        alerts = []
        for consumer, table in ALERT_TABLES.items():
            alerts += await app.query(consumer, stored_alerts, table, self.status, since_ms)
        alerts = [not_after(alert, now_ms()) for alert in alerts]
        alerts.sort(key=lambda one: (one.status, -(one.resolved_ms or one.since_ms), one.id))
        return alerts[self.page]

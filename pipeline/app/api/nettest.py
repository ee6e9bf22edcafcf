"""Network tests: run them, and read the results."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pipeline.app.api.operation import Command, Paged, Query, option

if TYPE_CHECKING:
    from pipeline.app.api.arguments import Listed, Several
    from pipeline.app.app import App
    from pipeline.nettest.events import LatestSample, Sample
    from pipeline.nettest.settings import ProbeSize, Transport
    from pipeline.site.fields import Duration, Size
    from streams.topic import Name


class NettestCommand(Command, command="nettest run"):
    """Test running agents against each other, and publish the samples."""

    agents: Several[str] = option(
        "Or lists, like n[01-16]; or nettest.peers.", (), positional=True, metavar="HOST:PORT"
    )
    origin: Name | None = option(
        "One agent, or `here`, instead of all pairs.", flags="--from", metavar="AGENT"
    )
    sizes: Listed[ProbeSize] = option("By default 1,1KiB,1MiB.", ())
    transport: Listed[Transport] = option("tcp, rdma, or tcp,rdma.", ())
    stream: bool = option("Also measure one-way bulk bandwidth.", False)
    duration: Duration | None = option("Of each test; by default 0.1s.")
    timeout: Duration | None = option("For an answer; by default 5s.")
    cluster: Name | None = option("That the hosts belong to.")
    mqtt: bool = option("Publish through the MQTT broker, not to the log.", False)

    @property
    def uses_log(self) -> bool:
        return not self.mqtt

    async def run(self, app: App) -> list[Sample]:
        from pipeline.nettest.events import SAMPLES
        from pipeline.nettest.probes.sweep import Sweep, participants

        settings = app.config.nettest.replacing(
            sizes=self.sizes,
            transports=self.transport,
            stream=self.stream or None,
            duration=self.duration,
            timeout=self.timeout,
            cluster=self.cluster,
        )
        agents, origin = participants(settings, self.agents, self.origin)
        sweep = Sweep(settings, app.config.cluster_for(settings.cluster), app.advance)
        if not self.mqtt:
            await app.publish(SAMPLES.encode(samples := await sweep.run(agents, origin)))
            return samples
        from streams.sources.mqtt import publish

        await publish(app.config.mqtt, SAMPLES.encode([]))  # find a fault before the tests
        await publish(app.config.mqtt, SAMPLES.encode(samples := await sweep.run(agents, origin)))
        return samples


class NettestQuery(Query, Paged, command="nettest report"):
    """Show the latest round trips and bandwidths."""

    routes = ("GET /nettest",)

    cluster: Name | None = option("Only this cluster.")
    host: Name | None = option("Only tests to or from this host.")
    source: Name | None = option("Only tests from this one.", flags="--from")
    tool: Name | None = option("Such as gridtide, h2o or osu.")
    transport: Name | None = option("Such as tcp or rdma.")
    test: Name | None = option("Such as pingpong or stream.")
    size_bytes: Size | None = option("Only this message size, like 1MiB.", flags="--size")

    async def run(self, app: App) -> list[LatestSample]:
        from pipeline.nettest.queries import report

        wanted = {name: getattr(self, name) for name in self.options if name not in Paged.options}
        return await app.query("health", report, wanted, self.page)

"""Network tests: run them, and read the results."""

from collections.abc import Callable, Sequence
from typing import Any

from pipeline.app.app import App, open_app
from pipeline.app.config.model import Config
from pipeline.app.wiring import HEALTH_CONSUMER
from pipeline.nettest import queries
from pipeline.nettest.events import SAMPLES
from pipeline.nettest.probes.sweep import HERE, Sweep


async def report(
    app: App,
    *,
    cluster: str | None = None,
    host: str | None = None,
    source: str | None = None,
    tool: str | None = None,
    transport: str | None = None,
    test: str | None = None,
    size_bytes: int | None = None,
    limit: int | None = None,
    offset: int = 0,
) -> list[dict[str, Any]]:
    """Each series' latest sample, with its counts and usual values. `host` is either end."""
    wanted: dict[str, Any] = {"cluster": cluster, "host": host, "source": source, "tool": tool}
    wanted |= {"transport": transport, "test": test, "size_bytes": size_bytes}
    return await app.query(HEALTH_CONSUMER, queries.report, wanted, limit, offset)


async def heat_map(
    app: App, *, cluster: str | None = None, metric: queries.Figure = "rtt_us", side: int = 64
) -> dict[str, Any]:
    """`values[source][target]` over `hosts`. Past `side` hosts, a cell is its worst pair."""
    return await app.query(HEALTH_CONSUMER, queries.heat_map, cluster, metric, side)


async def run_tests(
    config: Config,
    agents: Sequence[str],
    origin: str | None = None,
    *,
    over_mqtt: bool = False,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> list[dict[str, Any]]:
    """Test the agents and publish the samples. A lone agent is tested from this process."""
    sweep = Sweep(config.nettest, config.cluster_for(config.nettest.cluster), on_progress)
    origin = origin or (HERE if len(agents) == 1 else None)
    if over_mqtt:
        from streams.sources.mqtt import publish

        await publish(config.mqtt, SAMPLES.encode([]))  # find a fault before the tests, not after
        samples = await sweep.run(agents, origin)
        await publish(config.mqtt, SAMPLES.encode(samples))
    else:
        async with open_app(config) as app:
            samples = await sweep.run(agents, origin)
            await app.log.publish(SAMPLES.encode(samples))
            if app.embedded:
                await app.catch_up(HEALTH_CONSUMER)
    return [sample.model_dump() for sample in samples]

"""The live sources that the `nettest` section asks for."""

from functools import partial

from pipeline.nettest.events import SAMPLES
from pipeline.nettest.settings import NettestSettings
from pipeline.site.clusters import SiteConfig
from streams.errors import Unreachable
from streams.sources.runner import Source, SourceContext


def sources(settings: NettestSettings, site: SiteConfig) -> list[Source]:
    wanted = []
    if every_s := settings.every:
        run = partial(_sweep, settings, site.cluster_for(settings.cluster), every_s)
        wanted.append(Source("nettest", run, quiet_after_s=3 * every_s))
    for h2o in settings.h2o:
        from pipeline.nettest.h2o_poller import poll

        run = partial(poll, h2o, site.cluster_for(h2o.cluster))
        wanted.append(Source(f"h2o {h2o.url}", run, quiet_after_s=3 * h2o.every))
    return wanted


async def _sweep(
    settings: NettestSettings, cluster: str, every_s: float, context: SourceContext
) -> None:
    from pipeline.nettest.probes.sweep import Sweep

    async for _ in context.rounds(every_s):
        samples = await Sweep(settings, cluster).run(settings.endpoints())
        if not any(sample.source for sample in samples):
            raise Unreachable(f"no agent answers; {samples[0].error}")
        await context.deliver(SAMPLES.encode(samples))

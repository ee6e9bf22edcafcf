"""The live sources that the `nettest` section asks for."""

from pipeline.nettest.settings import NettestSettings
from pipeline.site.clusters import Site
from streams.sources import Source


def sources(settings: NettestSettings, site: Site) -> list[Source]:
    return []

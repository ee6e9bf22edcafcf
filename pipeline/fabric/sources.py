"""The live sources that the `fabric` section asks for."""

from pipeline.fabric.settings import FabricSettings
from pipeline.site.clusters import Site
from streams.sources import Source


def sources(settings: FabricSettings, site: Site) -> list[Source]:
    return []

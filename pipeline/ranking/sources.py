"""The live sources that the `ranking` section asks for."""

from pipeline.ranking.settings import RankingSettings
from pipeline.site.clusters import Site
from streams.sources import Source


def sources(settings: RankingSettings, site: Site) -> list[Source]:
    return []

"""The live sources that the `accounting` section asks for."""

from pipeline.accounting.settings import AccountingSettings
from pipeline.site.clusters import Site
from streams.sources import Source


def sources(settings: AccountingSettings, site: Site) -> list[Source]:
    return []

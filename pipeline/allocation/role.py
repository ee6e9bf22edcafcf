"""The declaration of the `allocate` consumer."""

import sqlalchemy as sa

from pipeline.accounting.events import USAGE
from pipeline.accounting.usage_settings import UsageSettings
from pipeline.allocation.events import REQUESTS
from pipeline.allocation.settings import AllocationSettings
from pipeline.allocation.tables import METADATA
from pipeline.health.events import HOST_HEALTH
from pipeline.ranking.events import CE_STATE
from pipeline.ranking.settings import RankingSettings
from pipeline.site.alerts import ALERTS
from pipeline.site.clusters import SiteConfig
from pipeline.site.placements import ALLOCATIONS
from streams.consumer import Consumer, ConsumerSpec


class AllocateConfig(SiteConfig):
    usage: UsageSettings = UsageSettings()
    ranking: RankingSettings = RankingSettings()
    allocation: AllocationSettings = AllocationSettings()


def _load(config: AllocateConfig, db: sa.Connection, partition: int) -> Consumer:
    from pipeline.allocation.consumer import AllocateConsumer

    return AllocateConsumer(config, db)


ALLOCATE_CONSUMER = ConsumerSpec(
    name="allocate",
    journal_partition=2,
    inputs=(REQUESTS, CE_STATE, USAGE, HOST_HEALTH),
    outputs=(ALLOCATIONS, ALERTS),
    tables=METADATA,
    settings=AllocateConfig,
    load=_load,
    decides=(ALLOCATIONS, ALERTS),
)

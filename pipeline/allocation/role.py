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
from pipeline.site.clusters import Site
from pipeline.site.placements import ALLOCATIONS
from streams.consumer import Consumer, Role


class AllocateSetup(Site):
    usage: UsageSettings = UsageSettings()
    ranking: RankingSettings = RankingSettings()
    allocation: AllocationSettings = AllocationSettings()


def _load(setup: AllocateSetup, db: sa.Connection, partition: int) -> Consumer:
    from pipeline.allocation.consumer import AllocateConsumer

    return AllocateConsumer(setup, db)


ALLOCATE_ROLE = Role(
    name="allocate",
    lane=2,
    inputs=(REQUESTS, CE_STATE, USAGE, HOST_HEALTH),
    outputs=(ALLOCATIONS, ALERTS),
    tables=METADATA,
    settings=AllocateSetup,
    load=_load,
    decides=(ALLOCATIONS, ALERTS),
)

"""The declaration of the `rank` consumer."""

import sqlalchemy as sa

from pipeline.accounting.events import USAGE
from pipeline.health.events import HOST_HEALTH
from pipeline.ranking.events import CE_STATE, RANKINGS
from pipeline.ranking.settings import RankingSettings
from pipeline.ranking.tables import METADATA
from pipeline.site.clusters import SiteConfig
from pipeline.site.placements import ALLOCATIONS
from streams.consumer import Consumer, ConsumerSpec


class RankConfig(SiteConfig):
    ranking: RankingSettings = RankingSettings()


def _load(config: RankConfig, db: sa.Connection, partition: int) -> Consumer:
    from pipeline.ranking.consumer import RankConsumer

    return RankConsumer(config, db)


RANK_CONSUMER = ConsumerSpec(
    name="rank",
    journal_partition=1,
    inputs=(CE_STATE, USAGE, HOST_HEALTH, ALLOCATIONS),
    outputs=(RANKINGS,),
    tables=METADATA,
    settings=RankConfig,
    load=_load,
)

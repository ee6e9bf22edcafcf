"""The declaration of the `usage` consumer."""

import sqlalchemy as sa

from pipeline.accounting.events import JOBS, USAGE
from pipeline.accounting.tables import METADATA
from pipeline.accounting.usage_settings import UsageSettings
from pipeline.site.clusters import SiteConfig
from streams.consumer import Consumer, ConsumerSpec
from streams.journal import SINGLE_WORKER_PARTITIONS


class UsageConfig(SiteConfig):
    usage: UsageSettings = UsageSettings()


def _load(config: UsageConfig, db: sa.Connection, partition: int) -> Consumer:
    from pipeline.accounting.consumer import UsageConsumer

    return UsageConsumer(config.timezone, config.usage.rates)


USAGE_CONSUMER = ConsumerSpec(
    name="usage",
    journal_partition=SINGLE_WORKER_PARTITIONS,
    inputs=(JOBS,),
    outputs=(USAGE,),
    tables=METADATA,
    settings=UsageConfig,
    load=_load,
    max_batch=65_536,
    rest_s=0.5,  # a batch costs 15 ms however small, and each is published and journalled
)

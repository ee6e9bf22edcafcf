"""The declaration of the `health` consumer."""

import sqlalchemy as sa

from pipeline.fabric.counters.events import COUNTERS
from pipeline.fabric.events import CHANGES
from pipeline.health.events import HOST_HEALTH
from pipeline.health.settings import HealthSettings
from pipeline.health.tables import METADATA
from pipeline.nettest.events import SAMPLES
from pipeline.site.alerts import ALERTS
from pipeline.site.clusters import SiteConfig
from streams.consumer import Consumer, ConsumerSpec


class HealthConfig(SiteConfig):
    health: HealthSettings = HealthSettings()


def _load(config: HealthConfig, db: sa.Connection, partition: int) -> Consumer:
    from pipeline.health.consumer import HealthConsumer

    return HealthConsumer(config, config.health, db)


HEALTH_CONSUMER = ConsumerSpec(
    name="health",
    journal_partition=0,
    inputs=(CHANGES, COUNTERS, SAMPLES),
    outputs=(HOST_HEALTH, ALERTS),
    tables=METADATA,
    settings=HealthConfig,
    load=_load,
    decides=(HOST_HEALTH, ALERTS),
)

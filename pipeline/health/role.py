"""The declaration of the `health` consumer."""

import sqlalchemy as sa

from pipeline.fabric.counters.events import COUNTERS
from pipeline.fabric.events import CHANGES
from pipeline.health.events import HOST_HEALTH
from pipeline.health.settings import HealthSettings
from pipeline.health.tables import METADATA
from pipeline.nettest.events import SAMPLES
from pipeline.site.alerts import ALERTS
from pipeline.site.clusters import Site
from streams.consumer import Consumer, Role


class HealthSetup(Site):
    health: HealthSettings = HealthSettings()


def _load(setup: HealthSetup, db: sa.Connection, partition: int) -> Consumer:
    from pipeline.health.consumer import HealthConsumer

    return HealthConsumer(setup, setup.health, db)


HEALTH_ROLE = Role(
    name="health",
    lane=0,
    inputs=(CHANGES, COUNTERS, SAMPLES),
    outputs=(HOST_HEALTH, ALERTS),
    tables=METADATA,
    settings=HealthSetup,
    load=_load,
    decides=(HOST_HEALTH, ALERTS),
)

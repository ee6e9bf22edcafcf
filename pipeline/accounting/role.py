"""The declaration of the `usage` consumer."""

import sqlalchemy as sa

from pipeline.accounting.events import JOBS, USAGE
from pipeline.accounting.tables import METADATA
from pipeline.accounting.usage_settings import UsageSettings
from pipeline.site.clusters import Site
from streams.consumer import Consumer, Role
from streams.journal import SINGLE_LANES


class UsageSetup(Site):
    usage: UsageSettings = UsageSettings()


def _load(setup: UsageSetup, db: sa.Connection, partition: int) -> Consumer:
    from pipeline.accounting.consumer import UsageConsumer

    return UsageConsumer(setup.timezone, setup.usage.rates)


USAGE_ROLE = Role(
    name="usage",
    lane=SINGLE_LANES,
    inputs=(JOBS,),
    outputs=(USAGE,),
    tables=METADATA,
    settings=UsageSetup,
    load=_load,
    max_batch=65_536,
    rest_s=0.5,  # a batch costs 15 ms however small, and each is published and journalled
)

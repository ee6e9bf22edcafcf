"""The tables of topics, consumers, formats and sources."""

from collections.abc import Iterable
from functools import partial
from typing import Any

from pipeline.accounting.events import JOBS, USAGE
from pipeline.accounting.loads.events import LOADS
from pipeline.accounting.usage.settings import UsageConfig
from pipeline.accounting.usage.tables import METADATA as USAGE_TABLES
from pipeline.allocation.events import REQUESTS
from pipeline.allocation.settings import AllocateConfig
from pipeline.allocation.tables import ALERT_ROWS as ALLOCATE_ALERTS
from pipeline.allocation.tables import METADATA as ALLOCATE_TABLES
from pipeline.app.config.in_force import SETTINGS
from pipeline.app.config.model import Config
from pipeline.fabric.counters.events import COUNTERS
from pipeline.fabric.events import CHANGES
from pipeline.health.events import HOST_HEALTH
from pipeline.health.settings import HealthConfig
from pipeline.health.tables import ALERT_ROWS as HEALTH_ALERTS
from pipeline.health.tables import METADATA as HEALTH_TABLES
from pipeline.ingest.uploads import Format
from pipeline.nettest.events import SAMPLES
from pipeline.ranking.events import CE_STATE, RANKINGS
from pipeline.ranking.settings import RankConfig
from pipeline.ranking.state.records import METADATA as RANK_TABLES
from pipeline.site.events import ALERTS, ALLOCATIONS
from streams.consumer import ConsumerSpec
from streams.deadletters import DEAD_LETTERS
from streams.runtime.journal import SINGLE_WORKER_PARTITIONS, journal_of
from streams.sources.runner import SOURCES, Source
from streams.topic import Topic

USAGE_CONSUMER = ConsumerSpec(
    name="usage",
    journal_partition=SINGLE_WORKER_PARTITIONS,
    inputs=(JOBS,),
    outputs=(USAGE,),
    tables=USAGE_TABLES,
    settings=UsageConfig,
    logic="pipeline.accounting.usage.consumer:UsageConsumer",
    rules=2,
    max_batch=65_536,
    rest_s=0.5,  # a batch costs 15 ms however small, and each is published and journalled
)

HEALTH_CONSUMER = ConsumerSpec(
    name="health",
    journal_partition=0,
    inputs=(CHANGES, COUNTERS, SAMPLES),
    outputs=(HOST_HEALTH, ALERTS),
    tables=HEALTH_TABLES,
    settings=HealthConfig,
    logic="pipeline.health.consumer:HealthConsumer",
    decides=(HOST_HEALTH, ALERTS),
    rules=2,
)

ALLOCATE_CONSUMER = ConsumerSpec(
    name="allocate",
    journal_partition=2,
    inputs=(REQUESTS, CE_STATE, USAGE, HOST_HEALTH),
    outputs=(ALLOCATIONS, ALERTS),
    tables=ALLOCATE_TABLES,
    settings=AllocateConfig,
    logic="pipeline.allocation.consumer:AllocateConsumer",
    decides=(ALLOCATIONS, ALERTS),
    rules=2,
)

RANK_CONSUMER = ConsumerSpec(
    name="rank",
    journal_partition=1,
    inputs=(CE_STATE, USAGE, HOST_HEALTH, ALLOCATIONS),
    outputs=(RANKINGS,),
    tables=RANK_TABLES,
    settings=RankConfig,
    logic="pipeline.ranking.consumer:RankConsumer",
    rules=2,
)


CONSUMERS = (USAGE_CONSUMER, HEALTH_CONSUMER, ALLOCATE_CONSUMER, RANK_CONSUMER)
"""Each reads the outputs only of those before it."""
SPECS = {spec.name: spec for spec in CONSUMERS}
ALERT_TABLES = {"health": HEALTH_ALERTS, "allocate": ALLOCATE_ALERTS}

OUTPUTS = tuple(dict.fromkeys(topic for spec in CONSUMERS for topic in spec.outputs))
INPUTS = tuple(dict.fromkeys(t for spec in CONSUMERS for t in spec.inputs if t not in OUTPUTS))
JOURNALS = tuple(dict.fromkeys(map(journal_of, CONSUMERS)))
TOPICS: tuple[Topic[Any], ...] = (
    *INPUTS,
    *OUTPUTS,
    DEAD_LETTERS,
    *JOURNALS,
    SOURCES,
    LOADS,
    SETTINGS,
)


def with_feeders(names: Iterable[str]) -> list[ConsumerSpec]:
    """These consumers, and those whose outputs they read, in order."""
    needed = {SPECS[name] for name in names}
    for spec in reversed(CONSUMERS):
        if any(topic in reader.inputs for reader in needed for topic in spec.outputs):
            needed.add(spec)
    return [spec for spec in CONSUMERS if spec in needed]


def formats() -> tuple[Format, ...]:
    """In the order in which they are tried; accounting has the least distinctive files."""
    from pipeline.accounting.formats import FORMATS as ACCOUNTING
    from pipeline.fabric.formats import FORMATS as FABRIC
    from pipeline.nettest.formats import FORMATS as NETTEST
    from pipeline.ranking.formats import FORMATS as RANKING

    return (*FABRIC, *NETTEST, *RANKING, *ACCOUNTING)


def sources(config: Config) -> list[Source]:
    from pipeline.accounting.live import sources as accounting
    from pipeline.fabric.live import sources as fabric
    from pipeline.nettest import sources as nettest
    from pipeline.ranking.live import sources as ranking

    return [
        *accounting.sources(config.accounting, config, config.kafka),
        *fabric.sources(config.fabric, config),
        *nettest.sources(config.nettest, config),
        *ranking.sources(config.ranking, config),
        *_mqtt_bridge(config),
    ]


def _mqtt_bridge(config: Config) -> list[Source]:
    if not config.mqtt.host:
        return []
    from streams.sources.mqtt import bridge

    return [Source("mqtt", partial(bridge, config.mqtt, INPUTS))]

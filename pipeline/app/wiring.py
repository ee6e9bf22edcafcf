"""The tables of topics, consumers, formats and sources."""

from typing import Any

from pipeline.accounting.role import USAGE_CONSUMER
from pipeline.allocation.role import ALLOCATE_CONSUMER
from pipeline.app.config import Config
from pipeline.health.role import HEALTH_CONSUMER
from pipeline.ranking.role import RANK_CONSUMER
from pipeline.site.uploads import Format
from streams.deadletters import DEAD_LETTERS
from streams.errors import BadConfig
from streams.journal import JOURNAL
from streams.sources import SOURCES, Source
from streams.topic import Topic

CONSUMERS = (USAGE_CONSUMER, HEALTH_CONSUMER, ALLOCATE_CONSUMER, RANK_CONSUMER)
"""Each reads the outputs only of those before it."""

OUTPUTS = tuple(dict.fromkeys(topic for spec in CONSUMERS for topic in spec.outputs))
INPUTS = tuple(dict.fromkeys(t for spec in CONSUMERS for t in spec.inputs if t not in OUTPUTS))
TOPICS: tuple[Topic[Any], ...] = (*INPUTS, *OUTPUTS, DEAD_LETTERS, JOURNAL, SOURCES)


def topic_named(name: str, prefix: str) -> Topic[Any]:
    for topic in TOPICS:
        if name in (topic.name, prefix + topic.name):
            return topic
    raise BadConfig(f"no topic is called {name}; they are {', '.join(t.name for t in TOPICS)}")


def formats() -> tuple[Format, ...]:
    """In the order in which they are tried; accounting has the least distinctive files."""
    from pipeline.accounting.formats import FORMATS as ACCOUNTING
    from pipeline.fabric.formats import FORMATS as FABRIC
    from pipeline.nettest.formats import FORMATS as NETTEST
    from pipeline.ranking.formats import FORMATS as RANKING

    return (*FABRIC, *NETTEST, *RANKING, *ACCOUNTING)


def sources(config: Config) -> list[Source]:
    from pipeline.accounting import sources as accounting
    from pipeline.app import bridge
    from pipeline.fabric import sources as fabric
    from pipeline.nettest import sources as nettest
    from pipeline.ranking import sources as ranking

    return [
        *accounting.sources(config.accounting, config, config.kafka),
        *fabric.sources(config.fabric, config),
        *nettest.sources(config.nettest, config),
        *ranking.sources(config.ranking, config),
        *bridge.sources(config),
    ]

"""The MQTT bridge as a source."""

from pipeline.app.config import Config
from streams.sources import Source


def sources(config: Config) -> list[Source]:
    return []

"""The MQTT bridge as a source."""

from functools import partial

from pipeline.app.config import Config
from streams.sources import Source


def sources(config: Config) -> list[Source]:
    if not config.mqtt.host:
        return []
    from pipeline.app.wiring import INPUTS
    from streams.mqtt import bridge

    return [Source("mqtt", partial(bridge, config.mqtt, INPUTS))]

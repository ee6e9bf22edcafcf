"""The `mqtt` section of the configuration."""

from streams.settings import Section


class MqttSettings(Section):
    pass

"""The `health` section of the configuration."""

from streams.settings import Section


class HealthSettings(Section):
    pass

"""The `usage` section of the configuration."""

from streams.settings import Section


class UsageSettings(Section):
    pass

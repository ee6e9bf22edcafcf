"""The `nettest` section of the configuration."""

from streams.settings import Section


class NettestSettings(Section):
    pass

"""The `fabric` section of the configuration."""

from streams.settings import Section


class FabricSettings(Section):
    pass

"""The `allocation` section of the configuration."""

from streams.settings import Section


class AllocationSettings(Section):
    pass

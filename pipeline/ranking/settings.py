"""The `ranking` section of the configuration."""

from streams.settings import Section


class RankingSettings(Section):
    pass

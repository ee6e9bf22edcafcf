"""The `accounting` section of the configuration."""

from streams.settings import Section


class AccountingSettings(Section):
    pass

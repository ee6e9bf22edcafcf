"""The `allocation` section of the configuration."""

from datetime import date
from itertools import pairwise

from pydantic import Field, field_validator, model_validator

from pipeline.accounting.usage.settings import UsageSettings
from pipeline.ranking.settings import RankConfig
from pipeline.site.fields import Duration
from pipeline.site.placements import Padding, Policy
from streams.settings import Section
from streams.topic import Name


class Grant(Section):
    """What an account may use on all clusters together, in the unit of charges."""

    account: Name
    granted: float = Field(ge=0, le=10**15)
    since: date = Field(date(1970, 1, 1), ge=date(1970, 1, 1))
    until: date = Field(date(2199, 1, 1), le=date(2199, 1, 1))
    """The first day that it no longer covers."""

    @model_validator(mode="after")
    def _has_days(self) -> "Grant":
        if self.until <= self.since:
            raise ValueError("until must be later than since")
        return self


class AllocationSettings(Section):
    policy: Policy = "aligned"
    padding: Padding = 0
    lease: Duration | None = None
    """For requests that give none. Without either, an allocation does not expire."""
    overtakes: int = Field(32, ge=0, le=1000)
    """How many of the requests after a waiting one may take room that it could use."""
    max_waiting: int = Field(100_000, ge=0)
    budgets: list[Grant] = []

    @field_validator("budgets")
    @classmethod
    def _periods_do_not_overlap(cls, grants: list[Grant]) -> list[Grant]:
        grants = sorted(grants, key=lambda grant: (grant.account, grant.since))
        for one, later in pairwise(grants):
            if one.account == later.account and later.since < one.until:
                raise ValueError(f"{one.account} has two budgets for {later.since}")
        return grants


class AllocateConfig(RankConfig):
    usage: UsageSettings = UsageSettings()
    allocation: AllocationSettings = AllocationSettings()

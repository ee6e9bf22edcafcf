"""The `allocation` section of the configuration."""

from itertools import pairwise

from pydantic import Field, field_validator

from pipeline.accounting.usage.settings import UsageSettings
from pipeline.bank.grants import Grant
from pipeline.ranking.settings import RankConfig
from pipeline.site.events import Padding, Policy
from pipeline.site.fields import Duration
from streams.settings import Section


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

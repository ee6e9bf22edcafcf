"""The `usage` section of the configuration, and what a job costs under it."""

from collections.abc import Sequence
from datetime import date

from pydantic import Field, model_validator

from streams.settings import Section
from streams.topic import Name

MAX_PRICE = 10**6


class Rate(Section):
    """What an hour costs from a day on, in one queue, on one cluster, or everywhere."""

    cluster: Name | None = None
    queue: Name | None = None
    since: date = date.min
    core_hour: float = Field(0, ge=0, le=MAX_PRICE)
    gpu_hour: float = Field(0, ge=0, le=MAX_PRICE)

    def scope(self) -> tuple[bool, bool, date]:
        """Of the rates that apply, the highest in this order is used."""
        return self.queue is not None, self.cluster is not None, self.since

    def charge(self, core_s: float, gpu_s: float) -> float:
        return (core_s * self.core_hour + gpu_s * self.gpu_hour) / 3600


CORE_HOURS = Rate(core_hour=1)
"""Where no rate applies, the charge is in core-hours."""


def rate_for(rates: Sequence[Rate], cluster: str, queue: str | None, day: date) -> Rate:
    applying = (
        rate
        for rate in rates
        if rate.cluster in (None, cluster) and rate.queue in (None, queue) and rate.since <= day
    )
    return max(applying, key=Rate.scope, default=CORE_HOURS)


class UsageSettings(Section):
    rates: list[Rate] = []

    @model_validator(mode="after")
    def _rates_differ(self) -> "UsageSettings":
        scopes = [(rate.cluster, rate.queue, rate.since) for rate in self.rates]
        if len(set(scopes)) < len(scopes):
            raise ValueError("two rates have the same cluster, queue and `since`")
        return self

    def cost(
        self, cluster: str, queue: str | None, day: date, cpus: float, gpus: float, wall_s: float
    ) -> float:
        """The charge for holding cores and GPUs that long, at the rate of the given day."""
        return rate_for(self.rates, cluster, queue, day).charge(cpus * wall_s, gpus * wall_s)

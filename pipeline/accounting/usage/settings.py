"""The `usage` section of the configuration, and what a job costs under it."""

from collections.abc import Sequence
from datetime import date
from typing import Annotated, Literal

from pydantic import Field, model_validator

from pipeline.site.clusters import SiteConfig
from streams.settings import ConfigPath, Section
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
"""A site without rates charges in core-hours. With rates, what none covers is free."""
FREE = Rate()


def rate_for(rates: Sequence[Rate], cluster: str, queue: str | None, day: date) -> Rate:
    applying = (
        rate
        for rate in rates
        if rate.cluster in (None, cluster) and rate.queue in (None, queue) and rate.since <= day
    )
    return max(applying, key=Rate.scope, default=FREE if rates else CORE_HOURS)


Line = Annotated[str, Field(min_length=1, max_length=255, pattern=r"^[^\x00-\x1f]*$")]


class ApelCluster(Section):
    submit_host: Line | None = None
    """By default, the cluster's name."""
    benchmark: Literal["HEPscore23", "HEPSPEC", "Si2k"] = "HEPscore23"
    score: float | None = Field(None, gt=0)
    """The benchmark's score for one core. Jobs and summaries are not exported without it."""


class Apel(Section):
    site: Line
    """The site's name in GOCDB."""
    outgoing: ConfigPath | None = None
    clusters: dict[Name, ApelCluster] = {}
    """If any are listed, the others are not exported."""
    vos: dict[Name, Line] = {}
    """A VO or an FQAN for each account or group."""


class UsageSettings(Section):
    rates: list[Rate] = []
    apel: Apel | None = None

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


class UsageConfig(SiteConfig):
    usage: UsageSettings = UsageSettings()

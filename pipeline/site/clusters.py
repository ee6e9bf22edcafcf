"""The site as the configuration describes it."""

from pydantic import Field, field_validator, model_validator

from pipeline.site.fields import Attributes, Duration, HostList, Size, Zone
from pipeline.site.hostlists import expand_hosts
from pipeline.site.resources import Resource
from streams.settings import Section
from streams.topic import Name


class HostGroup(Section):
    names: HostList
    cpu: float = Field(gt=0, le=100_000)
    ram: Size
    disk: Size = 0
    gpus: int = Field(0, ge=0, le=1000)

    def resource(self) -> Resource:
        return Resource(self.ram, self.disk, round(self.cpu * 1000), self.gpus)


class AccessPolicy(Section):
    """What a CE offers, and to whom. A queue's terms override its cluster's."""

    status: Name | None = None
    """Only `Production`, the default, takes jobs."""
    vos: list[Name] | None = None
    """The VOs or FQANs that may use it; by default, all."""
    max_time: Duration | None = None
    attributes: Attributes = {}
    """Anything else that a job's Requirements or Rank may read."""


class Queue(AccessPolicy):
    ce: Name | None = None
    """The id of the CE that this queue is; by default `CLUSTER/QUEUE`."""
    hosts: HostList | None = None
    """By default, all hosts of the cluster."""


class Cluster(AccessPolicy):
    timezone: Zone | None = None
    hosts: list[HostGroup] = []
    queues: dict[Name, Queue] = {}
    fabric: Name | None = None
    """Clusters that name the same fabric share it. By default each has its own."""
    aliases: dict[HostList, HostList] = {}
    """Other names of hosts, each list mapped in order onto the scheduler's names."""

    @model_validator(mode="after")
    def _hosts_are_listed_once(self) -> "Cluster":
        seen: set[str] = set()
        for group in self.hosts:
            names = expand_hosts(group.names)
            if twice := seen.intersection(names):
                raise ValueError(f"host {min(twice)} is listed twice")
            seen.update(names)
        return self

    @field_validator("aliases")
    @classmethod
    def _aliases_pair_up(cls, aliases: dict[str, str]) -> dict[str, str]:
        for others, own in aliases.items():
            if (given := len(expand_hosts(others))) != (needed := len(expand_hosts(own))):
                raise ValueError(f"{others} has {given:,} names, but {own} has {needed:,}")
        return aliases

    def capacities(self) -> dict[str, Resource]:
        offers = ((group.resource(), expand_hosts(group.names)) for group in self.hosts)
        return {name: offer for offer, names in offers for name in names}


class SiteConfig(Section):
    """The keys that every consumer's settings start from."""

    timezone: Zone = "UTC"
    clusters: dict[Name, Cluster] = {}

    def cluster_for(self, *named: str | None) -> str:
        """The first name given, else the only configured cluster, else `default`."""
        only = next(iter(self.clusters)) if len(self.clusters) == 1 else "default"
        return next(filter(None, named), only)

    def zone_of(self, cluster: str) -> str:
        known = self.clusters.get(cluster)
        return (known and known.timezone) or self.timezone

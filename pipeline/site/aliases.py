"""One name for each host, whatever the fabric, the scheduler and the tests call it."""

import re
from collections import defaultdict

from pipeline.site.clusters import SiteConfig
from pipeline.site.hostlists import expand_hosts

Host = tuple[str, str]
"""A cluster, and its scheduler's name for the host."""

_ADDRESS = re.compile(r"[\d.]+|.*:.*")


def fabric_of(site: SiteConfig, cluster: str | None = None) -> str:
    """The name of a cluster's fabric. With no cluster named, a site's only fabric."""
    fabrics = {name: known.fabric or name for name, known in site.clusters.items()}
    if cluster is None and len(distinct := set(fabrics.values())) == 1:
        return distinct.pop()
    cluster = site.cluster_for(cluster)
    return fabrics.get(cluster, cluster)


def short_name(name: str) -> str:
    """A host name without its domain. An address stays whole."""
    return name if _ADDRESS.fullmatch(name) else name.partition(".")[0] or name


class Aliases:
    """A configured name matches in any letter case, and with or without a domain."""

    def __init__(self, site: SiteConfig) -> None:
        self._site = site
        self._clusters: dict[str, list[str]] = defaultdict(list)
        self._listed: dict[str, frozenset[str]] = {}
        self._names: dict[str, dict[str, str]] = {}
        self._unnamed = fabric_of(site)
        self._unattached = [name for name, cluster in site.clusters.items() if not cluster.fabric]
        for name, cluster in sorted(site.clusters.items()):
            hosts = list(cluster.capacities())
            spelt = {host.lower(): host for host in hosts}
            for others, theirs in sorted(cluster.aliases.items()):
                pairs = zip(expand_hosts(others), expand_hosts(theirs), strict=False)
                spelt |= {other.lower(): host for other, host in pairs}
            self._clusters[fabric_of(site, name)].append(name)
            self._listed[name] = frozenset(hosts)
            self._names[name] = {short_name(n): host for n, host in spelt.items()} | spelt

    def lists(self, cluster: str, host: str) -> bool:
        """Whether the configuration lists this host."""
        return host in self._listed.get(cluster, ())

    def hosts_of(self, cluster: str) -> frozenset[str]:
        return self._listed.get(cluster, frozenset())

    def resolve(self, name: str, cluster: str | None = None) -> Host:
        """The host that a name means, in the given cluster or in any."""
        found = self._find(name, [cluster] if cluster else list(self._names))
        return found[0] if found else (self._site.cluster_for(cluster), short_name(name))

    def on_fabric(self, fabric: str, name: str) -> list[Host]:
        """What a fabric's host is called in each cluster that may have it.

        One that no cluster lists goes to those that list none: their schedulers know their hosts.
        On a fabric that was loaded without a cluster, a host is that of the one cluster to list it.
        """
        clusters = self._clusters.get(fabric, [])
        if found := self._find(name, clusters):
            return found
        loose = not clusters and fabric == self._unnamed
        if loose and len(found := self._find(name, self._unattached)) == 1:
            return found
        owners = [cluster for cluster in clusters if not self._listed[cluster]]
        owners = owners or (clusters if len(clusters) == 1 else [fabric])
        return [(cluster, short_name(name)) for cluster in owners]

    def _find(self, name: str, clusters: list[str]) -> list[Host]:
        for spelling in (name.lower(), short_name(name.lower())):
            hosts = ((c, self._names.get(c, {}).get(spelling)) for c in clusters)
            if found := [(cluster, host) for cluster, host in hosts if host]:
                return found
        return []

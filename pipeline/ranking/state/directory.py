"""Which CEs there are, and the cluster and queue that each is tied to."""

from collections import defaultdict
from dataclasses import dataclass, field

from pipeline.ranking.events import CeState
from pipeline.ranking.state.ads import Ce
from pipeline.ranking.state.cluster_view import WHOLE, ClusterView
from pipeline.ranking.state.records import ViewRecords
from pipeline.site.clusters import Cluster

_UNCONFIGURED = Cluster.model_construct()


@dataclass
class ViewChanges:
    ces: set[str] = field(default_factory=set)
    """Those that came, went or changed."""
    layouts: set[str] = field(default_factory=set)
    """The clusters whose hosts, capacities or CEs are different."""
    hosts: set[tuple[str, str]] = field(default_factory=set)
    """Those whose health, closure, use or jobs changed, each with its cluster first."""
    allocations: set[str] = field(default_factory=set)
    """Those that a scheduler began or ceased to list."""


class Directory:
    def __init__(self, clusters: dict[str, Cluster], records: ViewRecords) -> None:
        self._records = records
        self.ces: dict[str, Ce] = {}
        self.clusters: dict[str, ClusterView] = {}
        self.states: dict[str, CeState] = {}
        self._configs = clusters
        self._named = {
            queue.ce: (cluster, name)
            for cluster, config in clusters.items()
            for name, queue in config.queues.items()
            if queue.ce
        }
        self._offers: defaultdict[str, dict[str, str]] = defaultdict(dict)
        """By CE, the clusters that offer a queue under its id."""
        self._members: defaultdict[str, defaultdict[str, set[str]]] = defaultdict(
            lambda: defaultdict(set)
        )
        """The CEs by cluster and queue."""
        self._offered: dict[str, dict[str, str]] = {}
        self._unsettled_ces: set[str] = set()
        self._unsettled_clusters: set[str] = set()
        for name in clusters:
            self.changing(name)

    def changing(self, name: str) -> ClusterView:
        """A cluster, for a caller that changes it."""
        if name not in self.clusters:
            config = self._configs.get(name, _UNCONFIGURED)
            self.clusters[name] = ClusterView(name, config, self._records)
        self._unsettled_clusters.add(name)
        return self.clusters[name]

    def set_state(self, ce: str, state: CeState | None) -> None:
        self.states.pop(ce, None)
        if state:
            self.states[ce] = state
            if state.cluster and state.cluster not in self.clusters:
                self.changing(state.cluster)
        self._unsettled_ces.add(ce)

    def settle(self) -> ViewChanges:
        changes = ViewChanges()
        for name in self._unsettled_clusters:
            self._settle_cluster(self.clusters[name], changes)
        for id_ in self._unsettled_ces:
            self._tie(id_, changes)
        self._unsettled_clusters.clear()
        self._unsettled_ces.clear()
        return changes

    def _settle_cluster(self, cluster: ClusterView, changes: ViewChanges) -> None:
        cluster.settle()
        name, members = cluster.name, self._members[cluster.name]
        if cluster.new_layout:
            changes.layouts.add(name)
            old = self._offered.get(name, {})
            new = self._offered[name] = {_id_of(cluster, q): q for q in cluster.offered}
            for id_ in old:
                del self._offers[id_][name]
            for id_, queue in new.items():
                self._offers[id_][name] = queue
            self._unsettled_ces.update(old, new)
        for queue in cluster.changed_queues:
            changes.ces.update(members.get(queue, ()))
        changes.hosts.update((name, host) for host in cluster.changed_hosts)
        changes.allocations |= cluster.changed_allocations
        cluster.new_layout = False
        for noted in (cluster.changed_hosts, cluster.changed_queues, cluster.changed_allocations):
            noted.clear()

    def _tie(self, id_: str, changes: ViewChanges) -> None:
        state, offers = self.states.get(id_), self._offers.get(id_)
        old, new = self.ces.pop(id_, None), None
        if old and old.cluster:
            self._members[old.cluster][old.queue or WHOLE].remove(id_)
        if state or offers:
            own = (state.cluster, state.queue) if state else (None, None)
            cluster, queue = min(offers.items()) if offers else self._named.get(id_, own)
            home = self.clusters[cluster] if cluster else None
            new = self.ces[id_] = Ce(id_, state, home, queue or None)
            if home:
                self._members[home.name][queue or WHOLE].add(id_)
                home.model(queue or WHOLE)
        if (old and (old.cluster, old.queue)) != (new and (new.cluster, new.queue)):
            changes.layouts.update(ce.cluster for ce in (old, new) if ce and ce.cluster)
        changes.ces.add(id_)


def _id_of(cluster: ClusterView, queue: str) -> str:
    config = cluster.config.queues.get(queue)
    return (config and config.ce) or "/".join(filter(None, (cluster.name, queue)))[:255]

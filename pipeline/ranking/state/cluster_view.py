"""One cluster as its scheduler, its health and the configuration describe it."""

from collections.abc import Collection, Iterable

from pipeline.health.events import HostHealth
from pipeline.ranking.events import HostReport, QueuedJob, QueueReport
from pipeline.ranking.state.hosts import HostPool, HostState, host_count, shares_of
from pipeline.ranking.state.records import ViewRecords
from pipeline.ranking.waits.model import SubmitFeatures, WaitModel
from pipeline.ranking.waits.snapshot import CoreCounts, PollState
from pipeline.site.clusters import Cluster
from pipeline.site.hostlists import expand_hosts, natural_order
from streams.topic import Event

WHOLE = ""
"""Stands for the whole cluster where a queue is named."""


class ListedJob(Event):
    job: QueuedJob
    outlooks: dict[str, SubmitFeatures] = {}
    """For each of its queues, until it starts."""


def queues_of(job: QueuedJob) -> list[str]:
    return list(dict.fromkeys([WHOLE, *(job.queue or "").split(",")]))


class ClusterView:
    """Setters only take note. `settle` then brings the pools and wait models up to date."""

    def __init__(self, name: str, config: Cluster, records: ViewRecords) -> None:
        self._records = records
        self.name = name
        self.config = config
        self.hosts = {name: HostState(name, offer) for name, offer in config.capacities().items()}
        self.jobs: dict[str, ListedJob] = {}
        self.reported: set[str] = set()
        """The hosts that the scheduler lists."""
        self.job_hosts = 0
        """How many hosts its running jobs name, each job by itself."""
        self.queues: dict[str, QueueReport] = {}
        self.allocations: dict[str, set[str]] = {}
        """The scheduler's jobs that name each of our allocations."""
        self.models: dict[str, WaitModel] = {}
        self.pools: dict[str, HostPool] = {}
        self.offered: list[str] = []
        """The queues that are CEs."""
        self.listed_ms: dict[str, int] = {}
        """When the scheduler last listed its hosts, and its jobs."""
        # What has changed since the view last took note.
        self.new_layout = False
        self.changed_hosts: set[str] = set()
        self.changed_queues: set[str] = set()
        self.changed_allocations: set[str] = set()
        self._own = set(self.hosts)
        """The hosts that are configured or listed. Jobs are counted on no others."""
        self._hosts_of: dict[str, tuple[str, ...]] = {}
        self._unplaced: set[str] = set()
        self._partly_placed: set[str] = set()
        self._uncounted = set(self.hosts)
        self._unsettled: set[str] = set()
        self._all_unsettled = False
        self._needs_layout = True
        self._has_own_hosts = False

    def _host(self, name: str) -> HostState:
        self._uncounted.add(name)
        return self.hosts.get(name) or self.hosts.setdefault(name, HostState(name))

    def set_report(self, name: str, report: HostReport | None) -> None:
        host = self._host(name)
        before = host.layout_key()
        host.report = report
        (self.reported.add if report else self.reported.discard)(name)
        if report and name not in self._own:
            self._own.add(name)
            self._unplaced |= self._partly_placed
            self._partly_placed.clear()
        elif not (report or host.configured):
            self._own.discard(name)
        self._needs_layout |= host.layout_key() != before

    def set_health(self, health: HostHealth) -> None:
        host = self._host(health.host)
        self._needs_layout |= not (host.health or self._has_own_hosts)
        host.health = health

    def set_queues(self, queues: dict[str, QueueReport]) -> None:
        self.queues = queues
        self._needs_layout = True

    def set_listed(self, what: str, at_ms: int | None) -> None:
        self.listed_ms.pop(what, None)
        if at_ms is not None:
            self.listed_ms[what] = at_ms
        self._all_unsettled = True

    def set_job(self, job_id: str, listed: ListedJob | None) -> None:
        self._all_unsettled = True
        if old := self.jobs.pop(job_id, None):
            self._enter(job_id, old.job, None)
        if listed:
            self.jobs[job_id] = listed
            self._enter(job_id, listed.job, listed.job)

    def _enter(self, job_id: str, job: QueuedJob, entered: QueuedJob | None) -> None:
        """Put a job into everything that counts it, or take it out."""
        for queue in queues_of(job):
            self.changing(queue).list_job(job_id, entered)
        self.job_hosts += host_count(job) if entered else -host_count(job)
        if not entered:
            self._unplaced.discard(job_id)
            self._partly_placed.discard(job_id)
            self._take_off_hosts(job_id)
        elif job.state == "running":
            self._unplaced.add(job_id)
        if allocation_id := job.allocation_id:
            self.changed_allocations.add(allocation_id)
            ids = self.allocations.setdefault(allocation_id, set())
            (ids.add if entered else ids.discard)(job_id)
            if not ids:
                del self.allocations[allocation_id]

    def _take_off_hosts(self, job_id: str) -> None:
        for name in self._hosts_of.pop(job_id, ()):
            del self.hosts[name].jobs[job_id]
            if name in self._own:
                self._uncounted.add(name)

    def _put_on_hosts(self, job_id: str) -> None:
        self._take_off_hosts(job_id)
        shares, partly = shares_of(self.jobs[job_id].job, self._own) if self._own else ({}, True)
        for name, share in shares.items():
            self.hosts[name].jobs[job_id] = share
        self._uncounted.update(shares)
        self._hosts_of[job_id] = tuple(shares)
        if partly:
            self._partly_placed.add(job_id)

    def model(self, queue: str) -> WaitModel:
        if queue not in self.models:
            model = self.models[queue] = WaitModel(
                lambda part, value: self._records.put("waits", self.name, f"{part}/{queue}", value)
            )
            if self.pools:
                model.set_poll(self._poll(queue))
        return self.models[queue]

    def changing(self, queue: str) -> WaitModel:
        """A queue's wait model, for a caller that changes it."""
        self._unsettled.add(queue)
        return self.model(queue)

    def pool(self, queue: str) -> HostPool:
        """A queue that is not known by name has all the hosts."""
        return self.pools.get(queue) or self.pools[WHOLE]

    def settle(self) -> None:
        while self._unplaced:
            self._put_on_hosts(self._unplaced.pop())
        for name in self._uncounted:
            host = self.hosts[name]
            old, host.counted = host.counted, host.tally()
            for pool in host.pools:
                pool.recount(old, host.counted)
                self._unsettled.add(pool.queue)
        self.changed_hosts |= self._uncounted
        self._uncounted.clear()
        if self._needs_layout:
            self._lay_out()
        if self._all_unsettled:
            self._unsettled.update(self.pools, self.models)
            self._all_unsettled = False
        if not (self._has_own_hosts or self.config.queues) and self._unsettled:
            # All that is known of such a cluster is the queues that its jobs are in.
            busy = [q for q, m in self.models.items() if m.running.tasks or m.waiting.tasks]
            offered = sorted(filter(None, busy)) or busy
            self.new_layout |= offered != self.offered
            self.offered = offered
        if WHOLE in self._unsettled:
            self._unsettled.update(self.models.keys() - self.pools.keys())
        for queue in self._unsettled:
            self.model(queue).set_poll(self._poll(queue))
        self.changed_queues |= self._unsettled
        self._unsettled.clear()

    def _poll(self, queue: str) -> PollState | None:
        if (at_ms := self.listed_ms.get("jobs", self.listed_ms.get("hosts"))) is None:
            return None
        tally = self.pool(queue).tally
        room = CoreCounts(tally.open_millicores // 1000, tally.free_millicores // 1000)
        return PollState(at_ms, room if tally.millicores else None, self.model(WHOLE).running)

    def _lay_out(self) -> None:
        for host in self.hosts.values():
            host.pools = []
        own = _in_order(host for host in self.hosts.values() if host.configured or host.report)
        # With no other list of its hosts, those whose health is known stand for the cluster.
        every = own or _in_order(host for host in self.hosts.values() if host.health)
        members: dict[str, list[HostState]] = {queue: [] for queue in self.queues}
        for host in own:
            for queue in dict.fromkeys(host.report.queues if host.report else ()):
                members.setdefault(queue, []).append(host)
        for queue, config in self.config.queues.items():
            if config.hosts:
                members[queue] = self._named(expand_hosts(config.hosts))
            members.setdefault(queue, every)
        self.pools = {
            queue: HostPool(queue, hosts) for queue, hosts in (members | {WHOLE: every}).items()
        }
        self.offered = sorted(members or [WHOLE]) if own else []
        self._has_own_hosts = bool(own)
        self._unsettled.update(self.pools, self.models)
        self._needs_layout, self.new_layout = False, True

    def _named(self, names: Collection[str]) -> list[HostState]:
        for name in names:
            if name not in self.hosts:
                host = self.hosts[name] = HostState(name)
                host.counted = host.tally()
        return _in_order(self.hosts[name] for name in names)


def _in_order(hosts: Iterable[HostState]) -> list[HostState]:
    return sorted(hosts, key=lambda host: natural_order(host.name))

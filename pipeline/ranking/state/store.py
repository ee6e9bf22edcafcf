"""What has been reported of CEs, hosts and jobs, and when: taken from events, kept as records."""

from pipeline.accounting.events import FinishedJobs
from pipeline.health.events import HostHealth
from pipeline.ranking.events import CeEvent, CeState, HostListing, HostReport, Report, Unchanged
from pipeline.ranking.state.ads import Ce
from pipeline.ranking.state.cluster_view import WHOLE, ListedJob
from pipeline.ranking.state.directory import Directory, ViewChanges
from pipeline.ranking.state.last_seen import Dating, LastSeen, Subject, digest_of, stated_ms
from pipeline.ranking.state.listings import Queues, list_hosts, list_jobs
from pipeline.ranking.state.records import ViewRecord, ViewRecords
from pipeline.ranking.state.timeline import Timeline
from pipeline.site.clusters import Cluster
from streams.clock import SKEW_MS, Deadlines

_UNDATED = dict.fromkeys(Report.model_fields)


class CeStateStore:
    def __init__(self, clusters: dict[str, Cluster], records: ViewRecords) -> None:
        self.directory = Directory(clusters, records)
        self.silences: Deadlines[Subject] = Deadlines()
        self.timeline = Timeline(records)
        self.dating = Dating()
        self._records = records
        self._last_seen: dict[Subject, LastSeen] = {}
        self._seen_again: set[str] = set()

    def last_seen_of(self, ce: Ce) -> LastSeen | None:
        """What dates a CE: its own report, else the scheduler's list that is worst off."""
        if ce.state:
            return self._last_seen.get(("", ce.id))
        lists = (self._last_seen.get((ce.cluster or "", what)) for what in ("hosts", "jobs"))
        return min(filter(None, lists), key=lambda one: (not one.silent, one.at_ms), default=None)

    def take_report(self, event: CeEvent, now_ms: int) -> None:
        if isinstance(event, Unchanged):
            for ce in event.ces:
                if ce in self.directory.states and not self._outdated(("", ce), event, None):
                    self._note_seen(("", ce), event, None, now_ms, changed=False)
            return
        subject = ("", event.ce) if isinstance(event, CeState) else (event.cluster, event.kind)
        if self._outdated(subject, event, digest := digest_of(event)):
            return
        if isinstance(event, CeState):
            state = None if event.removed else event.model_copy(update=_UNDATED)
            if changed := state != self.directory.states.get(event.ce):
                self.directory.set_state(event.ce, state)
                self._records.put("ce", "", event.ce, state)
        elif isinstance(event, HostListing):
            changed = list_hosts(self.directory.changing(event.cluster), event, self._records)
        else:
            cluster = self.directory.changing(event.cluster)
            changed = list_jobs(cluster, event, stated_ms(event, now_ms), self._records)
        if event.removed:
            self._save_last_seen(subject, None)
        else:
            self._note_seen(subject, event, digest, now_ms, changed=changed)

    def take_health(self, health: HostHealth) -> None:
        cluster = self.directory.changing(health.cluster)
        old = (host := cluster.hosts.get(health.host)) and host.health
        if not old or health.version > old.version:
            cluster.set_health(health)
            self._records.put("health", health.cluster, health.host, health)

    def take_finished(self, jobs: FinishedJobs, now_ms: int) -> None:
        cluster = self.directory.changing(jobs.cluster)
        if cluster.model(jobs.queue or WHOLE).is_new(jobs):
            for queue in {WHOLE, jobs.queue or WHOLE}:
                cluster.changing(queue).finished(jobs, now_ms)

    def notice_silence(self, now_ms: int) -> None:
        for subject in self.silences.take_due(now_ms):
            silent = self._last_seen[subject].model_copy(update={"silent": True})
            self._save_last_seen(subject, silent)

    def rewind(self, now_ms: int) -> None:
        """Take back the silences that only a later time would have shown."""
        for subject, seen in list(self._last_seen.items()):
            if seen.silent and seen.at_ms - SKEW_MS <= now_ms < (seen.silent_ms or 0):
                self._save_last_seen(subject, seen.model_copy(update={"silent": False}))

    def move_times(self) -> None:
        moved = self.timeline.moved
        for subject, seen in list(self._last_seen.items()):
            at_ms = moved(_key(subject), seen.at_ms, seen.stamp_ms)
            if at_ms != seen.at_ms:
                self._save_last_seen(subject, seen.model_copy(update={"at_ms": at_ms}))
        for cluster in self.directory.clusters.values():
            for queue, model in cluster.models.items():
                if model.move_times(moved, f"{cluster.name}/{queue}"):
                    self.directory.changing(cluster.name).changing(queue)

    def settle(self) -> tuple[ViewChanges, set[str]]:
        """What changed, and the CEs that were reported again or went silent."""
        seen_again, self._seen_again = self._seen_again, set()
        return self.directory.settle(), seen_again

    def _outdated(self, subject: Subject, report: Report, digest: int | None) -> bool:
        old = self._last_seen.get(subject)
        return bool(old and self.dating.outdated(old, report, digest))

    def _note_seen(
        self, subject: Subject, report: Report, digest: int | None, now_ms: int, *, changed: bool
    ) -> None:
        old = self._last_seen.get(subject)
        timed = report.at_ms is not None or report.silent_after_s
        if changed or timed or not old or old.silent_after_s:
            seen = self.dating.seen(subject, old, report, digest, now_ms)
            if self.timeline.jumped and seen.at_ms == now_ms:
                self.timeline.renewed(_key(subject))
            if not old or seen != old.model_copy(update={"silent": False}):
                self._save_last_seen(subject, seen)

    def _save_last_seen(self, subject: Subject, seen: LastSeen | None) -> None:
        self._set_last_seen(subject, seen)
        self._records.put("heard", *subject, seen)

    def _set_last_seen(self, subject: Subject, seen: LastSeen | None) -> None:
        self._last_seen.pop(subject, None)
        if seen:
            self._last_seen[subject] = seen
        self.silences.set(subject, seen.silent_ms if seen and not seen.silent else None)
        cluster, name = subject
        if cluster:
            self.directory.changing(cluster).set_listed(name, seen.listed_ms if seen else None)
        else:
            self._seen_again.add(name)

    def restore(self, record: ViewRecord) -> None:
        kind, cluster, name, value = record
        if kind == "ce":
            self.directory.set_state(name, record.parsed(CeState))
        elif kind == "heard":
            self._set_last_seen((cluster, name), record.parsed(LastSeen))
        else:
            view = self.directory.changing(cluster)
            if kind == "host":
                view.set_report(name, record.parsed(HostReport))
            elif kind == "job":
                view.set_job(name, record.parsed(ListedJob))
            elif kind == "health" and value:
                view.set_health(HostHealth.model_validate_json(value))
            elif kind == "queues" and value:
                view.set_queues(Queues.model_validate_json(value).queues)
            elif kind == "waits" and value:
                part, _, queue = name.partition("/")
                view.changing(queue).restore(part, value)


def _key(subject: Subject) -> str:
    return f"heard {'/'.join(subject)}"

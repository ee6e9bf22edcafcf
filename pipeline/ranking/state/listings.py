"""Apply a scheduler's lists to a cluster, and learn from the jobs that start."""

from collections.abc import Collection, Iterable

from pipeline.ranking.events import HostListing, JobListing, Listing, QueuedJob, QueueReport
from pipeline.ranking.state.cluster_view import ClusterView, ListedJob, queues_of
from pipeline.ranking.state.hosts import host_count
from pipeline.ranking.state.limits import MAX_JOB_HOSTS, Oversized
from pipeline.ranking.state.records import ViewRecords
from pipeline.ranking.waits.model import SubmitFeatures
from pipeline.ranking.waits.snapshot import JobSize
from streams.topic import Event

MAX_OUTLOOKS = 100
"""Of more new jobs than this in one list, an even sample is learned from."""
MAX_GAP_MS = 900_000
"""What the last list showed is not what a job met if it came this much later."""


class Queues(Event):
    queues: dict[str, QueueReport] = {}


def _gone(listing: Listing, known: Collection[str], listed: Collection[str]) -> list[str]:
    if listing.changes_only:
        return [
            name for name in dict.fromkeys(listing.gone) if name in known and name not in listed
        ]
    after, through = listing.after or "", listing.through
    spoken_of = (name for name in known if name > after and (not through or name <= through))
    return [name for name in spoken_of if name not in listed]


def list_hosts(cluster: ClusterView, listing: HostListing, records: ViewRecords) -> bool:
    """Return whether it changed anything."""
    listed = {report.name: report for report in listing.hosts}
    changes = {
        name: report
        for name, report in listed.items()
        if name not in cluster.reported or cluster.hosts[name].report != report
    } | dict.fromkeys(_gone(listing, cluster.reported, listed))
    for name, report in changes.items():
        cluster.set_report(name, report)
        records.put("host", cluster.name, name, report)
    terms = ((name, given or cluster.queues.get(name)) for name, given in listing.queues.items())
    queues = {name: report for name, report in terms if report}
    queues = cluster.queues | queues if listing.changes_only else queues
    if queues == cluster.queues:
        return bool(changes)
    cluster.set_queues(queues)
    records.put("queues", cluster.name, "", Queues(queues=queues))
    return True


def list_jobs(cluster: ClusterView, listing: JobListing, at_ms: int, records: ViewRecords) -> bool:
    """Return whether it changed anything."""
    listed = {job.job_id: job for job in listing.jobs}
    known = cluster.jobs
    changed = [job for id_, job in listed.items() if id_ not in known or known[id_].job != job]
    changes: dict[str, ListedJob | None] = dict.fromkeys(_gone(listing, known, listed))
    replaced = (
        known[id_].job for id_ in (*changes, *(job.job_id for job in changed)) if id_ in known
    )
    more = sum(map(host_count, changed)) - sum(map(host_count, replaced))
    if more > 0 and cluster.job_hosts + more > MAX_JOB_HOSTS:
        raise Oversized(f"the cluster's running jobs would name more than {MAX_JOB_HOSTS:,} hosts")
    outlooks = _outlooks(cluster, changed)
    for job in sorted(changed, key=lambda job: (job.started_ms or 0, job.job_id)):
        old = known.get(job.job_id)
        met = outlooks.get(job.job_id, old.outlooks if old else {})
        if job.state == "running" and (not old or old.job.state != "running"):
            for queue in queues_of(job):
                cluster.changing(queue).started(job, met.get(queue), at_ms)
        changes[job.job_id] = ListedJob(job=job, outlooks=met if job.state == "waiting" else {})
    for job_id, change in changes.items():
        cluster.set_job(job_id, change)
        records.put("job", cluster.name, job_id, change)
    return bool(changes)


def _outlooks(
    cluster: ClusterView, jobs: Iterable[QueuedJob]
) -> dict[str, dict[str, SubmitFeatures]]:
    """What the jobs that came since the last list met: the queue as that list showed it."""
    if (last_ms := cluster.listed_ms.get("jobs")) is None:
        return {}
    came = [
        job
        for job in jobs
        if job.state != "held"
        and abs((job.submitted_ms or 0) - last_ms) <= MAX_GAP_MS
        and (job.job_id not in cluster.jobs or cluster.jobs[job.job_id].job.state == "held")
    ]
    sample = came[:: len(came) // MAX_OUTLOOKS + 1]
    cluster.settle()
    return {
        job.job_id: {
            queue: outlook
            for queue in queues_of(job)
            if (outlook := cluster.model(queue).outlook(JobSize.of(job.cpus, job.requested_wall_s)))
        }
        for job in sample
    }

"""Replay SWF traces through the wait predictor, with no look into the future.

The predictor gets what a live site would give it: the changes to the scheduler's job list at each
poll, as `ce.state` events. Each job's wait is predicted from the last poll before it came.
"""

import gzip
import heapq
import math
import re
from typing import NamedTuple

import numpy as np

from pipeline.accounting.events import FinishedJobs
from pipeline.ranking.events import JobListing, QueuedJob
from pipeline.ranking.state.records import VIEW, ViewRecords
from pipeline.ranking.state.store import CeStateStore
from pipeline.ranking.waits.snapshot import JobSize
from pipeline.site.clusters import Cluster

EPOCH_S = 10**9


class Job(NamedTuple):
    submitted: int
    started: int
    ended: int
    cpus: int
    limit_s: int | None


def read_trace(path):
    """The jobs in order of submission, and the machine's processors."""
    text = (gzip.open if path.suffix == ".gz" else open)(path, "rt", errors="replace").read()
    jobs = []
    for line in text.splitlines():
        if line.strip() and not line.lstrip().startswith(";"):
            _, at, wait, run, given, _, _, asked, limit = map(float, line.split()[:9])
            if min(at, wait, run) >= 0 and max(given, asked) > 0:
                times = (int(EPOCH_S + t) for t in (at, at + wait, at + wait + run))
                cpus = int(asked if asked > 0 else given)
                jobs.append(Job(*times, cpus, int(limit) if limit > 0 else None))
    stated = re.search(r"; *MaxProcs: *(\d+)", text)
    processors = int(stated[1]) if stated else max(job.cpus for job in jobs)
    return sorted(jobs, key=lambda job: job.submitted), processors


def moments(jobs, poll_s):
    """Yield ("poll", time, the jobs that changed) and ("ask", time, a job), in order of time."""
    due = []
    last = 0
    for number, job in enumerate(jobs):
        latest = (job.submitted - 1) // poll_s * poll_s
        while last < latest:
            # Polls in which nothing changed are left out, except the last before a question.
            last = min(-(-due[0][0] // poll_s) * poll_s, latest) if due else latest
            changed = set()
            while due and due[0][0] <= last:
                changed.add(heapq.heappop(due)[1])
            yield "poll", last, sorted(changed)
        yield "ask", job.submitted, number
        for at in job[:3]:
            heapq.heappush(due, (at, number))


def listing(jobs, changed, now):
    """What squeue shows then: a waiting job has no start, and a running one no end."""
    listed = [
        QueuedJob(
            job_id=str(number),
            state="running" if job.started <= now else "waiting",
            submitted_ms=job.submitted * 1000,
            started_ms=job.started * 1000 if job.started <= now else None,
            requested_wall_s=job.limit_s,
            cpus=job.cpus,
        )
        for number in changed
        if (job := jobs[number]).ended > now
    ]
    gone = [str(number) for number in changed if jobs[number].ended <= now]
    return JobListing(cluster="site", at_ms=now * 1000, changes_only=True, jobs=listed, gone=gone)


def finished(ended, version):
    return FinishedJobs(
        version=version,
        cluster="site",
        queue=None,
        submitted_ms=[job.submitted * 1000 for job in ended],
        started_ms=[job.started * 1000 for job in ended],
        ended_ms=[job.ended * 1000 for job in ended],
        cpus=[job.cpus for job in ended],
        requested_wall_s=[job.limit_s for job in ended],
        state=[None] * len(ended),
    )


def predictions(jobs, processors, poll_s=30, *, watched=True):
    """Each job's predicted wait and bound, from the queue or else from accounting alone."""
    hosts = [{"names": f"n[1-{math.ceil(processors / 10**5)}]", "ram": 0}]
    hosts[0]["cpu"] = processors / math.ceil(processors / 10**5)
    facts = CeStateStore({"site": Cluster.model_validate({"hosts": hosts})}, ViewRecords(VIEW))
    facts.directory.settle()
    model = facts.directory.ces["site"].model
    found = []
    for version, (what, now, subject) in enumerate(moments(jobs, poll_s)):
        if what == "ask":
            facts.directory.settle()
            wait_s, bound_s = model.predict(JobSize.of(*jobs[subject][3:])) or (0, 0)
            found.append((wait_s, bound_s or 0))
        elif watched:
            facts.take_report(listing(jobs, subject, now), now * 1000)
        elif ended := [jobs[number] for number in subject if jobs[number].ended <= now][-256:]:
            facts.take_finished(finished(ended, version), now * 1000)
    return np.array(found).T

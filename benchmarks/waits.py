"""Replay SWF traces through the wait predictor, with no look into the future.

The predictor gets what a live site would give it: the changes to the scheduler's job list at each
poll, as `ce.state` events. Each job's wait is predicted from the last poll before it came.
"""

import argparse
import gzip
import heapq
import math
import re
from pathlib import Path
from time import process_time
from typing import NamedTuple

import numpy as np

from pipeline.accounting.events import FinishedJobs
from pipeline.ranking.events import JobListing, QueuedJob
from pipeline.ranking.facts import Facts
from pipeline.ranking.records import Records
from pipeline.ranking.situations import Shape
from pipeline.ranking.tables import VIEW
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
    facts = Facts({"site": Cluster.model_validate({"hosts": hosts})}, Records(VIEW))
    facts.directory.settle()
    model = facts.directory.ces["site"].model
    found = []
    for version, (what, now, subject) in enumerate(moments(jobs, poll_s)):
        if what == "ask":
            facts.directory.settle()
            wait_s, bound_s = model.predict(Shape.of(*jobs[subject][3:])) or (0, 0)
            found.append((wait_s, bound_s or 0))
        elif watched:
            facts.take_report(listing(jobs, subject, now), now * 1000)
        elif ended := [jobs[number] for number in subject if jobs[number].ended <= now][-256:]:
            facts.take_finished(finished(ended, version), now * 1000)
    return np.array(found).T


def cream(jobs, processors, poll_s):
    """ceil(queued / slots + 1) × mean service time, or 0 when slots are free.

    It was made for jobs of one core, so there are two readings. In one a slot is a processor, and
    slots are free if the job fits. In the other it is a running job, and they are free if no job
    waits.
    """
    running, waiting, served_s, served, found = {}, set(), 0, 0, []
    for what, now, subject in moments(jobs, poll_s):
        if what == "ask":
            service_s = served_s / max(served, 1)
            fits = processors - sum(running.values()) >= jobs[subject].cpus
            by_processor = 0 if fits else math.ceil(len(waiting) / processors + 1)
            by_job = math.ceil(len(waiting) / max(len(running), 1) + 1) if waiting else 0
            found.append((by_processor * service_s, by_job * service_s))
            continue
        for number in subject:
            job = jobs[number]
            waiting.discard(number)
            running.pop(number, None)
            if job.ended <= now:
                served_s, served = served_s + job.ended - job.started, served + 1
            elif job.started <= now:
                running[number] = job.cpus
            else:
                waiting.add(number)
    return np.array(found).T


def report(path, options):
    jobs, processors = read_trace(path)
    jobs = jobs[: options.jobs]
    scored = slice(options.warm_up, None)
    actual = np.array([job.started - job.submitted for job in jobs])[scored]
    began = process_time()
    ours = predictions(jobs, processors, options.poll)
    cpu_us = (process_time() - began) / len(jobs) * 1e6
    by_processor, by_job = cream(jobs, processors, options.poll)
    rows = {
        "always zero": (np.zeros(len(jobs)), None),
        "CREAM, a slot is a processor": (by_processor, None),
        "CREAM, a slot is a running job": (by_job, None),
        "gridtide, accounting alone": predictions(jobs, processors, options.poll, watched=False),
        "gridtide": ours,
    }
    our_error = np.abs(ours[0][scored] - actual).mean()
    print(f"{path.name}: {len(actual):,} jobs scored, {cpu_us:.0f} CPU-µs a job")
    print(f"  {'':32}mean error  within 60 s  gridtide's is  bound covers")
    for name, (waits, bounds) in rows.items():
        errors = np.abs(waits[scored] - actual)
        covers = "" if bounds is None else f"{(actual <= bounds[scored]).mean():14.1%}"
        figures = f"{errors.mean():8,.0f} s{(errors <= 60).mean():13.0%}"
        print(f"  {name:32}{figures}{our_error / errors.mean():14.2f}×{covers}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", nargs="*", type=Path, help="by default, the public traces")
    parser.add_argument("--jobs", type=int, help="replay only so many of each")
    parser.add_argument("--warm-up", type=int, default=2000, help="jobs that are not scored")
    parser.add_argument("--poll", type=int, default=30, help="seconds between two job lists")
    options = parser.parse_args()
    traces = options.traces or sorted(Path("../shared/data/accounting/swf").glob("*.swf*"))
    if not traces:
        parser.error("name an SWF trace")
    for path in traces:
        report(path, options)


if __name__ == "__main__":
    main()

"""Score the wait predictor on SWF traces, beside CREAM's formula and always saying zero."""

import argparse
import math
from pathlib import Path
from time import process_time

import numpy as np

from testbed.traces import moments, predictions, read_trace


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

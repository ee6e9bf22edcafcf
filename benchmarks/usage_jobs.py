"""Synthetic job events for the usage benchmarks, and a site to send them through."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path
from time import monotonic

import numpy as np
import polars as pl

from pipeline.accounting.events import JOBS, Job
from streams.columns import encode_frame
from testbed.sites import GRIDTIDE

CLUSTERS = ["alpha", "gamma", "kappa", "nu"]  # one on each partition
USERS = 600
START_MS = 1_767_225_600_000  # 2026-01-01
JOBS_A_DAY = 33_000
FRAME_JOBS = 50_000
REPEATED = 0.05


def job_frame(first, count=FRAME_JOBS, repeated=REPEATED):
    """Events `first` onwards. A few users run most jobs, nine in ten on their home cluster."""
    random = np.random.default_rng(first)

    def choose(options, weights):
        return pl.Series(options).gather(random.choice(len(options), count, p=weights))

    number = first + np.arange(count)
    user = (USERS * random.random(count) ** 2).astype(int)
    cluster = np.where(random.random(count) < 0.9, user, random.integers(0, 4, count)) % 4
    ended_ms = START_MS + number * 86_400 // JOBS_A_DAY * 1000
    wall_s = random.lognormal(7.5, 1.7, count).clip(1, 3 * 86_400).astype(int)
    started_ms = ended_ms - wall_s * 1000
    cpus = choose([1, 4, 16, 64, 256], [0.4, 0.2, 0.2, 0.15, 0.05]).to_numpy()
    frame = pl.DataFrame(
        {
            "cluster": pl.Series(CLUSTERS).gather(cluster),
            "job_id": (number + 1_000_000).astype(str),
            "ended_ms": ended_ms,
            "name": "run-" + pl.Series(random.integers(0, 10_000, count)).cast(pl.String),
            "user": "user" + pl.Series(user).cast(pl.String),
            "group": "group" + pl.Series(user % 40).cast(pl.String),
            "account": "project" + pl.Series(user % 60).cast(pl.String),
            "queue": choose(["standard", "short", "gpu"], [0.7, 0.2, 0.1]),
            "state": choose(["completed", "failed", "timeout"], [0.85, 0.1, 0.05]),
            "submitted_ms": started_ms - random.lognormal(5, 2, count).astype(int) * 1000,
            "started_ms": started_ms,
            "wall_s": wall_s,
            "cpu_s": (wall_s * cpus * random.random(count)).round(2),
            "requested_wall_s": (wall_s // 3600 + random.integers(1, 5, count)) * 3600,
            "nodes": (cpus + 63) // 64,
            "cpus": cpus,
            "ram_bytes": cpus * 2**31,
            "energy_j": wall_s * cpus * 5,
            "hosts": "n" + pl.Series(random.integers(1000, 3000, count)).cast(pl.String),
        }
    ).with_columns(
        exit_code=(pl.col("state") != "completed").cast(pl.Int64),
        gpus=(pl.col("queue") == "gpu") * 4,
    )
    # As with overlapping polls, a repeat is of any earlier event of the frame.
    rows = np.arange(count)
    earlier = (rows * random.random(count)).astype(int)
    return frame[np.where(random.random(count) < repeated, earlier, rows)]


async def publish_jobs(site, first, stop, repeated=REPEATED):
    async with site.open() as app:
        for start in range(first, stop, FRAME_JOBS):
            frame = job_frame(start, min(FRAME_JOBS, stop - start), repeated)
            await app.log.publish(encode_frame(frame, JOBS, Job))


@dataclass(frozen=True)
class Cost:
    cpu_s: float
    wall_s: float
    peak_mb: float


def measure(command, **options):
    """Run a program to its end. GNU time is used because a forked child inherits our peak."""
    began = monotonic()
    timed = ["/usr/bin/time", "--format", "%U %S %M", *map(str, command)]
    done = subprocess.run(timed, capture_output=True, text=True, **options)
    assert not done.returncode, done.stderr[-3000:]
    user_s, system_s, peak_kb = map(float, done.stderr.splitlines()[-1].split())
    return Cost(user_s + system_s, monotonic() - began, peak_kb / 1024)


def gridtide(site, *arguments):
    return measure([GRIDTIDE, *arguments], cwd=site.folder, env=site.env)


def consume(site):
    return gridtide(site, "run", "--once", "--only", "usage")


def tree_cpu_s(pid):
    """The CPU time of a process and its children, alive or ended."""
    own = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    try:
        return sum(map(int, own)) / os.sysconf("SC_CLK_TCK") + sum(map(tree_cpu_s, children))
    except (FileNotFoundError, ProcessLookupError):  # a child ended meanwhile
        return tree_cpu_s(pid)

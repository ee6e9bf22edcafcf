"""Read LoadLeveler XML and sacct text beside plain Python, in records per CPU-second.

Each side turns the same synthetic bytes into typed records, and must reach the same core-seconds.
gridtide also checks every field. A second line adds encoding the records as JSON, on both sides.
"""

import argparse
import io
from collections.abc import Callable, Iterator
from datetime import datetime
from time import process_time
from typing import Any

import orjson
import polars as pl
from lxml import etree

from benchmarks.job_files import loadleveler_lines, sacct_lines
from pipeline.accounting.events import JOBS, Job
from pipeline.accounting.formats import loadleveler, sacct
from pipeline.accounting.formats.shared.normaliser import Frames, normalise
from pipeline.ingest.uploads import Upload
from pipeline.site.clusters import SiteConfig
from streams.columns import encode_frame

Peer = Callable[[bytes], Iterator[dict[str, Any]]]


def _ms(text: str) -> int:
    return int(datetime.fromisoformat(text).timestamp() * 1000)


def _seconds(text: str) -> int:
    days, _, clock = text.rpartition("-")
    hours, minutes, seconds = clock.split(":")
    return int(days or 0) * 86_400 + int(hours) * 3600 + int(minutes) * 60 + int(seconds)


def findtext_loop(data: bytes) -> Iterator[dict[str, Any]]:
    for _, step in etree.iterparse(io.BytesIO(data), tag="JobStep"):
        text = step.findtext
        yield {
            "job_id": text("LL_StepID"),
            "name": text("LL_JobName"),
            "user": text("LL_JobSubmittingUser"),
            "account": text("LL_StepAccountNumber"),
            "queue": text("LL_StepJobClass"),
            "submitted_ms": _ms(text("LL_JobSubmitTime")),
            "started_ms": _ms(text("LL_StepStartTime")),
            "ended_ms": _ms(text("LL_StepCompletionDate")),
            "exit_code": int(text("LL_StepCompletionCode")),
            "nodes": int(text("LL_StepNodeCount")),
            "cpus": int(text("LL_StepTaskInstanceCount")),
            "energy_j": float(text("LL_StepPowerConsumption")) * 3.6e6,
            "requested_wall_s": int(text("LL_StepWallClockLimitHard")),
            "bg_job": text("LL_StepBgJobId"),
            "bg_requested": text("LL_StepBgSizeRequested"),
            "bg_allocated": text("LL_StepBgSizeAllocated"),
        }
        step.clear()
        while step.getprevious() is not None:
            del step.getparent()[0]


def typed_split(data: bytes) -> Iterator[dict[str, Any]]:
    lines = io.TextIOWrapper(io.BytesIO(data), encoding="utf-8")
    next(lines)
    for line in lines:
        cell = line.rstrip("\n").split("|", 25)
        tres = dict(item.split("=") for item in cell[22].split(","))
        yield {
            "job_id": cell[0],
            "cluster": cell[2],
            "queue": cell[3],
            "account": cell[5],
            "group": cell[6],
            "user": cell[8],
            "submitted_ms": _ms(cell[10] + "Z"),
            "started_ms": _ms(cell[12] + "Z"),
            "ended_ms": _ms(cell[13] + "Z"),
            "wall_s": _seconds(cell[14]),
            "exit_code": int(cell[15].partition(":")[0]),
            "state": cell[16].lower(),
            "nodes": int(cell[17]),
            "cpus": int(cell[18]),
            "gpus": int(tres.get("gres/gpu", 0)),
            "ram_bytes": int(tres["mem"][:-1]) << 30,
            "requested_wall_s": _seconds(cell[23]),
            "hosts": cell[24],
            "name": cell[25],
        }


def by_peer(peer: Peer, data: bytes, encode: bool) -> int:
    core_ms = 0
    for job in peer(data):
        core_ms += job["cpus"] * (job["ended_ms"] - job["started_ms"])
        if encode:
            orjson.dumps(job)
    return core_ms


def by_gridtide(frames: Frames, data: bytes, encode: bool) -> int:
    no_log: Any = None
    upload = Upload("benchmark", io.BufferedReader(io.BytesIO(data)), SiteConfig(), no_log)
    core_ms = 0
    for frame in frames(upload):
        jobs = normalise(upload, frame)
        spent = pl.col("cpus") * (pl.col("ended_ms") - pl.col("started_ms"))
        core_ms += jobs.select(spent.sum()).item()
        if encode:
            encode_frame(jobs, JOBS, Job)
    return core_ms


def compare(title: str, data: bytes, count: int, peer: Peer, frames: Frames, rounds: int) -> None:
    for encode in (False, True):
        peer_s, own_s = [], []
        for _ in range(rounds):
            began = process_time()
            expected = by_peer(peer, data, encode)
            between = process_time()
            if by_gridtide(frames, data, encode) != expected:
                raise SystemExit(f"{title}: the totals differ")
            peer_s.append(between - began)
            own_s.append(process_time() - between)
        print(
            f"{title + (', encoded' if encode else ''):24}"
            f"{peer.__name__:>14} {count / min(peer_s):>9,.0f}/s"
            f"   gridtide {count / min(own_s):>9,.0f}/s   ratio {min(peer_s) / min(own_s):.2f}"
        )


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--steps", type=int, default=100_000, help="LoadLeveler job steps")
    options.add_argument("--jobs", type=int, default=500_000, help="sacct lines")
    options.add_argument("--rounds", type=int, default=3, help="the best of these counts")
    given = options.parse_args()
    if given.steps:
        xml = "".join(loadleveler_lines(given.steps)).encode()
        compare(
            "LoadLeveler XML", xml, given.steps, findtext_loop, loadleveler.frames, given.rounds
        )
    if given.jobs:
        text = "".join(sacct_lines(given.jobs)).encode()
        compare("sacct text", text, given.jobs, typed_split, sacct.frames, given.rounds)


if __name__ == "__main__":
    main()

"""Synthetic accounting files, the same for the same size."""

import random
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from pipeline.accounting.formats.sacct import XDMOD_FIELDS

ORIGIN_S = 1_735_689_600  # 2025-01-01


class Run(NamedTuple):
    number: int
    user: int
    submit: int
    start: int
    wall: int
    limit: int
    nodes: int
    cpus: int
    failed: bool


def runs(count: int) -> Iterator[Run]:
    """A year of jobs by 500 users, of many sizes and lengths."""
    draw = random.Random(count)
    for number in range(1, count + 1):
        submit = ORIGIN_S + number * 365 * 86_400 // count
        limit = draw.choice((1800, 3600, 14_400, 43_200, 86_400, 259_200))
        nodes = draw.choice((1, 1, 1, 1, 2, 4, 8, 32))
        cpus = nodes * draw.choice((1, 4, 16, 64))
        start, wall = submit + int(draw.expovariate(1 / 900)), int(limit * draw.random() ** 3)
        yield Run(
            number, draw.randrange(500), submit, start, wall, limit, nodes, cpus, wall % 9 == 0
        )


def _iso(at_s: int) -> str:
    return datetime.fromtimestamp(at_s, UTC).isoformat()[:19]


def _clock(seconds: int) -> str:
    days, rest = divmod(seconds, 86_400)
    return f"{f'{days}-' if days else ''}{rest // 3600:02}:{rest // 60 % 60:02}:{rest % 60:02}"


def sacct_lines(count: int) -> Iterator[str]:
    """`sacct -P -X` with XDMoD's 26 columns, under a header."""
    yield XDMOD_FIELDS.replace(",", "|") + "\n"
    for run in runs(count):
        gpus = f"gres/gpu={run.nodes}," if run.user % 7 == 0 else ""
        memory = f"{run.cpus * (1 + run.user % 4)}G"
        tres = f"billing={run.cpus},cpu={run.cpus},{gpus}mem={memory},node={run.nodes}"
        first = run.number % 900
        hosts = f"n[{first:03}-{first + run.nodes - 1:03}]" if run.nodes > 1 else f"n{first:03}"
        yield (
            f"{run.number}|{run.number}|alpha|part{run.user % 5}|normal|project{run.user % 60}|"
            f"group{run.user % 40}|{2000 + run.user % 40}|user{run.user}|{5000 + run.user}|"
            f"{_iso(run.submit)}|{_iso(run.submit)}|{_iso(run.start)}|{_iso(run.start + run.wall)}|"
            f"{_clock(run.wall)}|{'1:0|FAILED' if run.failed else '0:0|COMPLETED'}|{run.nodes}|"
            f"{run.cpus}|{run.cpus}|{memory}|{tres}|{tres}|{_clock(run.limit)}|{hosts}|"
            f"simulation-{run.number % 9973}\n"
        )


def loadleveler_lines(count: int) -> Iterator[str]:
    yield '<?xml version="1.0" encoding="UTF-8"?>\n<History>\n'
    for run in runs(count):
        fields = {
            "LL_StepID": f"login1.{run.number}.0",
            "LL_JobName": f"simulation-{run.number % 9973}",
            "LL_JobSubmittingUser": f"user{run.user}",
            "LL_StepAccountNumber": f"project{run.user % 60}",
            "LL_StepJobClass": f"class{run.user % 5}",
            "LL_JobSubmitTime": f"{_iso(run.submit)}Z",
            "LL_StepStartTime": f"{_iso(run.start)}Z",
            "LL_StepCompletionDate": f"{_iso(run.start + run.wall)}Z",
            "LL_StepCompletionCode": int(run.failed),
            "LL_StepNodeCount": run.nodes,
            "LL_StepTaskInstanceCount": run.cpus,
            "LL_StepPowerConsumption": round(run.nodes * run.wall / 9000, 3),
            "LL_StepWallClockLimitHard": run.limit,
            "LL_StepBgJobId": run.number,
            "LL_StepBgSizeRequested": run.nodes,
            "LL_StepBgSizeAllocated": run.nodes,
        }
        inside = "".join(f"    <{tag}>{value}</{tag}>\n" for tag, value in fields.items())
        yield f"  <JobStep>\n{inside}  </JobStep>\n"
    yield "</History>\n"

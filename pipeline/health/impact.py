"""Which jobs ran on a host while a fault affected it."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from functools import cache, lru_cache
from typing import Any

from pipeline.health.events import AffectedJob
from pipeline.site.hostlists import expand_hosts, fold_hosts
from pipeline.site.results import Row
from streams.clock import LATEST_MS

_JOB = ("cluster", "job_id", "name", "user", "account", "state", "started_ms", "ended_ms")


class FaultImpact:
    def __init__(
        self, intervals: list[Row], cluster: str | None, since_ms: int | None, until_ms: int | None
    ) -> None:
        """Only the part of each fault interval that lies in the range counts."""
        self._intervals = intervals
        self._on: dict[str, dict[str, list[tuple[int, int, int]]]] = defaultdict(dict)
        for number, interval in enumerate(intervals):
            start = max(interval["since_ms"], since_ms or 0)
            end = min(interval["until_ms"] or LATEST_MS, until_ms or LATEST_MS)
            for owner, host in interval["hosts"]:
                if cluster in (None, owner):
                    self._on[owner].setdefault(host, []).append((start, end, number))
        self._met: dict[tuple[Any, ...], tuple[Row, set[int], set[str]]] = {}

    def ranges(self) -> list[tuple[str, int, int]]:
        """For each cluster, the stretches of time in which any of its hosts was affected."""
        merged: list[tuple[str, int, int]] = []
        for cluster, hosts in sorted(self._on.items()):
            for start, end in sorted({span[:2] for spans in hosts.values() for span in spans}):
                if merged and merged[-1][0] == cluster and start <= merged[-1][2]:
                    _, start, former_end = merged.pop()
                    end = max(end, former_end)
                merged.append((cluster, start, end))
        return merged

    def check(self, jobs: Iterable[Row]) -> None:
        """Give finished jobs first: a run that is then listed as running too counts once."""
        for job in jobs:
            affected = self._on.get(job["cluster"], {})
            started = job["started_ms"] or job["ended_ms"] or job.get("seen_ms") or 0
            ended = job["ended_ms"] or LATEST_MS
            for host in affected.keys() & _expanded(job["hosts"] or ""):
                spans = affected[host]
                for _, end, number in spans[: bisect_left(spans, (ended,))]:
                    if started < end:
                        fault = self._intervals[number]["id"]
                        key = fault, job["cluster"], job["job_id"], started
                        _, intervals, hosts = self._met.setdefault(key, (job, set(), set()))
                        intervals.add(number)
                        hosts.add(host)

    def affected(self) -> list[AffectedJob]:
        found = []
        fold = cache(fold_hosts)
        for job, numbers, hosts in self._met.values():
            first, last = self._intervals[min(numbers)], self._intervals[max(numbers)]
            affected = AffectedJob(
                **{name: job[name] for name in _JOB},
                hosts=fold(frozenset(hosts)) if len(hosts) > 1 else min(hosts),
                fault=first["id"],
                kind=last["kind"],
                summary=last["summary"],
                since_ms=first["since_ms"],
                until_ms=last["until_ms"],
            )
            found.append(affected)
        return sorted(found, key=lambda a: (-a.since_ms, a.fault, a.started_ms or 0, a.job_id))


@lru_cache(maxsize=4096)
def _expanded(hostlist: str) -> frozenset[str]:
    try:
        return frozenset(expand_hosts(hostlist))
    except ValueError:
        return frozenset()  # a job's record may hold any text here

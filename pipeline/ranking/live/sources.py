"""The live sources that the `ranking` section asks for.

Each polls commands for reports, and publishes what changed since the round before.
"""

import asyncio
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from time import monotonic
from typing import Any

from pipeline.ingest.uploads import Upload
from pipeline.ranking.events import CeEvent, CeState, HostListing, Unchanged
from pipeline.ranking.formats import condor, glue, glue1, glue2, scontrol, sinfo, squeue
from pipeline.ranking.formats.reports import ParsedReport, ReportReader, batches, items_of
from pipeline.ranking.live.reserved import UsableSizes, scontrol_command
from pipeline.ranking.settings import Bdii, Polled, RankingSettings
from pipeline.site.clusters import SiteConfig
from streams.clock import now_ms
from streams.deadletters import DEAD_LETTERS, DeadLetter
from streams.errors import BadConfig, BadInput
from streams.sources.commands import output_of
from streams.sources.runner import Source, SourceContext

RESEND_S = 3600
"""Everything is sent again this often, in case a file or a person has overwritten it."""
NAMES_PER_EVENT = 10_000


@dataclass(frozen=True)
class PolledCommand:
    argv: Sequence[str]
    reader: ReportReader


class Differ:
    """Remembers one round's reports, to reduce the next to what is new."""

    def __init__(self) -> None:
        self._ces: dict[str, CeState] = {}
        self._lists: dict[tuple[str, str], dict[str, Any]] = {}
        self._queues: dict[str, Any] = {}

    def changes(self, reports: Iterable[ParsedReport]) -> Iterator[CeEvent]:
        known, self._ces = self._ces, {}
        unchanged = []
        for report in reports:
            if not isinstance(report, CeState):
                items, key = items_of(report), (report.cluster, report.kind)
                before, self._lists[key] = self._lists.get(key), items
                gone = sorted((before or {}).keys() - items.keys())
                if self._has_other_queues(report) or before is None or len(gone) > NAMES_PER_EVENT:
                    yield report
                else:
                    changed = [item for name, item in items.items() if item != before.get(name)]
                    changes = {report.kind: changed, "gone": gone, "changes_only": True}
                    yield report.model_copy(update=changes)
                continue
            self._ces[report.ce] = report
            if report == known.get(report.ce):
                unchanged.append(report.ce)
            else:
                yield report
        for start in range(0, len(unchanged), NAMES_PER_EVENT):
            yield Unchanged(ces=unchanged[start : start + NAMES_PER_EVENT])

    def _has_other_queues(self, report: ParsedReport) -> bool:
        if not isinstance(report, HostListing):
            return False
        before, self._queues[report.cluster] = self._queues.get(report.cluster), report.queues
        return bool(before != report.queues)


async def poll(
    name: str,
    queries: Sequence[PolledCommand],
    how: Polled,
    site: SiteConfig,
    cluster: str | None,
    nodes: PolledCommand | None,
    context: SourceContext,
) -> None:
    """`nodes` tells how much of each host is for jobs."""
    letters: list[DeadLetter] = []

    async def ask(query: PolledCommand) -> list[ParsedReport]:
        async with output_of(query.argv, how.timeout) as output:
            upload = Upload(name, output, site, context.log, cluster)
            try:
                reports = await asyncio.to_thread(lambda: list(query.reader(upload)))
            except BadInput as error:
                raise BadInput(f"{query.argv[0]}: {error}") from None
        letters.extend(upload.take_letters())
        return reports

    sizes = UsableSizes(name, partial(ask, nodes)) if nodes else None
    differ, since = Differ(), monotonic()
    rejected: set[str] = set()
    async for _ in context.rounds(how.every):
        if monotonic() - since > RESEND_S:
            differ, since = Differ(), monotonic()
        letters.clear()
        reports = [report for query in queries for report in await ask(query)]
        if sizes:
            reports = await sizes.applied(reports)
        stamp = {"source": name, "at_ms": now_ms(), "silent_after_s": how.silent_after_s}
        events = (event.model_copy(update=stamp) for event in differ.changes(reports))
        # A record that stays bad is reported once.
        fresh = DEAD_LETTERS.encode(letter for letter in letters if letter.reason not in rejected)
        rejected = {letter.reason for letter in letters}
        await context.deliver(*await asyncio.to_thread(list, batches(events)), fresh)


def sources(settings: RankingSettings, site: SiteConfig) -> list[Source]:
    def source(
        kind: str,
        what: str,
        how: Polled,
        cluster: str | None,
        *queries: PolledCommand,
        nodes: PolledCommand | None = None,
    ) -> Source:
        name = f"{kind}:{what}"[:255]
        run = partial(poll, name, queries, how, site, cluster, nodes)
        return Source(name, run, how.silent_after_s)

    found = []
    for bdii in settings.bdii:
        base = bdii.base or ("o=grid" if bdii.glue == 1 else "o=glue")
        where = f"{bdii.url.partition('://')[2].rstrip('/')}/{base}"
        query = PolledCommand(_search(bdii, base), glue.reports)
        found.append(source("bdii", where, bdii, None, query))
    for slurm in settings.slurm:
        cluster = site.cluster_for(slurm.cluster)
        # Jobs come first: a new one is judged against the hosts as they were before it came.
        jobs = PolledCommand([*slurm.squeue, "--all", "--json"], squeue.reports)
        hosts = PolledCommand(
            [*slurm.sinfo, "--all", "--Node", "--Format", sinfo.LIVE_COLUMNS], sinfo.reports
        )
        nodes = None
        if program := scontrol_command(slurm):
            nodes = PolledCommand([*program, "--all", "show", "nodes"], scontrol.reports)
        found.append(source("slurm", cluster, slurm, cluster, jobs, hosts, nodes=nodes))
    for pool in settings.condor:
        cluster = site.cluster_for(pool.cluster)
        argv = [*pool.condor_status, *(["-pool", pool.pool] if pool.pool else []), "-long"]
        query = PolledCommand([*argv, "-attributes", ",".join(condor.ATTRIBUTES)], condor.reports)
        found.append(source("condor", cluster, pool, cluster, query))
    for name, count in Counter(one.name for one in found).items():
        if count > 1:
            raise BadConfig(f"ranking: {name} is listed twice; give each its own cluster or URL")
    return found


def _search(bdii: Bdii, base: str) -> list[str]:
    classes = glue1.CLASSES if bdii.glue == 1 else glue2.CLASSES
    wanted = "".join(f"(objectClass={name})" for name in classes)
    return [*bdii.ldapsearch, "-x", "-LLL", "-H", bdii.url, "-b", base, f"(|{wanted})"]

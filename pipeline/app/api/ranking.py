"""Where a job should run, and why there."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline.app.api.files import name_of, text_of
from pipeline.app.api.operation import (
    Json,
    OnStoredData,
    Paged,
    Query,
    Send,
    option,
)
from streams.errors import BadArgument, BadInput

if TYPE_CHECKING:
    from pipeline.app.api.arguments import Moment, Several
    from pipeline.app.app import App
    from pipeline.ranking.ranker import Ranker
    from pipeline.ranking.results import RankedCe
    from streams.topic import Name, Text


class RankQuery(Query, Paged, command="rank"):
    """List the CEs that suit a job, best first."""

    routes = ("GET /rank", "POST /rank")

    job: str | None = option(
        "The job; - is standard input.", positional=True, path=True, metavar="JOB.jdl"
    )
    jdl: str | None = option("The job's text.", hidden=True)
    name: Text | None = option("Its file's name, for messages.", hidden=True)
    includes: dict[str, str] | None = option(
        "The text of each file that a collection's nodes name.", hidden=True
    )
    vo: Name | None = option("A VO or an FQAN; overrides the JDL's.")
    profile: Name | None = option("A standing profile to rank, instead of a JDL.")
    explain: bool = option("Say what made each rank, and what excluded a CE.", False)
    at: Moment | None = option("Answer as of then.")

    @classmethod
    def on_client(cls, send: Send, arguments: Json) -> Any:
        read_job(arguments)
        return send(arguments)

    async def run(self, app: App) -> list[RankedCe]:
        from pipeline.ranking.jdl.parser import jobs_of, parse_jdl
        from pipeline.ranking.ranker import Ranker
        from streams.clock import now_ms

        if self.jdl is not None and self.profile:
            raise BadArgument("profile", "give a JDL or a profile, not both")
        mistakes: list[str] = []

        def rank(ranker: Ranker) -> list[RankedCe]:
            if self.jdl is None:
                jobs = ranker.standing(self.profile, self.vo)
            elif self.includes:
                jobs = parse_jdl(self.jdl, vo=self.vo, include=self.includes.get)
            else:
                jobs = jobs_of(self.jdl, self.vo)
            at_ms = now_ms() if self.at is None else self.at
            report = mistakes.append if self.jdl else None
            return ranker.rank(jobs, at_ms, self.explain, self.page, report)

        try:
            async with app.as_of("rank", self.at) as then:
                return await then.query_model("rank", Ranker, rank)
        except BadInput as error:
            raise error.in_file(self.name) if self.name else error from None
        finally:
            for mistake in dict.fromkeys(mistakes):
                app.note(f"{self.name or 'jdl'}: {mistake}")


def read_job(arguments: Json) -> None:
    """Replace the name of a job's file by its text."""
    if (path := arguments.pop("job", None)) is not None:
        if "jdl" in arguments:
            raise BadArgument("jdl", "give a job's file or its text, not both")
        arguments |= {"jdl": text_of(path), "name": name_of(path)}
        arguments["includes"] = _included(arguments["jdl"], path)


def _included(jdl: str, path: str) -> dict[str, str]:
    """Only a collection that may name files costs the client the parser."""
    texts: dict[str, str] = {}

    def include(name: str) -> str:
        texts[name] = text_of(str(Path(path).parent / name.removeprefix("file://")))
        return texts[name]

    if re.search(r"\bnodes\b", jdl, re.IGNORECASE) and re.search(r"\bfile\b", jdl, re.IGNORECASE):
        from pipeline.ranking.jdl.parser import parse_jdl

        try:
            parse_jdl(jdl, include=include)
        except BadInput as error:
            raise error.in_file(name_of(path)) from None
    return texts


class ForgetCeCommand(OnStoredData, command="forget-ce"):
    """Take back CEs that were loaded by mistake, or whose source is gone for good."""

    ces: Several[Name] = option("Their ids.", (), positional=True)
    cluster: Several[Name] = option("Forget the hosts and jobs that its scheduler listed.", ())

    async def run(self, app: App) -> None:
        from pipeline.ranking.events import CE_STATE, CeEvent, CeState, HostListing, JobListing

        if not self.ces and not self.cluster:
            raise BadArgument("ces", "name a CE, or a cluster")
        known = await RankQuery(explain=True).run(app)
        if unknown := set(self.ces) - {one.ce for one in known}:
            raise BadArgument("ces", f"no CE has {min(unknown)} as its id")
        if unknown := set(self.cluster) - {one.cluster for one in known}:
            raise BadArgument("cluster", f"no CE has {min(unknown)} as its cluster")
        events: list[CeEvent] = [CeState(ce=ce, removed=True) for ce in self.ces]
        for cluster in self.cluster:
            events.append(HostListing(cluster=cluster, hosts=[], removed=True))
            events.append(JobListing(cluster=cluster, jobs=[], removed=True))
        await app.publish(CE_STATE.encode(events))

"""Where a job should run, and why there."""

from collections.abc import Callable, Sequence
from typing import Any
from weakref import WeakKeyDictionary

from pipeline.app.app import App
from pipeline.app.wiring import RANK_CONSUMER
from pipeline.ranking.events import CE_STATE, CeEvent, CeState, HostListing, JobListing
from pipeline.ranking.jdl.parser import JdlJob, jobs_of, parse_jdl
from pipeline.ranking.ranker import Ranker
from pipeline.ranking.settings import DEFAULT_PROFILE, RankingSettings
from streams.clock import now_ms
from streams.errors import BadConfig
from streams.store.database import Store

_RANKERS: WeakKeyDictionary[Store, Ranker] = WeakKeyDictionary()


async def rank(
    app: App,
    jdl: str | None = None,
    *,
    profile: str | None = None,
    vo: str | None = None,
    explain: bool = False,
    at_ms: int | None = None,
    limit: int | None = None,
    offset: int = 0,
    include: Callable[[str], str] | None = None,
    on_mistake: Callable[[str], None] | None = None,
) -> list[dict[str, Any]]:
    """The CEs that suit a JDL text, or else a standing profile, best first.

    With `explain` the other CEs follow, with a null rank. `include` reads a file that a
    collection's node names; without it such a node is refused. `on_mistake` is told of names
    in the JDL that mean nothing.
    """
    if jdl is not None and profile:
        raise BadConfig("give a JDL or a profile, not both")

    def jobs_in(settings: RankingSettings) -> Sequence[JdlJob]:
        if jdl is not None:
            return parse_jdl(jdl, vo=vo, include=include) if include else jobs_of(jdl, vo)
        standing = settings.standing()
        if not (found := standing.get(profile or DEFAULT_PROFILE)):
            raise BadConfig(f"no profile is called {profile}; they are {', '.join(standing)}")
        return jobs_of(found.jdl, vo or found.vo)

    how = explain, slice(offset, None if limit is None else offset + limit), on_mistake
    if at_ms is not None:
        from pipeline.app.replay import as_of

        async with as_of(app, RANK_CONSUMER, at_ms) as past:
            return await past.query(RANK_CONSUMER, Ranker({}).rank, jobs_in, at_ms, *how)
    if app.store not in _RANKERS:
        _RANKERS[app.store] = Ranker(app.config.settings_of(RANK_CONSUMER))
    return await app.query(RANK_CONSUMER, _RANKERS[app.store].rank, jobs_in, now_ms(), *how)


async def forget_ces(app: App, ces: Sequence[str], clusters: Sequence[str]) -> None:
    """Take back what CEs have published, and what the schedulers of clusters have listed."""
    known = await rank(app, explain=True)
    for what, names in (("ce", ces), ("cluster", clusters)):
        if unknown := set(names) - {row[what] for row in known}:
            raise BadConfig(f"no CE has {min(unknown)} as its {'id' if what == 'ce' else what}")
    events: list[CeEvent] = [CeState(ce=ce, removed=True) for ce in ces]
    for cluster in clusters:
        events.append(HostListing(cluster=cluster, hosts=[], removed=True))
        events.append(JobListing(cluster=cluster, jobs=[], removed=True))
    await app.log.publish(CE_STATE.encode(events))
    if app.embedded:
        await app.catch_up(RANK_CONSUMER)

"""Replay as an operator uses it: restore, rebuild beside, verify, or look at the past."""

import logging
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pipeline.app.app import App
from pipeline.app.migrations import MIGRATIONS
from pipeline.app.version import code_version
from pipeline.app.wiring import CONSUMERS
from pipeline.site.units import format_moment
from streams.consumer import ConsumerSpec
from streams.errors import BadConfig, Damaged, Unreachable
from streams.replay.replayer import Replay, ReplayReport
from streams.runtime.task import Task
from streams.settings import StoreSettings, is_postgresql
from streams.store.database import Store

logger = logging.getLogger(__name__)

Advance = Callable[[float, float | None], None]


@contextmanager
def other_store(app: App, place: str | None) -> Iterator[Store]:
    """The store at a folder or a PostgreSQL URL; or else a scratch one, removed afterwards."""
    if place and "://" in place and not is_postgresql(place):
        raise BadConfig("--into takes a folder or a postgresql:// URL")
    with TemporaryDirectory(prefix="gridtide-replay-") as scratch:
        url = place if place and is_postgresql(place) else None
        settings = StoreSettings.model_validate({"url": url})
        with closing(Store(Path(place or scratch).absolute(), settings, MIGRATIONS)) as store:
            if store.place("any") == app.store.place("any"):
                raise BadConfig("--into names the live store; `gridtide replay` alone restores it")
            yield store


@asynccontextmanager
async def as_of(app: App, spec: ConsumerSpec, at_ms: int) -> AsyncIterator[App]:
    """The site with one consumer's tables as they stood at a past moment."""
    await app.catch_up(spec)
    with other_store(app, None) as store:
        await Replay(app.log, store, spec, code_version(), at_ms).rebuild()
        yield replace(app, store=store, serving=True)


def _live_tasks(app: App) -> list[Task]:
    """Each with the progress and the settings that the live store has."""
    replays = (Replay(app.log, app.store, spec, code_version()) for spec in CONSUMERS)
    tasks = [task for one in replays for task in one.tasks(app.store)]
    for task in tasks:
        task.load()
    return tasks


def reconfigured(app: App) -> bool:
    """Whether this configuration differs from the one that the live store last ran with."""
    return any(t.settings not in (None, app.config.settings_of(t.spec)) for t in _live_tasks(app))


async def settle(app: App) -> None:
    """Let the consumers read what is waiting, as before any query, where that is safe.

    It is not if the live store is lost or damaged, or if it would put other settings into force.
    """
    with suppress(Damaged, Unreachable):
        lost = [t for t in _live_tasks(app) if not t.settings and await t.journalled(app.log)]
        if app.embedded and not lost and not reconfigured(app):
            await app.catch_up(*CONSUMERS)


async def replays(app: App, store: Store, until_ms: int | None, advance: Advance) -> list[Replay]:
    """One for each consumer, reporting their progress together."""
    inputs = [topic for spec in CONSUMERS for topic in spec.inputs]
    total = sum([sum(held.stop for held in await app.log.bounds(topic)) for topic in inputs])
    done = 0

    def on_events(count: int) -> None:
        nonlocal done
        advance(done := done + count, total)

    return [Replay(app.log, store, spec, code_version(), until_ms, on_events) for spec in CONSUMERS]


@asynccontextmanager
async def beside(
    app: App, into: str | None, until_ms: int | None, advance: Advance, snapshot: str | None
) -> AsyncIterator[list[Replay]]:
    """Each consumer's replay into another store, which is claimed for all before any begins."""
    await settle(app)
    with other_store(app, into) as store:
        planned = await replays(app, store, until_ms, advance)
        for one in planned:
            one.mark(snapshot)
        yield planned


async def rebuild(
    app: App, into: str | None, until_ms: int | None, advance: Advance = lambda done, total: None
) -> list[dict[str, Any]]:
    """Bring the live store up to date from the log, or build another beside it."""
    if into is None and until_ms is None:
        return [_row(await one.restore()) for one in await replays(app, app.store, None, advance)]
    async with beside(app, into, until_ms, advance, snapshot_name(app, until_ms)) as planned:
        return [_row(await one.rebuild()) for one in planned]


async def verify(
    app: App, into: str | None, until_ms: int | None, advance: Advance = lambda done, total: None
) -> list[dict[str, Any]]:
    async with beside(app, into, until_ms, advance, snapshot_name(app, until_ms)) as planned:
        reports = [await one.verify(app.store) for one in planned]
    return [_row(report) | _verdict(report) for report in reports]


def snapshot_name(app: App, until_ms: int | None) -> str | None:
    if until_ms is None:
        return None
    return f"the site as of {format_moment(until_ms, app.config.timezone)}"


def _row(report: ReplayReport) -> dict[str, Any]:
    if report.inputs_expired:
        logger.warning(
            "%s: counters or samples have expired, so %d batches took host health as recorded",
            report.consumer,
            report.inputs_expired,
        )
    return {"consumer": report.consumer, "batches": report.batches, "events": report.events}


def _verdict(report: ReplayReport) -> dict[str, Any]:
    if not (difference := report.difference):
        return {"result": "behind" if report.missing else "same"}
    others = sorted(report.codes - {code_version()})
    if others and not difference.damaged:
        result = "code changed"
        cause = f"it was recorded by gridtide {', '.join(others)}, and this is {code_version()}"
    else:
        result = "damaged"
        cause = "no change of code explains it: the log or the store was altered"
    return {
        "result": result,
        "where": difference.where,
        "cause": cause,
        "recorded": difference.recorded,
        "replayed": difference.replayed,
    }

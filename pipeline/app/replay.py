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
from pipeline.app.wiring import ROLES
from pipeline.site.units import format_moment
from streams.consumer import Role
from streams.errors import BadConfig, Damaged, Unreachable
from streams.journal import JOURNAL
from streams.lane import Lane
from streams.replay import Replay, Report
from streams.settings import StoreSettings, is_postgresql
from streams.store import Store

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
async def as_of(app: App, role: Role, at_ms: int) -> AsyncIterator[App]:
    """The site with one consumer's tables as they stood at a past moment."""
    await app.catch_up(role)
    with other_store(app, None) as store:
        await Replay(app.log, store, role, code_version(), at_ms).rebuild()
        yield replace(app, store=store, serving=True)


def stored_settings(app: App, role: Role) -> list[dict[str, Any] | None]:
    """What each of a consumer's workers last ran with."""
    width = app.log.width
    lanes = [Lane(role, p, width, app.store, code_version()) for p in role.partitions(width)]
    for lane in lanes:
        lane.load()
    return [lane.settings for lane in lanes]


def reconfigured(app: App) -> bool:
    """Whether this configuration differs from the one that the live store last ran with."""
    return any(
        s not in (None, app.config.settings_of(r)) for r in ROLES for s in stored_settings(app, r)
    )


async def settle(app: App) -> None:
    """Let the consumers read what is waiting, as before any query, where that is safe.

    It is not if the live store is lost or damaged, or if it would put other settings into force.
    """
    journal = await app.log.bounds(JOURNAL)
    with suppress(Damaged, Unreachable):
        lost = any(journal[role.lane] and not stored_settings(app, role)[0] for role in ROLES)
        if app.embedded and not lost and not reconfigured(app):
            await app.catch_up(*ROLES)


async def replays(app: App, store: Store, until_ms: int | None, advance: Advance) -> list[Replay]:
    """One for each consumer, reporting their progress together."""
    inputs = [topic for role in ROLES for topic in role.inputs]
    total = sum([sum(held.stop for held in await app.log.bounds(topic)) for topic in inputs])
    done = 0

    def on_events(count: int) -> None:
        nonlocal done
        advance(done := done + count, total)

    return [Replay(app.log, store, role, code_version(), until_ms, on_events) for role in ROLES]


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


def _row(report: Report) -> dict[str, Any]:
    if report.unfounded:
        logger.warning(
            "%s: counters or samples have expired, so %d batches took host health as recorded",
            report.consumer,
            report.unfounded,
        )
    return {"consumer": report.consumer, "batches": report.batches, "events": report.events}


def _verdict(report: Report) -> dict[str, Any]:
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

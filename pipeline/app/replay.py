"""Replay as an operator uses it: restore, rebuild beside, verify, or try a what-if."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

from pipeline.app.app import App
from pipeline.app.config.model import Config, shared_part
from pipeline.app.results import Replayed, WhatIfDifference
from pipeline.app.version import code_version
from pipeline.app.wiring import CONSUMERS, SPECS
from pipeline.site.units import format_moment
from streams.errors import Damaged, Unreachable
from streams.replay.replayer import Replay, ReplayReport
from streams.replay.what_if import Comparison
from streams.runtime.task import Task, tasks_of
from streams.store.database import Store


def _live_tasks(app: App) -> list[Task]:
    """Each with the progress and the settings that the live store has."""
    tasks = [t for spec in CONSUMERS for t in tasks_of(spec, app.log, app.store, code_version())]
    for task in tasks:
        task.load()
    return tasks


def reconfigured(app: App) -> bool:
    """Whether this process's own settings differ from those that the live store last ran with."""
    return any(
        task.settings and shared_part(task.settings) != app.settings.own.settings_of(task.spec)
        for task in _live_tasks(app)
    )


async def settle(app: App) -> None:
    """Let the consumers read what is waiting, as before any query, where that is safe.

    It is not if the live store is lost or damaged.
    """
    with suppress(Damaged, Unreachable):
        lost = [t for t in _live_tasks(app) if not t.settings and await t.journalled(app.log)]
        if app.embedded and not lost:
            await app.catch_up()


async def _replays(app: App, store: Store, until_ms: int | None) -> list[Replay]:
    """One for each consumer, reporting their progress together."""
    inputs = [topic for spec in CONSUMERS for topic in spec.inputs]
    total = sum([sum(held.stop for held in await app.log.bounds(topic)) for topic in inputs])
    done = 0

    def on_events(count: int) -> None:
        nonlocal done
        app.advance(done := done + count, total)

    return [Replay(app.log, store, spec, code_version(), until_ms, on_events) for spec in CONSUMERS]


@asynccontextmanager
async def _beside(
    app: App, into: str | None, until_ms: int | None, snapshot: str | None = None
) -> AsyncIterator[list[Replay]]:
    """Each consumer's replay into another store, which is claimed for all before any begins."""
    if until_ms is not None and not snapshot:
        snapshot = f"the site as of {format_moment(until_ms, app.config.timezone)}"
    await settle(app)
    with app.other_store(into) as store:
        planned = await _replays(app, store, until_ms)
        for one in planned:
            one.mark(snapshot)
        yield planned


async def rebuild(app: App, into: str | None, until_ms: int | None) -> list[Replayed]:
    """Bring the live store up to date from the log, or build another beside it."""
    if into is None and until_ms is None:
        await app.check_store(*SPECS)
        return [_result(app, await one.restore()) for one in await _replays(app, app.store, None)]
    async with _beside(app, into, until_ms) as planned:
        return [_result(app, await one.rebuild()) for one in planned]


async def verify(app: App, into: str | None, until_ms: int | None) -> list[Replayed]:
    async with _beside(app, into, until_ms) as planned:
        reports = [await one.verify(app.store) for one in planned]
    return [_result(app, report, **_verdict(report)) for report in reports]


async def what_if(
    app: App, other: Config, into: str | None, until_ms: int | None
) -> list[WhatIfDifference]:
    """Run each consumer's recorded inputs under the other configuration, from the start."""
    comparison = Comparison()
    async with _beside(app, into, until_ms, "a what-if") as planned:
        for one in planned:
            await one.rebuild(other.settings_of(one.spec), comparison.watch)
    return [
        WhatIfDifference(kind=kind, subject=subject, at_ms=at_ms, recorded=was, what_if=would)
        for kind, subject, at_ms, was, would in comparison.differences()
    ]


def _result(app: App, report: ReplayReport, **verdict: Any) -> Replayed:
    if report.inputs_expired:
        app.note(
            f"{report.consumer}: counters or samples have expired, "
            f"so {report.inputs_expired} batches took host health as recorded"
        )
    return Replayed(**vars(report), **verdict)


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
    return vars(difference) | {"result": result, "cause": cause}

"""Run the roles: until stopped, or until nothing is left to do."""

import asyncio
import logging
from collections.abc import Callable, Collection, Coroutine
from functools import partial
from typing import Any

from pipeline.app.app import App, open_app
from pipeline.app.applying import adopt_edit, apply_at_start, note_if_replaced
from pipeline.app.config.in_force import SETTINGS
from pipeline.app.config.model import Config
from pipeline.app.sources import keep_sources, run_sources
from pipeline.app.wiring import SPECS
from streams.errors import BadConfig
from streams.runtime.retry import retry_forever
from streams.supervisor import Supervisor

logger = logging.getLogger(__name__)

ROLE_NAMES = ("sources", *SPECS, "web")
PROBE_EVERY_S = 5.0

Part = Coroutine[Any, Any, object]
Service = Callable[[App], Part]


def roles_named(text: str) -> Collection[str]:
    """Those of a list with commas; or else all."""
    names = list(filter(None, map(str.strip, text.split(","))))
    if unknown := set(names) - set(ROLE_NAMES):
        raise BadConfig(f"no role is called {min(unknown)}; they are {', '.join(ROLE_NAMES)}")
    return names or ROLE_NAMES


async def run_once(config: Config, only: Collection[str], *, skip_lost: bool = False) -> int:
    """Return the exit status: that of a source that failed, else 0."""
    async with open_app(config, connect=False) as app:
        await _start(app, only)
        failures = await run_sources(app, once=True) if "sources" in only else []
        while sum([await one.catch_up() for one in _supervisors(app, only, skip_lost)]):
            pass
    return max((failure.exit_status for failure in failures if failure), default=0)


async def _start(app: App, only: Collection[str]) -> None:
    """A process that only produces or serves may have a file with none of the site's settings."""
    app.note = partial(logger.warning, "%s")
    await app.prepare()
    if set(only) != {"sources"}:
        await app.check_store(*(name for name in SPECS if name in only or "web" in only))
    if SPECS.keys() & set(only):
        await apply_at_start(app)
    else:
        await adopt_edit(app)
        note_if_replaced(app)


def _supervisors(app: App, only: Collection[str], skip_lost: bool) -> list[Supervisor]:
    return [app.supervisor(name, skip_lost=skip_lost) for name in SPECS if name in only]


async def serve(
    config: Config, only: Collection[str], services: Collection[Service], *, skip_lost: bool = False
) -> None:
    """Run the roles and the given services until cancelled, or until retrying cannot help."""
    async with open_app(config, connect=False) as app:
        app.serving = True
        await _together(_consume(app, only, skip_lost), *(service(app) for service in services))


async def _consume(app: App, only: Collection[str], skip_lost: bool) -> None:
    await retry_forever("log", partial(_start, app, only), app.readiness)
    logger.info("running %s", ", ".join(only))
    parts: list[Part] = [one.serve(app.readiness) for one in _supervisors(app, only, skip_lost)]
    parts.append(retry_forever("log", partial(_probe, app, only), app.readiness))
    parts.append(retry_forever("settings", partial(_follow_settings, app), app.readiness))
    if "sources" in only:
        parts.append(retry_forever("sources", partial(keep_sources, app), app.readiness))
    await _together(*parts)


async def _probe(app: App, only: Collection[str]) -> None:
    """An idle worker would not notice that the log or the store went away."""

    def touch_store() -> None:
        with app.store.read("usage"):
            pass

    while True:
        await app.log.bounds(SETTINGS)
        if set(only) != {"sources"}:
            await asyncio.to_thread(touch_store)
        app.readiness.pop("log", None)
        await asyncio.sleep(PROBE_EVERY_S)


async def _follow_settings(app: App) -> None:
    await app.settings.refresh()
    app.readiness.pop("settings", None)
    await app.settings.follow()


async def _together(*parts: Part) -> None:
    """Run them all. The first to fail stops the others, and its error is raised as it is."""
    try:
        async with asyncio.TaskGroup() as group:
            for part in parts:
                group.create_task(part)
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None

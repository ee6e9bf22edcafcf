"""This process's live sources, and the states of all the site's."""

import asyncio
import socket

from pipeline.app.api.files import name_of
from pipeline.app.app import App
from pipeline.app.wiring import sources
from streams.clock import DAY_MS, now_ms
from streams.errors import GridtideError
from streams.sources.runner import SOURCES, SourceState, run_source, source_states
from streams.worker import IDLE_S

FORGOTTEN_AFTER_MS = 7 * DAY_MS
"""How long a silent source of another machine's file is still listed."""


def _origin(app: App) -> str:
    return f"{socket.gethostname()}:{name_of(str(app.config.file or ''))}"


def _was_ours(app: App, state: SourceState) -> bool:
    return state.origin == _origin(app) or (app.embedded and state.origin is None)


async def listed_sources(app: App) -> dict[str, SourceState | None]:
    """Those in this process's file, and those that other files have run and not removed."""
    states = await source_states(app.log, by_the_logs_clock=True)
    others = [
        name
        for name, state in states.items()
        if not (state.removed or _was_ours(app, state))
        and now_ms() - state.at_ms < FORGOTTEN_AFTER_MS
    ]
    names = {*others, *(source.name for source in sources(app.config))}
    return {name: states.get(name) for name in sorted(names)}


async def run_sources(app: App, *, once: bool = False) -> list[GridtideError | None]:
    wanted = {source.name: source for source in sources(app.config)}
    states = await source_states(app.log)
    removed = (
        state.model_copy(update={"removed": True})
        for name, state in states.items()
        if name not in wanted and not state.removed and state.origin in (None, _origin(app))
    )
    await app.log.publish(SOURCES.encode(removed))
    app.readiness.pop("sources", None)
    return await asyncio.gather(
        *(
            run_source(app.log, source, states.get(name), once=once, origin=_origin(app))
            for name, source in wanted.items()
        )
    )


async def keep_sources(app: App) -> None:
    """Sources name clusters and read local times, so they start again when those change."""

    def site() -> object:
        return app.config.timezone, app.config.clusters

    while True:
        started_with, running = site(), asyncio.create_task(run_sources(app))
        try:
            while site() == started_with:
                await asyncio.sleep(IDLE_S)
                if running.done():
                    running.result()
        finally:
            running.cancel()
            await asyncio.wait([running])

"""Live producers: their rounds, their positions, and how they are doing.

Positions live in the log itself, so a producer needs neither the store nor a disk.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from time import monotonic
from typing import Any

from pydantic import ValidationError

from streams.clock import now_ms
from streams.errors import GridtideError, Unreachable
from streams.log.protocols import Log, scan
from streams.runtime.retry import Backoff
from streams.topic import Event, ProducerBatch, TimeMs, Topic

logger = logging.getLogger(__name__)

REPORT_EVERY_MS = 30_000


class SourceState(Event):
    """Where a live source stands."""

    name: str
    at_ms: TimeMs
    started_ms: TimeMs = 0
    """When it first ran."""
    error: str | None = None
    """Why it is failing; null while it works."""
    delivered_ms: TimeMs | None = None
    """When it last had events."""
    quiet_after_s: float | None = None
    position: Any = None
    origin: str | None = None
    """The machine and the configuration file that it last ran with."""
    removed: bool = False
    """That file no longer has it. Its position is kept, in case it comes back."""


SOURCES = Topic[SourceState](
    "sources", SourceState, ("name",), "Each live source's position and health.", compacted=True
)


@dataclass(frozen=True)
class Source:
    name: str
    """Unique in the site, and stable: the position is kept under it."""
    run: Callable[["SourceContext"], Awaitable[None]]
    """Produce until cancelled. After any error it is called again, with the last position."""
    quiet_after_s: float | None = None
    """After this long without events, `status` calls it quiet."""


class SourceContext:
    """A source's way to the log."""

    def __init__(self, log: Log, state: SourceState, *, once: bool) -> None:
        self.log = log
        self.once = once
        """The source should deliver what it has now, and return."""
        self._state = state
        self._reported: SourceState | None = None

    @property
    def position(self) -> Any:
        return self._state.position

    async def deliver(self, *batches: ProducerBatch, position: Any = None) -> None:
        """Publish, and only then move the position, which may be any JSON value."""
        await self.log.publish(*batches)
        changes: dict[str, Any] = {"error": None}
        if any(batches):
            changes["delivered_ms"] = now_ms()
        if position is not None:
            changes["position"] = position
        await self._report(changes)

    async def rounds(self, every_s: float) -> AsyncIterator[None]:
        """Yield now and then at each interval, or just once under `run --once`."""
        while True:
            began = monotonic()
            yield
            await self.deliver()
            if self.once:
                return
            while (left_s := began + every_s - monotonic()) > 0:
                await asyncio.sleep(min(left_s, REPORT_EVERY_MS / 1000))
                await self._report({})

    async def fail(self, reason: str) -> None:
        if reason != self._state.error:
            logger.warning("source %s: %s", self._state.name, reason)
        with suppress(Unreachable):
            await self._report({"error": reason[:2000]})

    async def _report(self, changes: dict[str, Any]) -> None:
        new = self._state = self._state.model_copy(update=changes | {"at_ms": now_ms()})
        old = self._reported
        if (
            old is None
            or (new.error, new.position) != (old.error, old.position)
            or (new.delivered_ms and not old.delivered_ms)
            or abs(new.at_ms - old.at_ms) >= REPORT_EVERY_MS
        ):
            await self.log.publish(SOURCES.encode([new]))
            self._reported = new


async def source_states(log: Log, *, by_the_logs_clock: bool = False) -> dict[str, SourceState]:
    """Their times are by their own machines' clocks, unless asked for by the log's."""
    states = {}
    async for records in scan(log, SOURCES):
        for value, stamp_ms in zip(records.values, records.stamps_ms, strict=True):
            with suppress(ValidationError):
                state = SOURCES.decode(value)
                slow_ms = stamp_ms - state.at_ms if by_the_logs_clock else 0
                times = state.model_dump(include={"at_ms", "started_ms", "delivered_ms"})
                moved = {name: at_ms + slow_ms for name, at_ms in times.items() if at_ms}
                states[state.name] = state.model_copy(update=moved)
    return states


async def run_source(
    log: Log, source: Source, last: SourceState | None, *, once: bool, origin: str | None = None
) -> GridtideError | None:
    """Keep a source going, whatever it does. With `once`, return what it failed with."""
    state = last or SourceState(name=source.name, at_ms=now_ms(), started_ms=now_ms())
    changes = {
        "quiet_after_s": source.quiet_after_s,
        "error": None,
        "origin": origin,
        "removed": False,
    }
    context = SourceContext(log, state.model_copy(update=changes), once=once)
    backoff = Backoff(1, 30)
    while True:
        try:
            await source.run(context)
            return None
        except GridtideError as error:
            failure = error
        except OSError as error:
            failure = GridtideError(str(error))
        except Exception as error:
            logger.exception("source %s broke", source.name)
            failure = GridtideError(repr(error))
        await context.fail(str(failure))
        if once:
            return failure
        await backoff.pause()

"""Outlast a dependency that is away."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from math import inf
from time import monotonic
from typing import TypeVar

from streams.errors import Damaged, RecordsGone, Unreachable

logger = logging.getLogger(__name__)

SECOND_LOOK_S = 5.0
"""A broker that was frozen answers as the leader that it was, until it learns better."""

T = TypeVar("T")
Readiness = dict[str, str]
"""The parts of this process that are not working now, each with the reason."""


class Backoff:
    """Pauses that double while failures follow each other closely."""

    def __init__(self, first_s: float = 0.25, longest_s: float = 5.0) -> None:
        self._first_s = self._pause_s = first_s
        self._longest_s = longest_s
        self._woke = monotonic()

    async def pause(self) -> None:
        if monotonic() - self._woke > 4 * self._longest_s:
            self._pause_s = self._first_s
        await asyncio.sleep(self._pause_s)
        self._pause_s = min(2 * self._pause_s, self._longest_s)
        self._woke = monotonic()


async def retry_forever(name: str, attempt: Callable[[], Awaitable[T]], readiness: Readiness) -> T:
    """Try until `attempt` ends for any other reason than an outage.

    The part counts as not ready until it ends, or removes itself from `readiness`.
    """
    backoff, gone_at = Backoff(), -inf
    readiness[name] = "starting"
    try:
        while True:
            try:
                return await attempt()
            except RecordsGone as error:
                if monotonic() - gone_at < 4 * SECOND_LOOK_S:
                    raise Damaged(str(error)) from None
                logger.warning("%s: %s; looking again", name, error)
                readiness[name], gone_at = str(error), monotonic()
                await asyncio.sleep(SECOND_LOOK_S)
            except Unreachable as error:
                if str(error) not in readiness.values():
                    logger.warning("%s: %s; retrying", name, error)
                readiness[name] = str(error)
            await backoff.pause()
    finally:
        readiness.pop(name, None)

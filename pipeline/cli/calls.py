"""How a command reaches the application."""

from collections.abc import Awaitable, Callable
from functools import cache
from typing import TYPE_CHECKING, Concatenate, ParamSpec, TypeVar

import typer

if TYPE_CHECKING:
    from pipeline.app.app import App
    from pipeline.app.config.model import Config

P = ParamSpec("P")
T = TypeVar("T")


@cache
def config() -> "Config":
    from pipeline.app.config.loading import site_config

    return site_config()


def call(
    function: Callable[Concatenate["App", P], Awaitable[T]], *args: P.args, **kwargs: P.kwargs
) -> T:
    """Open the configured site, and run one of the application's functions on it."""
    import asyncio

    return asyncio.run(opened(function, *args, **kwargs))


async def opened(
    function: Callable[Concatenate["App", P], Awaitable[T]], *args: P.args, **kwargs: P.kwargs
) -> T:
    from pipeline.app.app import open_app

    async with open_app(config()) as app:
        return await function(app, *args, **kwargs)


def until_stopped(work: Awaitable[T]) -> T | None:
    """Run until it ends, or until SIGTERM or Ctrl-C cancels it, which is no error."""
    import asyncio
    import signal
    from contextlib import suppress

    async def stoppable() -> T | None:
        task = asyncio.ensure_future(work)
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        with suppress(asyncio.CancelledError):
            return await task
        return None

    return asyncio.run(stoppable())


def parsed(option: str, parse: Callable[[str], T], text: str | None) -> T | None:
    """An option's value, if it was given. What `parse` refuses is wrong usage."""
    try:
        return None if text is None else parse(text)
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint=option) from None


def moment(option: str, text: str | None) -> int | None:
    """A time in the site's zone, as epoch milliseconds."""
    from pipeline.site.units import parse_moment
    from streams.clock import now_ms

    return parsed(option, lambda text: parse_moment(text, config().timezone, now_ms()), text)


def listed(text: str | None) -> tuple[str, ...]:
    return tuple(filter(None, (part.strip() for part in (text or "").split(","))))

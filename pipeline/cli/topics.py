"""Commands for the log itself."""

import sys
from typing import Annotated

import typer

from pipeline.cli.calls import config, until_stopped

commands = typer.Typer()


@commands.command()
def tail(
    topic: Annotated[str, typer.Argument(help="With or without the prefix.")],
    from_start: Annotated[bool, typer.Option("--from-start", help="Not just new events.")] = False,
    follow: Annotated[
        bool, typer.Option(help="Wait for more. --no-follow prints all so far.")
    ] = True,
) -> None:
    """Print a topic's events as JSON Lines."""
    from contextlib import aclosing

    from pipeline.app import tail as tailing
    from pipeline.app.app import open_app
    from pipeline.app.wiring import topic_named

    wanted = topic_named(topic, config().kafka.topic_prefix)

    async def print_events() -> None:
        async with open_app(config()) as app:
            chunks = tailing.tail(app, wanted, from_start=from_start or not follow, follow=follow)
            async with aclosing(chunks):
                async for chunk in chunks:
                    lines = (value.translate(_ONE_LINE) + b"\n" for value in chunk.values)
                    sys.stdout.buffer.writelines(lines)
                    sys.stdout.flush()

    until_stopped(print_events())


# In JSON a control character can only be white space.
_ONE_LINE = bytes.maketrans(bytes(range(32)), b" " * 32)

"""Commands for the log itself."""

import os
import signal
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from pipeline.cli.calls import call, config, listed
from pipeline.cli.output import Output, OutputOption, say, show

if TYPE_CHECKING:
    from pipeline.app.app import App

commands = typer.Typer()
log = typer.Typer(help="Export topics to JSON Lines, and import them.", no_args_is_help=True)
commands.add_typer(log, name="log")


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
    from pipeline.app.wiring import topic_named

    wanted = topic_named(topic, config().kafka.topic_prefix)

    async def print_events(app: "App") -> None:
        fetched = tailing.tail(app, wanted, from_start=from_start or not follow, follow=follow)
        async with aclosing(fetched):
            async for records in fetched:
                sys.stdout.buffer.writelines(tailing.on_one_line(v) + b"\n" for v in records.values)
                sys.stdout.flush()

    # At once, since it may be blocked on a full pipe, and has nothing to finish.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: os._exit(0))
    call(print_events)


@commands.command()
def schema(
    topic: Annotated[str | None, typer.Argument(help="Print this topic's JSON Schema.")] = None,
) -> None:
    """Print the AsyncAPI document of all topics, or one topic's JSON Schema."""
    from pipeline.app.asyncapi import asyncapi, json_schema
    from pipeline.app.wiring import topic_named

    kafka = config().kafka
    show(
        json_schema(topic_named(topic, kafka.topic_prefix)) if topic else asyncapi(kafka),
        Output.json,
    )


@log.command("export")
def export_log(
    file: Annotated[typer.FileBinaryWrite, typer.Argument(lazy=True, help="- is standard output.")],
    topics: Annotated[str | None, typer.Option(metavar="A,B,...", help="By default, all.")] = None,
) -> None:
    """Write topics to a JSON Lines file."""
    from pipeline.app import moving

    say(f"Exported {call(moving.export_log, listed(topics), file):,} events.")


@log.command("import")
def import_log(
    file: Annotated[typer.FileBinaryRead, typer.Argument(help="- is standard input.")],
    inputs: Annotated[
        bool, typer.Option("--inputs", help="Publish only the input events, as new ones.")
    ] = False,
    speed: Annotated[
        float | None,
        typer.Option(min=1e-6, help="As --inputs, at this many times the recorded pace."),
    ] = None,
    output: OutputOption = Output.table,
) -> None:
    """Publish an export. One of all topics moves a whole site into an empty log."""
    from pipeline.app import moving
    from streams.errors import BadInput

    try:
        rows = call(moving.import_file, file, inputs_only=inputs, speed=speed)
    except BadInput as error:
        raise BadInput(f"{file.name}:{f'{error.line}:' if error.line else ''} {error}") from None
    show(rows, output, empty="The file holds no input events.")

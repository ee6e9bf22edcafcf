"""Commands for rejected input."""

from typing import Annotated

import typer

from pipeline.cli.calls import call
from pipeline.cli.output import Output, OutputOption, Row, say, show

Ids = Annotated[list[str] | None, typer.Argument(help="As `gridtide dead-letters` lists them.")]
All = Annotated[bool, typer.Option("--all", help="Every dead letter.")]

letters = typer.Typer()
commands = typer.Typer()
commands.add_typer(letters, name="dead-letters")


@letters.callback(invoke_without_command=True)
def list_letters(
    context: typer.Context,
    limit: Annotated[int, typer.Option(min=1, help="How many, newest first.")] = 100,
    output: OutputOption = Output.table,
) -> None:
    """List rejected input, send it again, or dismiss it."""
    if context.invoked_subcommand is None:
        from pipeline.app.dead_letters import dead_letters

        rows = call(dead_letters, limit + 1)
        show(rows[:limit], output, table=_brief, empty="There are no dead letters.")
        if len(rows) > limit:
            say(f"These are the newest {limit:,}; --limit shows more.")


def _brief(row: Row) -> Row:
    return {key: row[key] for key in ("id", "at_ms", "origin", "reason")}


@letters.command()
def resend(
    ids: Ids = None,
    every: All = False,
    mended: Annotated[
        typer.FileBinaryRead | None,
        typer.Option(metavar="FILE", help="Send this event in its place; - is standard input."),
    ] = None,
) -> None:
    """Publish rejected events again."""
    from pipeline.app import dead_letters

    count = call(
        dead_letters.resend, _chosen(ids, every), mended.read().strip() if mended else None
    )
    say(f"Sent {count:,} again.")


@letters.command()
def dismiss(ids: Ids = None, every: All = False) -> None:
    """Take dead letters off the list."""
    from pipeline.app import dead_letters

    say(f"Dismissed {call(dead_letters.dismiss, _chosen(ids, every)):,}.")


def _chosen(ids: list[str] | None, every: bool) -> list[str]:
    if bool(ids) == every:
        raise typer.BadParameter("give either ids or --all")
    return ids or []

"""The `replay` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pipeline.cli.calls import call, config, moment
from pipeline.cli.output import Output, OutputOption, Row, say, show
from pipeline.cli.progress import progress_bar

if TYPE_CHECKING:
    from pipeline.app.app import App

SHOWN_CHARS = 1500

commands = typer.Typer()


@commands.command()
def replay(
    verify: Annotated[
        bool, typer.Option("--verify", help="Decide again, and compare with what was recorded.")
    ] = False,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="Stop at this moment.")] = None,
    into: Annotated[
        str | None, typer.Option(metavar="FOLDER_OR_URL", help="Build a store beside the live one.")
    ] = None,
    what_if: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Report what this configuration would have changed."),
    ] = None,
    output: OutputOption = Output.table,
) -> None:
    """Rebuild the store from the log, verify it, or try a what-if.

    Without options it brings a lost or old store up to date. If the configuration in use is not
    the one that the site last ran with, it then reports that one's what-if.
    """
    from pipeline.app import replay as replaying
    from pipeline.app import what_if as imagining
    from pipeline.app.config.loading import load_config

    if verify and what_if:
        raise typer.BadParameter("choose one", param_hint="--verify and --what-if")
    until_ms = moment("--until", until)
    other = load_config(what_if) if what_if else None

    async def is_reconfigured(app: "App") -> bool:
        return replaying.reconfigured(app)

    with progress_bar("Replaying") as advance:
        if not other:
            rows = call(replaying.verify if verify else replaying.rebuild, into, until_ms, advance)
            if not verify and not into and call(is_reconfigured):
                say("The site last ran with another configuration; this one would have changed:")
                other = config()
        if other:
            rows = call(imagining.what_if, other, into, until_ms, advance)
    show(rows, output, table=_brief, empty="Nothing would have differed.")
    differences = [row for row in rows if "where" in row]
    for row in differences:
        say(f"{row['consumer']}: the first difference is in {row['where']}; {row['cause']}.")
        say(*(f"  {side}: {_text(row[side])}" for side in ("recorded", "replayed")))
    if behind := [row["consumer"] for row in rows if row.get("result") == "behind"]:
        say(f"The store lacks batches of {', '.join(behind)}; `gridtide replay` restores them.")
    raise typer.Exit(1 if differences or behind else 0)


def _brief(row: Row) -> Row:
    if "consumer" in row:
        return {key: row[key] for key in ("consumer", "batches", "events", "result") if key in row}
    return {key: _text(v, 60) if isinstance(v, str) else v for key, v in row.items()}


def _text(value: Any, limit: int = SHOWN_CHARS) -> str:
    text = "nothing" if value is None else str(value)
    return text if len(text) <= limit else f"{text[:limit]}..."

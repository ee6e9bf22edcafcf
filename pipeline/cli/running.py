"""Commands that run the pipeline."""

from typing import TYPE_CHECKING, Annotated

import typer

from pipeline.cli.calls import call, config, listed, until_stopped

if TYPE_CHECKING:
    from pipeline.app.app import App

commands = typer.Typer()


async def _web(app: "App") -> None:
    from pipeline.web.server import serve_web

    await serve_web(app)


@commands.command()
def run(
    only: Annotated[
        str | None,
        typer.Option(metavar="ROLE,...", help="Of sources, usage, health, rank, allocate and web."),
    ] = None,
    once: Annotated[
        bool, typer.Option("--once", help="Exit when nothing is left to read or publish.")
    ] = False,
    skip_lost: Annotated[
        bool,
        typer.Option("--skip-lost", help="Accept that unread events are gone, and go on."),
    ] = False,
) -> None:
    """Run the producers, the consumers and the web server."""
    from pipeline.app.run import ROLE_NAMES, check_roles, run_once, serve

    roles = listed(only) or ROLE_NAMES
    check_roles(roles)
    if once:
        raise typer.Exit(call(run_once, roles, skip_lost=skip_lost))
    until_stopped(serve(config(), roles, _web, skip_lost=skip_lost))

"""The `demo` command."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pipeline.cli.calls import config, until_stopped
from pipeline.cli.output import print_table, say

if TYPE_CHECKING:
    from pipeline.app.app import App

commands = typer.Typer()


@commands.command()
def demo(
    serve: Annotated[
        bool, typer.Option(help="Then keep the site running, with its dashboard.")
    ] = True,
    folder: Annotated[Path, typer.Option(help="Where it keeps its data.")] = Path("gridtide-demo"),
) -> None:
    """Send a simulated site through the real pipeline. Your own data is not touched."""
    from pipeline.app import run
    from pipeline.app.app import open_app
    from pipeline.demo.site import demo_config, demo_folder
    from pipeline.demo.story import Simulation

    own = config()

    async def live(app: "App") -> None:
        await Simulation(app, folder).live()

    async def play() -> None:
        site = demo_config(folder, own)
        async with open_app(site) as app:
            async for scene in Simulation(app, folder).story():
                typer.secho(scene.title, bold=True, fg="cyan")
                typer.secho(f"$ gridtide {scene.command}", dim=True)
                print_table(scene.rows, site.timezone)
                print(flush=True)
        asking = f"gridtide --config {shlex.quote(str(folder / 'config.yaml'))}"
        say(f"Ask it more, such as: {asking} hosts")
        if serve:
            from pipeline.cli.logs import log_as_a_service
            from pipeline.web.server import serve_web

            say("The site lives on until you press Ctrl-C.")
            log_as_a_service(own.log_format)
            await run.serve(site, run.ROLE_NAMES, [serve_web, live])

    with demo_folder(folder):
        until_stopped(play())

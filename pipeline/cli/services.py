"""The commands that run until they are stopped. They belong to this machine."""

import os
import shlex
import signal
from collections.abc import Awaitable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import typer
from typer import Option

from pipeline.cli.output import print_table, say
from pipeline.cli.process import log_as_a_service, tune_workers
from streams.errors import BadConfig

if TYPE_CHECKING:
    from pipeline.app.config.model import Config

T = TypeVar("T")

REPORT_EVERY_S = 900


def _config(context: typer.Context) -> "Config":
    """GRIDTIDE_SERVER alone is no obstacle, since it may stand in a shell's profile."""
    from pipeline.app.config.loading import site_config

    if context.find_root().params["server"]:
        raise BadConfig(f"`{context.info_name}` runs only on the site's own machine")
    return site_config(context.obj.config)


def _until_stopped(work: Awaitable[T]) -> T | None:
    """Run until it ends, or until SIGTERM or Ctrl-C cancels it, which is no error."""
    import asyncio
    from contextlib import suppress

    async def stoppable() -> T | None:
        task = asyncio.ensure_future(work)
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        with suppress(asyncio.CancelledError):
            return await task
        return None

    return asyncio.run(stoppable())


def run(
    context: typer.Context,
    only: str = Option("", metavar="ROLE,...", help="sources,usage,health,rank,allocate,web"),
    once: bool = Option(False, "--once", help="Exit when nothing is left to read or publish."),
    skip_lost: bool = Option(
        False, "--skip-lost", help="Go on past events that are gone, or that all fail."
    ),
) -> None:
    """Run the producers, the consumers and the web server."""
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))  # until there is something to finish
    tune_workers()
    from pipeline.app.run import Service, roles_named, run_once, serve

    roles, config = roles_named(only), _config(context)
    if once:
        raise typer.Exit(_until_stopped(run_once(config, roles, skip_lost=skip_lost)) or 0)
    log_as_a_service(config.log_format)
    services: list[Service] = []
    if "web" in roles:
        from pipeline.web.server import serve_web

        services.append(serve_web)
    _until_stopped(serve(config, roles, services, skip_lost=skip_lost))


def agent(
    context: typer.Context,
    port: int | None = Option(None, help="By default 7471; 0 takes a free one."),
    listen: str | None = Option(None, metavar="ADDRESS", help="Beyond loopback, set nettest.key."),
    peers: list[str] | None = Option(None, metavar="HOSTS[:PORT]", help="Overrides nettest.peers."),
    mqtt: bool = Option(False, "--mqtt", help="Also test some peers, and report over MQTT."),
) -> None:
    """Answer and run probes on this host, until stopped."""
    from pipeline.nettest.probes.agent import Agent

    config, reporter = _config(context), None
    settings = config.nettest.replacing(port=port, listen=listen, peers=peers)
    if mqtt:
        from pipeline.nettest.probes.reporter import report_over_mqtt

        if not config.mqtt.host or not settings.peers:
            raise BadConfig("--mqtt needs mqtt.host and nettest.peers")
        cluster, every_s = config.cluster_for(settings.cluster), settings.every or REPORT_EVERY_S
        reporter = partial(report_over_mqtt, settings, config.mqtt, cluster, every_s)
    server = Agent(settings)
    server.serve(partial(say, f"The agent listens on {server.endpoint}."), reporter)


def demo(
    context: typer.Context,
    serve: bool = Option(True, help="Then keep the site running, with its dashboard."),
    folder: Path = Option("gridtide-demo", help="Where it keeps its data."),
) -> None:
    """Send a simulated site through the real pipeline. Your own data is not touched."""
    from pipeline.app import run
    from pipeline.app.app import open_app
    from pipeline.demo.site import demo_config, demo_folder
    from pipeline.demo.story import Simulation

    own = _config(context)

    async def play() -> None:
        site = demo_config(folder, own)
        async with open_app(site) as app:
            async for scene in Simulation(app, folder).story():
                typer.secho(scene.title, bold=True, fg="cyan")
                typer.secho(f"$ gridtide {scene.command}", dim=True)
                print_table(scene.rows, site.timezone)
                print(flush=True)
        file = shlex.quote(str(folder / "config.yaml"))
        say(f"Ask it more, such as: gridtide --config {file} hosts")
        if serve:
            from pipeline.web.server import serve_web

            say("The site lives on until you press Ctrl-C.")
            log_as_a_service(own.log_format)
            services = serve_web, lambda app: Simulation(app, folder).live()
            await run.serve(site, run.ROLE_NAMES, services)

    with demo_folder(folder):
        _until_stopped(play())

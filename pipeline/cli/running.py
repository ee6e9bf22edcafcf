"""Commands that run the pipeline."""

from typing import Annotated

import typer

from pipeline.cli.calls import call, config, listed, opened, until_stopped
from pipeline.cli.output import Output, OutputOption, Row, show
from pipeline.cli.tuning import tune_workers

commands = typer.Typer()
configuration = typer.Typer(help="Check the configuration.", no_args_is_help=True)
commands.add_typer(configuration, name="config")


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
    tune_workers()
    from pipeline.app.run import ROLE_NAMES, Service, check_roles, run_once, serve
    from pipeline.cli.logs import log_as_a_service

    roles = listed(only) or ROLE_NAMES
    check_roles(roles)
    if once:
        raise typer.Exit(until_stopped(opened(run_once, roles, skip_lost=skip_lost)) or 0)
    log_as_a_service(config().log_format)
    services: list[Service] = []
    if "web" in roles:
        from pipeline.web.server import serve_web

        services.append(serve_web)
    until_stopped(serve(config(), roles, services, skip_lost=skip_lost))


@commands.command()
def status(output: OutputOption = Output.table) -> None:
    """Show lag, dead letters, each source's age, and host names that match nothing."""
    from pipeline.app.status import status as site_status

    rows = call(site_status)
    show(rows, output, table=_status_line)
    raise typer.Exit(1 if any(row["state"] == "stopped" for row in rows) else 0)


def _status_line(row: Row) -> Row:
    from pipeline.site.units import format_duration

    return {
        "part": f"source {row['name']}" if row["kind"] == "source" else row["name"],
        "state": row["state"],
        "waiting": row["count"] if row["lag"] is None else row["lag"],
        "last event": None if row["age_s"] is None else f"{format_duration(row['age_s'])} ago",
        "detail": row["detail"] or "",
    }


@configuration.command()
def check(output: OutputOption = Output.table) -> None:
    """Validate the configuration and say what it amounts to. It contacts no server."""
    from pipeline.app.config_check import summarise

    show(summarise(config()), output)

"""The `gridtide` command."""

import logging
import os
import sys
from typing import Annotated

import typer

from pipeline.cli import (
    allocation,
    dead_letters,
    demo,
    fabric,
    ingest,
    nettest,
    ranking,
    replay,
    running,
    topics,
    usage,
)
from pipeline.cli.output import printable
from pipeline.cli.tuning import tune_command

cli = typer.Typer(
    help="Turn a site's accounting, fabric state and network tests into event streams, "
    "and answer from them: where a job should run, what fits, and what was used.",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for area in (
    demo,
    running,
    ingest,
    usage,
    ranking,
    allocation,
    fabric,
    nettest,
    replay,
    topics,
    dead_letters,
):
    cli.add_typer(area.commands)


def _print_version(wanted: bool) -> None:
    if wanted:
        from pipeline.app.version import code_version

        print(f"gridtide {code_version()}")
        raise typer.Exit


@cli.callback()
def options(
    config: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="The configuration; by default ./config.yaml, if any."),
    ] = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    if config:
        os.environ["GRIDTIDE_CONFIG"] = config


def _config_first(arguments: list[str]) -> list[str]:
    """Let `--config` stand after the command too."""
    for at, argument in enumerate(arguments):
        if argument == "--":
            break
        if argument.partition("=")[0] == "--config":
            end = at + (1 if "=" in argument else 2)
            if end <= len(arguments):
                return arguments[at:end] + arguments[:at] + arguments[end:]
    return arguments


def main() -> None:
    tune_command()
    logging.basicConfig(format="gridtide: %(message)s")
    try:
        cli(_config_first(sys.argv[1:]), prog_name="gridtide")
    except OSError as error:  # such as a full disk under the output
        logging.error("%s", printable(str(error)))
        os._exit(3)  # a normal exit would try to flush it again
    except Exception as error:
        from streams.errors import GridtideError

        if not isinstance(error, GridtideError):
            raise
        for line in str(error).splitlines():
            logging.error("%s", printable(line))
        sys.exit(error.exit_status)

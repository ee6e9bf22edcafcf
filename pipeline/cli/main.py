"""The `gridtide` command."""

import logging
import os
import sys
from collections.abc import Callable

import typer
from typer import Option

from pipeline.app.api import OPERATIONS
from pipeline.app.client.address import SiteAddress
from pipeline.cli import services, views  # noqa: F401 (the views register themselves)
from pipeline.cli.commands import command_of
from pipeline.cli.process import log_as_a_command, tune_command
from streams.errors import GridtideError

GROUPS = {
    "config": "Check the configuration, and put it into force.",
    "export": "Write APEL messages or a Parquet file.",
    "fabric": "The InfiniBand fabric: topology, changes, faults.",
    "log": "Export topics to JSON Lines, and import them.",
    "nettest": "Measure the network, and see who is slow.",
}


def _print_version(wanted: bool) -> None:
    if wanted:
        from pipeline.app.version import code_version

        print(f"gridtide {code_version()}")
        raise typer.Exit


def _options(
    context: typer.Context,
    config: str | None = Option(
        None, metavar="FILE", help="The configuration; by default ./config.yaml, if any."
    ),
    server: str | None = Option(
        None, metavar="URL", help="A running site. Or GRIDTIDE_SERVER; its token is GRIDTIDE_TOKEN."
    ),
    version: bool = Option(False, "--version", callback=_print_version, help="Show the version."),
) -> None:
    """Turn a site's accounting, fabric state and network tests into event streams, and answer
    from them: where a job should run, what fits, and what was used."""
    if config and server:
        raise typer.BadParameter("choose one", param_hint="--config and --server")
    if not config:
        server = server or os.environ.get("GRIDTIDE_SERVER")
    context.obj = SiteAddress(config, server, os.environ.get("GRIDTIDE_TOKEN"))


def build() -> typer.Typer:
    cli = typer.Typer(
        callback=_options,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    commands: dict[str, Callable[..., None]] = {"demo": services.demo, "run": services.run}
    commands |= {words: command_of(operation) for words, operation in OPERATIONS.items()}
    commands["nettest agent"] = services.agent
    groups = {"": cli}
    for name in dict.fromkeys(words.split()[0] for words in commands if " " in words):
        own = commands.pop(name, None)
        groups[name] = typer.Typer(
            help=own.__doc__ if own else GROUPS[name],
            callback=own,
            invoke_without_command=bool(own),
            no_args_is_help=not own,
        )
        cli.add_typer(groups[name], name=name)
    for words, command in commands.items():
        group, _, name = words.rpartition(" ")
        groups[group].command(name)(command)
    return cli


def _site_first(arguments: list[str]) -> list[str]:
    """Let `--config` and `--server` stand after the command too."""
    first, rest, unread = [], [], iter(arguments)
    for argument in unread:
        if argument == "--":
            rest += [argument, *unread]
        elif argument.partition("=")[0] not in ("--config", "--server"):
            rest.append(argument)
        elif "=" in argument:
            first.append(argument)
        elif (value := next(unread, None)) is None:
            return [argument]
        else:
            first += [argument, value]
    return first + rest


def main() -> None:
    tune_command()
    log_as_a_command()
    try:
        build()(_site_first(sys.argv[1:]), prog_name="gridtide")
    except OSError as error:  # such as a full disk under the output
        logging.error("%s", error)
        os._exit(3)  # a normal exit would try to flush it again
    except GridtideError as error:
        for line in str(error).splitlines():
            logging.error("%s", line)
        sys.exit(error.exit_status)

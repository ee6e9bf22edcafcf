"""Commands for network tests."""

from enum import StrEnum
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pipeline.cli.calls import call, config, listed, parsed
from pipeline.cli.output import Output, OutputOption, say, show
from pipeline.cli.progress import progress_bar

if TYPE_CHECKING:
    from pipeline.app.config.model import Config

SHOWN_FAILURES = 10
REPORT_EVERY_S = 900

commands = typer.Typer()
nettest = typer.Typer(help="Measure the network, and see who is slow.", no_args_is_help=True)
commands.add_typer(nettest, name="nettest")


class Document(StrEnum):
    h2o = "h2o"


def _configured(**options: Any) -> "Config":
    """The configuration, with these options in place of their keys under `nettest`."""
    from pydantic import ValidationError

    from streams.errors import BadConfig, explain

    settings = config().nettest
    given = {name: value for name, value in options.items() if value not in (None, ())}
    try:
        return config().model_copy(update={"nettest": type(settings)(**dict(settings) | given)})
    except ValidationError as error:
        raise BadConfig(explain(error)) from None


@nettest.command()
def agent(
    port: Annotated[int | None, typer.Option(help="By default 7471; 0 takes a free one.")] = None,
    listen: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Other than loopback needs nettest.key.")
    ] = None,
    peers: Annotated[
        list[str] | None, typer.Option(metavar="HOSTS[:PORT]", help="Instead of nettest.peers.")
    ] = None,
    mqtt: Annotated[
        bool, typer.Option("--mqtt", help="Also test some peers, and send the samples over MQTT.")
    ] = False,
) -> None:
    """Answer and run probes on this host, until stopped."""
    from pipeline.nettest.probes.agent import Agent
    from streams.errors import BadConfig

    site = _configured(port=port, listen=listen, peers=peers)
    reporter = None
    if mqtt:
        from pipeline.nettest.probes.reporter import report_over_mqtt

        if not site.mqtt.host or not site.nettest.peers:
            raise BadConfig("--mqtt needs mqtt.host and nettest.peers")
        cluster = site.cluster_for(site.nettest.cluster)
        every_s = site.nettest.every or REPORT_EVERY_S
        reporter = partial(report_over_mqtt, site.nettest, site.mqtt, cluster, every_s)
    server = Agent(site.nettest)
    server.serve(partial(say, f"The agent listens on {server.endpoint}."), reporter)


@nettest.command()
def run(
    agents: Annotated[
        list[str] | None,
        typer.Argument(metavar="[HOST:PORT]...", help="Or lists, like n[01-16]; or nettest.peers."),
    ] = None,
    origin: Annotated[
        str | None,
        typer.Option("--from", help="One agent, or `here`, instead of all pairs."),
    ] = None,
    sizes: Annotated[str | None, typer.Option(help="By default 1,1KiB,1MiB.")] = None,
    transport: Annotated[str | None, typer.Option(help="tcp, rdma, or tcp,rdma.")] = None,
    stream: Annotated[
        bool, typer.Option("--stream", help="Also measure one-way bulk bandwidth.")
    ] = False,
    duration: Annotated[str | None, typer.Option(help="Of each test; by default 0.1s.")] = None,
    timeout: Annotated[str | None, typer.Option(help="For an answer; by default 5s.")] = None,
    cluster: Annotated[str | None, typer.Option(help="That the hosts belong to.")] = None,
    mqtt: Annotated[
        bool, typer.Option("--mqtt", help="Publish through the MQTT broker, not to the log.")
    ] = False,
    output: OutputOption = Output.table,
) -> None:
    """Test running agents against each other, and publish the samples."""
    import asyncio

    from pipeline.app.nettest import run_tests
    from pipeline.nettest.endpoints import expand_endpoints
    from pipeline.nettest.probes.sweep import HERE

    site = _configured(
        sizes=listed(sizes),
        transports=listed(transport and transport.lower()),
        stream=stream or None,
        duration=duration,
        timeout=timeout,
        cluster=cluster,
    )

    def endpoints(option: str, text: str) -> list[str]:
        return parsed(option, lambda one: expand_endpoints([one], site.nettest.port), text) or []

    named = [endpoint for text in agents or () for endpoint in endpoints("HOST:PORT", text)]
    if not (named := list(dict.fromkeys(named)) or site.nettest.endpoints()):
        raise typer.BadParameter("name some agents, or set nettest.peers", param_hint="HOST:PORT")
    if origin and origin != HERE:
        origin, *more = endpoints("--from", origin)
        if more:
            raise typer.BadParameter("name one agent", param_hint="--from")
    with progress_bar("Testing") as advance:
        rows = asyncio.run(run_tests(site, named, origin, over_mqtt=mqtt, on_progress=advance))
    _show(rows, output)
    failures = list(dict.fromkeys(_failure(row) for row in rows if row["error"]))
    say(*failures[:SHOWN_FAILURES])
    if len(failures) > SHOWN_FAILURES:
        say(f"{len(failures) - SHOWN_FAILURES:,} more tests failed")
    if failures:
        raise typer.Exit(1 if any(row["source"] for row in rows) else 3)


def _failure(row: dict[str, Any]) -> str:
    where = f"{row['source']} to {row['target'] or 'all'}: " if row["source"] else ""
    return f"{where}{row['error']}"


@nettest.command()
def report(
    cluster: Annotated[str | None, typer.Option(help="Only this cluster.")] = None,
    host: Annotated[str | None, typer.Option(help="Only tests to or from this host.")] = None,
    source: Annotated[str | None, typer.Option("--from", help="Only tests from this one.")] = None,
    tool: Annotated[str | None, typer.Option(help="Such as gridtide, h2o or osu.")] = None,
    transport: Annotated[str | None, typer.Option(help="Such as tcp or rdma.")] = None,
    test: Annotated[str | None, typer.Option(help="Such as pingpong or stream.")] = None,
    size: Annotated[str | None, typer.Option(help="Only this message size, like 1MiB.")] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="At most this many results.")] = None,
    document: Annotated[
        Document | None, typer.Option("--as", help="Print one origin's NetworkTestV3 document.")
    ] = None,
    output: OutputOption = Output.table,
) -> None:
    """Show the latest round trips and bandwidths."""
    from pipeline.app.nettest import report as read_report
    from pipeline.nettest.h2o_document import h2o_document
    from pipeline.site.units import parse_size

    rows = call(
        read_report,
        cluster=cluster,
        host=host,
        source=source,
        tool=tool,
        transport=transport,
        test=test,
        size_bytes=parsed("--size", parse_size, size),
        limit=limit,
    )
    if document:
        show(h2o_document(rows), Output.json)
    else:
        _show(rows, output)


def _show(rows: list[dict[str, Any]], output: Output) -> None:
    from pipeline.cli.nettest_tables import print_results

    if output is Output.table and rows:
        print_results(rows)
    else:
        show(rows, output, empty="No results. `gridtide nettest run` or `ingest` brings some.")

"""The commands that ask a live fabric, and show its counters."""

from typing import Annotated

import typer

from pipeline.cli.calls import call, moment, parsed
from pipeline.cli.output import Output, OutputOption, Row, say, show

SHOWN_CHANGES = 20

commands = typer.Typer()

ClusterOption = Annotated[str | None, typer.Option(help="A cluster on the fabric.")]


@commands.command()
def discover(
    cluster: ClusterOption = None,
    device: Annotated[str | None, typer.Option(help="The local adapter, such as mlx5_0.")] = None,
    port: Annotated[int | None, typer.Option(help="Its port.")] = None,
    max_hops: Annotated[int | None, typer.Option(help="How far to go; 63 by default.")] = None,
    counters: Annotated[
        str | None,
        typer.Option(metavar="DURATION", help="Also measure every port for this long, like 10s."),
    ] = None,
    output: OutputOption = Output.table,
) -> None:
    """Walk the InfiniBand fabric once, read-only, and publish what changed."""
    from pydantic import TypeAdapter

    from pipeline.app import discovery
    from pipeline.site.units import parse_duration
    from streams.topic import Name

    parsed("--cluster", TypeAdapter(Name).validate_python, cluster)
    count_for_s = parsed("--counters", parse_duration, counters)
    if count_for_s is not None and not 0 < count_for_s <= 3600:
        raise typer.BadParameter("must be above 0 and at most 1h", param_hint="--counters")
    found = call(
        discovery.discover,
        cluster,
        count_for_s=count_for_s,
        device=device,
        port=port,
        max_hops=max_hops,
    )
    changes = found["changes"]
    say(*(f"{change['kind']}: {change['what']}" for change in changes[:SHOWN_CHANGES]))
    if len(changes) > SHOWN_CHANGES:
        say(f"and {len(changes) - SHOWN_CHANGES:,} more; `gridtide fabric changes` lists them")
    if silent := found["silent_ports"]:
        say(f"Nothing answered beyond {silent:,} ports that are up. What lies there is unknown.")
    if count_for_s and (unaddressed := found["without_lid"]):
        say(
            f"{unaddressed:,} nodes have no LID and were not measured. Is a subnet manager running?"
        )
    shown = ("fabric", "switches", "adapters", "routers", "links", "links_down", "unreachable")
    show([found], output, table=lambda row: {k: row[k] for k in shown} | {"changes": len(changes)})


@commands.command()
def counters(
    node: Annotated[str | None, typer.Argument(help="A host, a switch or a GUID.")] = None,
    cluster: ClusterOption = None,
    hourly: Annotated[bool, typer.Option("--hourly", help="Sums and peaks by hour.")] = False,
    since: Annotated[str | None, typer.Option(metavar="TIME", help="Implies --hourly.")] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="Implies --hourly.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=10**9)] = 50,
    offset: Annotated[int, typer.Option(min=0, max=10**9)] = 0,
    output: OutputOption = Output.table,
) -> None:
    """Traffic and errors by port: most errors first, then most traffic."""
    from pipeline.app import discovery

    if hourly := bool(hourly or since or until):
        span = moment("--since", since), moment("--until", until)
        rows = call(discovery.hourly_counters, node, cluster, *span, limit, offset)
    else:
        rows = call(discovery.counters, node, cluster, limit, offset)
    empty = "No port has counted anything. Quiet ports are not listed."
    show(rows, output, table=_hour if hourly else _latest, empty=empty)


def _place(row: Row) -> Row:
    return {"node": row["node"] or row["guid"], "port": row["port"]}


def _errors(row: Row) -> list[str] | None:
    stuck = row.get("saturated", ())
    counts = row["errors"].items()
    return [f"{name} {n:,}{' (saturated)' * (name in stuck)}" for name, n in counts] or None


def _latest(row: Row) -> Row:
    return {
        **_place(row),
        "at_ms": row["at_ms"],
        "send/s_bytes": row["send_bytes_per_s"],
        "receive/s_bytes": row["receive_bytes_per_s"],
        "errors": _errors(row),
    }


def _hour(row: Row) -> Row:
    return {
        "hour_ms": row["hour_ms"],
        **_place(row),
        "sent_bytes": row["sent_bytes"],
        "received_bytes": row["received_bytes"],
        "exact": row["exact"],
        "errors": _errors(row),
    }

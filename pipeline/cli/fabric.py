"""Commands for the fabric and host health."""

import sys
from collections import Counter
from enum import StrEnum
from typing import Annotated, Any

import typer

from pipeline.cli import discovery
from pipeline.cli.calls import call, listed, moment, parsed
from pipeline.cli.output import Output, OutputOption, Row, say, show

TABLE_ROWS = 100
SHOWN_HOSTS_CHARS = 40

commands = typer.Typer()
group = typer.Typer(help="The InfiniBand fabric: topology, changes, faults.", no_args_is_help=True)
commands.add_typer(group, name="fabric")
group.add_typer(discovery.commands)

Cluster = Annotated[str | None, typer.Option(help="Only this cluster, or its fabric.")]
At = Annotated[str | None, typer.Option(metavar="TIME", help="As it was known to be then.")]
Since = Annotated[str | None, typer.Option(metavar="TIME", help="Like 2026-03-01 or '2h ago'.")]
Until = Annotated[str | None, typer.Option(metavar="TIME", help="Up to, and not including.")]
Limit = Annotated[int | None, typer.Option(min=1, max=10**9, help="At most this many.")]
Hosts = Annotated[list[str] | None, typer.Argument(help="Only these, like n[01-04].")]


class Form(StrEnum):
    xml = "xml"
    dot = "dot"
    slurm = "slurm"


class AlertStatus(StrEnum):
    firing = "firing"
    resolved = "resolved"


def _names(hostlists: list[str] | None) -> list[str]:
    from pipeline.site.hostlists import expand_hosts

    return parsed("HOSTS", expand_hosts, ",".join(hostlists or ())) or []


def _among(option: str, text: str | None, choices: tuple[str, ...]) -> tuple[str, ...]:
    chosen = listed(text and text.lower())
    if unknown := set(chosen) - set(choices):
        hint = f"{min(unknown)} is none of {', '.join(choices)}"
        raise typer.BadParameter(hint, param_hint=option)
    return chosen


def _some_hosts(names: list[str]) -> str | None:
    from pipeline.site.hostlists import fold_hosts

    folded = fold_hosts(names) if len(names) <= 64 else ""
    short = len(names) < 2 or 0 < len(folded) <= SHOWN_HOSTS_CHARS
    return (folded or None) if short else f"{len(names):,} hosts"


def _rows_wanted(limit: int | None, output: Output) -> int | None:
    return limit or (TABLE_ROWS if output is Output.table else None)


def _say_if_cut(rows: list[Any], limit: int | None, output: Output) -> None:
    if not limit and len(rows) == _rows_wanted(limit, output):
        say(f"These are the latest {TABLE_ROWS}; --limit shows more.")


@group.command("show")
def show_fabric(
    cluster: Cluster = None, at: At = None, output: OutputOption = Output.table
) -> None:
    """Count the switches, adapters and working links, now or at any earlier moment."""
    from pipeline.app import fabric

    counts = call(fabric.show, cluster, moment("--at", at))
    if output is Output.json:
        show(counts, output)
    elif counts["fabrics"]:
        show(counts["fabrics"], output)
    if not counts["fabrics"]:
        say("Nothing is known of that fabric then." if at else f"Nothing: {fabric.NO_FABRIC}.")


@group.command()
def changes(
    cluster: Cluster = None,
    kind: Annotated[str | None, typer.Option(metavar="A,B,...", help="Like link_down.")] = None,
    host: Annotated[str | None, typer.Option(help="Only those that this host is behind.")] = None,
    since: Since = None,
    until: Until = None,
    limit: Limit = None,
    output: OutputOption = Output.table,
) -> None:
    """List the latest changes to the fabric, in the order in which they happened."""
    from pipeline.app import fabric
    from pipeline.fabric.events import KINDS

    kinds = _among("--kind", kind, KINDS)
    times = moment("--since", since), moment("--until", until)
    rows = call(fabric.changes, cluster, kinds, host, *times, _rows_wanted(limit, output))
    several = len({row["fabric"] for row in rows}) > 1

    def table(row: Row) -> Row:
        first = {name: row[name] for name in ("at_ms", *["fabric"] * several, "kind")}
        return first | {"hosts": _some_hosts(row["hosts"]), "what": row["summary"]}

    show(rows[::-1], output, table=table, empty="No changes.")
    _say_if_cut(rows, limit, output)


@group.command()
def export(
    form: Annotated[
        Form,
        typer.Option(
            "--as", case_sensitive=False, help="Fountain's XML, Graphviz, or Slurm's topology.conf."
        ),
    ],
    hosts: Hosts = None,
    host: Annotated[list[str] | None, typer.Option(help="The same as naming it.")] = None,
    cluster: Cluster = None,
    at: At = None,
) -> None:
    """Write the topology for another program."""
    from pipeline.app import fabric

    names = _names([*(hosts or ()), *(host or ())])
    if names and form is Form.dot:
        raise typer.BadParameter("the graph is of the whole fabric", param_hint="HOSTS")
    sys.stdout.buffer.write(
        call(fabric.export, form.value, cluster, names, moment("--at", at)).encode()
    )


@group.command()
def impact(
    cluster: Cluster = None,
    since: Since = None,
    until: Until = None,
    limit: Limit = None,
    output: OutputOption = Output.table,
) -> None:
    """List the jobs that ran, or still run, on a host while a fault affected it."""
    from pipeline.app import fabric

    def table(row: Row) -> Row:
        job = {name: row[name] for name in ("cluster", "job_id", "user", "state", "hosts")}
        return job | {"fault_since_ms": row["since_ms"], "fault": row["summary"]}

    times = moment("--since", since), moment("--until", until)
    rows = call(fabric.impact, cluster, *times, _rows_wanted(limit, output))
    show(rows, output, table=table, empty="No known job ran on a host during a fault.")
    _say_if_cut(rows, limit, output)


@group.command()
def accept(
    hosts: Hosts = None,
    cluster: Cluster = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do it; otherwise only list it.")] = False,
    output: OutputOption = Output.table,
) -> None:
    """Take what is unplugged or slow now as meant, which resolves its alerts."""
    from pipeline.app import fabric

    rows = call(fabric.accept, cluster, _names(hosts), dry_run=not yes)
    show(rows, output, empty="Nothing is unplugged or slow.")
    if rows and not yes:
        say("Nothing was published; add --yes.")


@commands.command()
def hosts(
    hosts: Hosts = None,
    cluster: Cluster = None,
    status: Annotated[
        str | None, typer.Option(metavar="A,B,...", help="Like down,degraded.")
    ] = None,
    limit: Limit = None,
    output: OutputOption = Output.table,
) -> None:
    """List each host's health, with the reasons."""
    from pipeline.app import health

    order = ("healthy", "degraded", "down", "unknown")
    rows = call(health.hosts, cluster, _among("--status", status, order), _names(hosts), limit)
    measured = any(row["rtt_us"] is not None for row in rows)

    def table(row: Row) -> Row:
        return {name: row[name] for name in ("cluster", "host", "status")} | {
            "capacity": f"{row['capacity']:.0%}".rjust(8) if row["switches"] else None,
            "leaf": next(iter(row["switches"]), None),
            **({"rtt_us": row["rtt_us"]} if measured else {}),
            "reasons": row["reasons"],
        }

    show(rows, output, table=table, empty="No hosts.")
    if output is Output.table and len(rows) > 1:
        counts = Counter(row["status"] for row in rows)
        say(", ".join(f"{counts[one]:,} {one}" for one in order if counts[one]))
    if hosts and not rows:
        raise typer.Exit(1)


@commands.command()
def alerts(
    status: Annotated[AlertStatus | None, typer.Option(case_sensitive=False)] = None,
    since: Annotated[
        str, typer.Option(metavar="TIME", help="How far back to list resolved ones.")
    ] = "1d ago",
    limit: Limit = None,
    output: OutputOption = Output.table,
) -> None:
    """List the alerts that are firing, then those that resolved lately."""
    from pipeline.app import health

    rows = call(health.alerts, status and status.value, moment("--since", since), limit)
    shown = ("status", "since_ms", "resolved_ms", "kind", "summary")
    show(rows, output, table=lambda row: {name: row[name] for name in shown}, empty="No alerts.")

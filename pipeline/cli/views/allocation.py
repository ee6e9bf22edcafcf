"""Allocations, budgets and packing."""

from dataclasses import replace

import typer

from pipeline.app.api import allocation as api
from pipeline.app.api.operation import Json
from pipeline.cli.commands import Invocation, only, plain, view
from pipeline.cli.output import Output, printable, say

TABLE_ROWS = 100
SHOWN_HOSTS = 4


@view(api.AllocateCommand, api.ReleaseCommand, api.RenewCommand, api.ResizeCommand)
def decision(call: Invocation) -> None:
    state = call.ask()
    refusal, repeat = state.pop("refusal"), state.pop("repeat")
    call.show(state, _brief)
    if call.output is Output.table and not refusal:
        print(printable(state["reason"]))
        if state["status"] == "placed":
            print(printable(f"sbatch {state['sbatch']}"))
    if repeat:
        say(f"{state['id']} was requested before, so nothing new was booked.")
    if refusal:
        say(*f"Refused: {refusal}".splitlines())
        raise typer.Exit(1)


@view(api.AllocationsQuery)
def allocations(
    call: Invocation, by_host: bool = typer.Option(False, "--by-host", help="As `host-loads`.")
) -> None:
    if not by_host:
        call.show_latest(TABLE_ROWS, _brief, "No allocations.", "newest")
    elif call.arguments.keys() & {"status", "account"}:
        raise typer.BadParameter("it takes no --status or --account", param_hint="--by-host")
    else:
        host_loads(replace(call, operation=api.HostLoadsQuery))


@view(api.HostLoadsQuery)
def host_loads(call: Invocation) -> None:
    def line(row: Json) -> Json:
        keys = ["cluster", "host", "status", "cpu", "cpu_free", "ram_bytes", "ram_free_bytes"]
        keys += ["gpus", "gpus_free"] if row["gpus"] else []
        return only(*keys)(row) | {"allocations": len(row["allocations"])}

    call.show(call.ask(), line, "No hosts are known.")


view(api.BudgetsQuery)(plain(empty="No budgets: see `allocation.budgets`."))


@view(api.PackCommand)
def pack(call: Invocation) -> None:
    packed = call.ask()
    if call.output is Output.json:
        call.show(packed)
        return
    rows = [{"host": at, "tasks": " ".join(map(str, on))} for at, on in enumerate(packed["bins"])]
    call.show(rows, empty="There are no tasks.")
    least = f"no packing needs fewer than {packed['lower_bound']:,}"
    say(f"Hosts: {packed['hosts']:,} ({'the fewest possible' if packed['optimal'] else least}).")


def _brief(row: Json) -> Json:
    hosts = {"hosts": _hosts(row["placements"])}
    brief = only("id", "status", "ce", "hosts", "count", "cpu", "ram_bytes")(row | hosts)
    extras = only("gpus", "account", "expires_ms")(row)
    if row["status"] == "released":
        del extras["expires_ms"]
    if row["down_hosts"]:
        extras["down"] = _hosts([{"host": host, "count": 1} for host in row["down_hosts"]])
        extras["replacement"] = _hosts(row["replacement"]) or "no room"
    return brief | {key: value for key, value in extras.items() if value}


def _hosts(placements: list[Json]) -> str | None:
    names = [p["host"] + (f"×{p['count']}" if p["count"] > 1 else "") for p in placements]
    more = f" and {len(names) - SHOWN_HOSTS:,} more" if len(names) > SHOWN_HOSTS else ""
    return " ".join(names[:SHOWN_HOSTS]) + more or None

"""Commands for allocations and budgets."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from pipeline.cli.calls import call, listed
from pipeline.cli.output import Output, OutputOption, Row, printable, say, show

TABLE_ROWS = 100
SHOWN_HOSTS = 4
OPTION_OF = {
    "id": "ID",
    "ram_bytes": "--ram",
    "disk_bytes": "--disk",
    "gpus": "--gpu",
    "wall_s": "--time",
    "lease_s": "--lease",
    "data_bytes": "--data",
}

commands = typer.Typer()


def _option(metavar: str, help_: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help_, show_default=False)


Id = Annotated[str, typer.Argument(metavar="ID", help="Your name for the allocation.")]
Cpu = Annotated[float | None, _option("N", "Cores for each instance.")]
Ram = Annotated[str | None, _option("SIZE", "RAM for each instance, like 8GiB.")]
Disk = Annotated[str | None, _option("SIZE", "Local disk for each instance.")]
Gpu = Annotated[int | None, _option("N", "GPUs for each instance.", "--gpu", "--gpus")]
Count = Annotated[int | None, _option("N", "How many task instances.")]
Padding = Annotated[float | None, _option("SHARE", "CPU, RAM and disk on top: 0.1 is a tenth.")]
Time = Annotated[str | None, _option("DURATION", "The run time, like 90m, 1-12:00:00 or seconds.")]
Lease = Annotated[str | None, _option("DURATION", "It expires after this, unless it is renewed.")]


@commands.command()
def allocate(
    id_: Id,
    cpu: Cpu,
    ram: Ram,
    disk: Disk = None,
    gpu: Gpu = None,
    count: Count = None,
    time: Time = None,
    jdl: Annotated[str | None, _option("FILE", "A JDL job that chooses among the CEs.")] = None,
    account: Annotated[str | None, _option("NAME", "Whose budget pays.")] = None,
    lease: Lease = None,
    padding: Padding = None,
    policy: Annotated[
        str | None, _option("NAME", "aligned, best-fit, first-fit, round-robin or data-locality.")
    ] = None,
    near: Annotated[str | None, _option("HOSTS", "The hosts that hold its data.")] = None,
    data: Annotated[str | None, _option("SIZE", "How much each instance fetches there.")] = None,
    output: OutputOption = Output.table,
) -> None:
    """Book hosts on the best-ranked CE with room, and print the sbatch options."""
    from streams.topic import MAX_EVENT_BYTES

    text = jdl and _read(jdl, MAX_EVENT_BYTES).decode("utf-8-sig", "replace")
    shape = {"cpu": cpu, "ram_bytes": ram, "disk_bytes": disk, "gpus": gpu, "count": count}
    where = {"jdl": text, "policy": policy, "near": near, "data_bytes": data}
    terms = {"wall_s": time, "lease_s": lease, "account": account, "padding": padding}
    _submit(output, id=id_, **shape, **where, **terms)


@commands.command()
def release(id_: Id, output: OutputOption = Output.table) -> None:
    """End an allocation, or withdraw a request that waits."""
    _submit(output, id=id_, action="release")


@commands.command()
def renew(
    id_: Id, lease: Lease = None, time: Time = None, output: OutputOption = Output.table
) -> None:
    """Start an allocation's lease again."""
    _submit(output, id=id_, action="renew", lease_s=lease, wall_s=time)


@commands.command()
def resize(
    id_: Id,
    cpu: Cpu = None,
    ram: Ram = None,
    disk: Disk = None,
    gpu: Gpu = None,
    count: Count = None,
    time: Time = None,
    padding: Padding = None,
    output: OutputOption = Output.table,
) -> None:
    """Change an allocation's amounts, and move it off hosts that are down."""
    shape = {"cpu": cpu, "ram_bytes": ram, "disk_bytes": disk, "gpus": gpu, "count": count}
    _submit(output, id=id_, action="resize", wall_s=time, padding=padding, **shape)


def _submit(output: Output, **fields: Any) -> None:
    from pydantic import ValidationError

    from pipeline.allocation.events import Request
    from pipeline.app.allocation import submit

    try:
        request = Request.model_validate(fields)
    except ValidationError as error:
        fault = error.errors()[0]
        field = str(fault["loc"][0])
        message = fault["msg"].removeprefix("Value error, ")
        raise typer.BadParameter(message, param_hint=OPTION_OF.get(field, f"--{field}")) from None
    for field in ("ram_bytes", "disk_bytes"):
        # Slurm would read such a number as MiB, and booking bytes instead would overfill hosts.
        if 0 < (getattr(request, field) or 0) < 2**20 and fields[field].strip()[-1].isdigit():
            raise typer.BadParameter("give a unit, like 8000MiB", param_hint=OPTION_OF[field])
    state = call(submit, request)
    refusal, repeat = state.pop("refusal"), state.pop("repeat")
    show(state, output, table=_brief)
    if output is Output.table and not refusal:
        print(printable(state["reason"]))
        if state["status"] == "placed":
            print(printable(f"sbatch {state['sbatch']}"))
    if repeat:
        say(f"{request.id} was requested before, so nothing new was booked.")
    if refusal:
        say(*f"Refused: {refusal}".splitlines())
        raise typer.Exit(1)


def _brief(row: Row) -> Row:
    brief = {key: row[key] for key in ("id", "status", "ce")} | {
        "hosts": _hosts(row["placements"]),
        **{key: row[key] for key in ("count", "cpu", "ram_bytes")},
    }
    extras = {key: row[key] for key in ("gpus", "account", "expires_ms")}
    if row["status"] == "released":
        del extras["expires_ms"]
    if row["down_hosts"]:
        extras["down"] = _hosts([{"host": host, "count": 1} for host in row["down_hosts"]])
        extras["replacement"] = _hosts(row["replacement"]) or "no room"
    return brief | {key: value for key, value in extras.items() if value}


def _hosts(placements: list[Row]) -> str | None:
    names = [p["host"] + (f"×{p['count']}" if p["count"] > 1 else "") for p in placements]
    more = f" and {len(names) - SHOWN_HOSTS:,} more" if len(names) > SHOWN_HOSTS else ""
    return " ".join(names[:SHOWN_HOSTS]) + more or None


@commands.command()
def allocations(
    status: Annotated[
        str | None, _option("A,B", "Of placed, waiting, refused, released and expired.")
    ] = None,
    account: Annotated[str | None, _option("NAME", "Only this account's.")] = None,
    limit: Annotated[
        int | None, typer.Option(min=0, max=2**62, help=f"By default all; {TABLE_ROWS} in a table.")
    ] = None,
    by_host: Annotated[
        bool, typer.Option("--by-host", help="Show what is allocated and free on each host.")
    ] = False,
    output: OutputOption = Output.table,
) -> None:
    """List allocations, the newest first."""
    from pipeline.app import allocation

    if by_host:
        if status or account:
            raise typer.BadParameter("it takes no --status or --account", param_hint="--by-host")
        rows = call(allocation.host_loads, None, limit)
        show(rows, output, table=_host_load, empty="No hosts are known.")
        return
    capped = limit is None and output is Output.table
    statuses = listed(status and status.lower())
    rows = call(allocation.allocations, statuses, account, TABLE_ROWS + 1 if capped else limit)
    show(rows[:TABLE_ROWS] if capped else rows, output, table=_brief, empty="No allocations.")
    if capped and len(rows) > TABLE_ROWS:
        say(f"These are the newest {TABLE_ROWS}; --limit shows more.")


def _host_load(row: Row) -> Row:
    keys = ["cluster", "host", "status", "cpu", "cpu_free", "ram_bytes", "ram_free_bytes"]
    keys += ["gpus", "gpus_free"] if row["gpus"] else []
    return {key: row[key] for key in keys} | {"allocations": len(row["allocations"])}


@commands.command()
def budgets(output: OutputOption = Output.table) -> None:
    """Show what each account was granted, has used and reserved, and has left."""
    from pipeline.app import allocation

    show(call(allocation.budgets), output, empty="No budgets: see `allocation.budgets`.")


@commands.command()
def pack(
    file: Annotated[str, typer.Argument(help="Tasks as JSON or .vbp; - is standard input.")],
    seconds: Annotated[
        float, typer.Option(min=0, max=86_400, help="The most time to spend searching.")
    ] = 1,
    output: OutputOption = Output.table,
) -> None:
    """Find the fewest hosts that hold a whole set of tasks."""
    from pipeline.allocation.packing import files, solve
    from streams.errors import BadInput

    data = _read(file, files.MAX_FILE_BYTES)
    try:
        problem = files.read_problem(data)
    except BadInput as error:
        raise BadInput(f"{file}{f':{error.line}' if error.line else ''}: {error}") from None
    bins, bound = solve.pack(*problem, seconds)
    optimal = len(bins) == bound
    if output is Output.json:
        show({"bins": bins, "hosts": len(bins), "lower_bound": bound, "optimal": optimal}, output)
        return
    rows = [{"host": at, "tasks": " ".join(map(str, tasks))} for at, tasks in enumerate(bins)]
    show(rows, output, empty="There are no tasks.")
    verdict = "the fewest possible" if optimal else f"no packing needs fewer than {bound:,}"
    say(f"Hosts: {len(bins):,} ({verdict}).")


def _read(path: str, most: int) -> bytes:
    from streams.errors import BadInput

    try:
        with sys.stdin.buffer if path == "-" else Path(path).open("rb") as file:
            data = file.read(most + 1)
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from None
    if len(data) > most:
        raise BadInput(f"{path}: the file is larger than {most // 2**20} MiB")
    return data

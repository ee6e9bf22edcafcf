"""Commands for jobs, usage and exports."""

import re
import sys
from datetime import date, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pipeline.cli.calls import call, config, listed, moment, parsed
from pipeline.cli.output import Output, OutputOption, Row, printable, say, show

if TYPE_CHECKING:
    from pipeline.accounting.usage.queries import Selection

TABLE_JOBS = 50

commands = typer.Typer()
exports = typer.Typer(help="Write APEL messages or a Parquet file.", no_args_is_help=True)
commands.add_typer(exports, name="export")

ClusterOption = Annotated[str | None, typer.Option(help="Only this cluster.")]
UserOption = Annotated[str | None, typer.Option(help="Only this user.")]
AccountOption = Annotated[str | None, typer.Option(help="Only this account.")]
SinceOption = Annotated[
    str | None, typer.Option(metavar="TIME", help="From 2026-03, 2026-03-01T14:30 or '7d ago' on.")
]
UntilOption = Annotated[str | None, typer.Option(metavar="TIME", help="Up to, but without, this.")]


def _selection(
    cluster: str | None, user: str | None, account: str | None, since: str | None, until: str | None
) -> "Selection":
    from pipeline.accounting.usage.queries import Selection

    for option, name in ("--cluster", cluster), ("--user", user), ("--account", account):
        if name is not None and not 0 < len(name) <= 255:
            raise typer.BadParameter("a name has 1 to 255 characters", param_hint=option)
        parsed(option, str.encode, name)  # refuses bytes that are not UTF-8
    since_ms, until_ms = moment("--since", since), moment("--until", until)
    if since_ms is not None and until_ms is not None and until_ms <= since_ms:
        raise typer.BadParameter("it must be later than --since", param_hint="--until")
    return Selection(cluster, user, account, since_ms, until_ms)


@commands.command()
def jobs(
    cluster: ClusterOption = None,
    user: UserOption = None,
    account: AccountOption = None,
    since: SinceOption = None,
    until: UntilOption = None,
    limit: Annotated[
        int | None,
        typer.Option(min=0, max=2**53, help=f"By default {TABLE_JOBS} in a table, otherwise all."),
    ] = None,
    output: OutputOption = Output.table,
) -> None:
    """List finished jobs by their end, the latest first."""
    from pipeline.app import usage as app

    selection = _selection(cluster, user, account, since, until)
    if limit is None and output is Output.table:
        rows = call(app.jobs, selection, TABLE_JOBS + 1)
        show(rows[:TABLE_JOBS], output, table=_job_line, empty="No jobs.")
        if len(rows) > TABLE_JOBS:
            say(f"These are the latest {TABLE_JOBS}; --limit shows more.")
    else:
        call(
            app.with_jobs,
            lambda rows: show(rows, output, table=_job_line, empty="No jobs."),
            selection,
            limit,
        )


def _job_line(job: Row) -> Row:
    named = ("cluster", "job_id", "user", "account", "queue", "state", "ended_ms", "cpus")
    return {name: job[name] for name in named} | {
        "wait": _clock(job["wait_s"]),
        "wall": _clock(job["wall_s"]),
        "core_h": _divided(job["core_s"], 3600),
    }


@commands.command()
def usage(
    by: Annotated[
        str | None,
        typer.Option(metavar="KEY,...", help="Any of cluster, account, user, queue, day, month."),
    ] = None,
    since: SinceOption = None,
    until: UntilOption = None,
    cluster: ClusterOption = None,
    user: UserOption = None,
    account: AccountOption = None,
    output: OutputOption = Output.table,
) -> None:
    """Add up jobs, core time, energy and charges."""
    from pipeline.app import usage as app

    rows = call(app.usage, listed(by), _selection(cluster, user, account, since, until))
    keys = [key.lower() for key in listed(by)]
    shown = {"jobs", "core_h"}
    if output is Output.table:
        shown |= {title for row in rows for title, figure in _figures(row).items() if figure}
    if not config().usage.rates:
        shown.discard("charge")  # it would only repeat the core-hours

    def line(row: Row) -> Row:
        figures = {title: figure for title, figure in _figures(row).items() if title in shown}
        return {key: row[key] for key in keys} | figures

    show(rows, output, table=line, empty="No usage.")


def _figures(row: Row) -> Row:
    return {
        "jobs": row["jobs"],
        "core_h": _divided(row["core_s"], 3600),
        "gpu_h": _divided(row["gpu_s"], 3600),
        "kwh": _divided(row["energy_j"], 3_600_000),
        "charge": row["charge"],
        "cpu_eff": _percent(row["cpu_efficiency"]),
        "success": _percent(row["success_rate"]),
        "accuracy": _percent(row["request_accuracy"]),
        "wait_p50": _clock(row["wait_p50_s"]),
        "wait_p90": _clock(row["wait_p90_s"]),
    }


def _divided(amount: float | None, unit: float) -> float | None:
    return None if amount is None else amount / unit


def _percent(share: float | None) -> str | None:
    return None if share is None else f"{share:4.0%}"


def _clock(seconds: float | None) -> str | None:
    if seconds is None:
        return None
    minutes, whole = divmod(round(seconds), 60)
    return f"{minutes // 60:3}:{minutes % 60:02}:{whole:02}"


@commands.command()
def forget(
    cluster: Annotated[str, typer.Option(help="The cluster that the runs were loaded under.")],
    since: SinceOption = None,
    until: UntilOption = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    output: OutputOption = Output.table,
) -> None:
    """Take back runs that were loaded by mistake, chosen by their end."""
    from pipeline.app import usage as app

    selection = _selection(cluster, None, None, since, until)
    scope = cluster, selection.since_ms, selection.until_ms
    found = call(app.would_forget, *scope)
    on_kafka = config().kafka.bootstrap_servers
    # On Kafka the runs may still be on their way to the store, and the request follows them.
    if not found["jobs"] and not call(app.has_unread_jobs):
        show([], output, empty=f"No run of {cluster} matches.")
        raise typer.Exit(1)
    question = printable(f"Forget {found['jobs']:,} runs of {cluster}")
    if not yes and not sys.stdin.isatty():
        say(f"{question}? Add --yes to do so.")
        raise typer.Exit(2)
    if not yes and not typer.confirm(f"{question}?", err=True):
        raise typer.Exit(1)
    call(app.forget, *scope)
    show([found], output)
    say("Published; `gridtide run` takes them back." if on_kafka else "These runs are forgotten.")


@commands.command()
def rebuild(output: OutputOption = Output.table) -> None:
    """Add up usage again, after a change of the site's time zone."""
    from pipeline.app import usage as app

    rows = call(app.rebuild)
    show(rows, output, empty=f"All usage is already by the days of {config().timezone}.")
    if rows and config().kafka.bootstrap_servers:
        say("Published; `gridtide run` adds it up again.")


@exports.command()
def apel(
    month: Annotated[
        str | None, typer.Option(metavar="YYYY-MM", help="In UTC; by default the last whole one.")
    ] = None,
    to: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Overrides usage.apel.outgoing.")
    ] = None,
    messages: Annotated[
        str, typer.Option(metavar="KIND,...", help="Any of job, summary and sync.")
    ] = "summary,sync",
    output: OutputOption = Output.table,
) -> None:
    """Write a month's APEL messages into SSM's outgoing folder."""
    from pipeline.app import usage as app
    from streams.clock import day_of, now_ms

    last_month = (day_of(now_ms(), "UTC").replace(day=1) - timedelta(days=1)).replace(day=1)
    first = parsed("--month", _month, month) or last_month
    rows = call(app.export_apel, first, listed(messages.lower()), to)
    shown = ("kind", "month", "records", "messages", "folder")
    nothing = f"No job ended in {first:%Y-%m}."
    show(rows, output, table=lambda row: {name: row[name] for name in shown}, empty=nothing)
    if not rows:
        raise typer.Exit(1)
    if unknown := rows[0]["jobs_without_cpu"]:
        say(f"The CPU time of {unknown:,} jobs is unknown; APEL needs a number, and is given 0.")


def _month(text: str) -> date:
    if not (match := re.fullmatch(r"((?:19|2\d)\d\d)-(0?[1-9]|1[0-2])", text.strip())):
        raise ValueError(f"{text!r} is not a month; write it like 2026-03")
    return date(int(match[1]), int(match[2]), 1)


@exports.command()
def parquet(
    to: Annotated[Path, typer.Option(metavar="FILE", help="Replaced if it exists.")] = Path(
        "jobs.parquet"
    ),
    cluster: ClusterOption = None,
    user: UserOption = None,
    account: AccountOption = None,
    since: SinceOption = None,
    until: UntilOption = None,
    output: OutputOption = Output.table,
) -> None:
    """Write jobs, with the columns of `gridtide jobs`, into one Parquet file."""
    from pipeline.app import usage as app

    show([call(app.export_parquet, to, _selection(cluster, user, account, since, until))], output)

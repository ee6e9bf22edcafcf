"""Jobs, usage and exports."""

from math import isclose

import typer

from pipeline.app.api import accounting as api
from pipeline.app.api.operation import Json
from pipeline.cli.commands import Invocation, only, view
from pipeline.cli.output import Output

TABLE_JOBS = 50


@view(api.JobsQuery)
def jobs(call: Invocation) -> None:
    named = only("cluster", "job_id", "user", "account", "queue", "state", "ended_ms", "cpus")

    def line(job: Json) -> Json:
        times = {"wait": _clock(job["wait_s"]), "wall": _clock(job["wall_s"])}
        return named(job) | times | {"core_h": _divided(job["core_s"], 3600)}

    call.show_latest(TABLE_JOBS, line, "No jobs.")


@view(api.UsageQuery)
def usage(call: Invocation) -> None:
    rows = call.ask()
    typed = ",".join(call.arguments.get("by", ())).lower().split(",")
    keys = only(*filter(None, map(str.strip, typed)))
    shown = {"jobs", "core_h"}
    if call.output is Output.table:
        shown |= {title for row in rows for title, figure in _figures(row).items() if figure}
        if all(isclose(row["charge"], (row["core_s"] or 0) / 3600, abs_tol=1e-6) for row in rows):
            shown.discard("charge")  # it would only repeat the core-hours

    def line(row: Json) -> Json:
        return keys(row) | {title: one for title, one in _figures(row).items() if title in shown}

    call.show([keys(row) | row for row in rows], line, "No usage.")


@view(api.ForgetCommand)
def forget(call: Invocation) -> None:
    call.show(rows := call.ask(), empty=f"No run of {call.arguments['cluster']} matches.")
    raise typer.Exit(0 if rows else 1)


@view(api.CorrectCommand)
def correct(call: Invocation) -> None:
    call.show(rows := call.ask(), empty="No job matches.")
    raise typer.Exit(0 if rows else 1)


@view(api.RebuildCommand)
def rebuild(call: Invocation) -> None:
    call.show(call.ask(), empty=f"All usage is already by the days of {call.connection.timezone}.")


@view(api.ApelExport)
def apel(call: Invocation) -> None:
    rows = call.ask()
    call.show(rows, only("kind", "month", "records", "messages", "folder"), "Nothing was written.")
    raise typer.Exit(0 if rows else 1)


def _figures(row: Json) -> Json:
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

"""Loading files, and the pipeline itself."""

import os
import signal
import sys
from dataclasses import replace
from typing import Any

import typer

from pipeline.app.api import system as api
from pipeline.app.api.files import Unreadable, name_of
from pipeline.app.api.ingest import IngestCommand
from pipeline.app.api.operation import Json
from pipeline.cli.commands import Invocation, only, view
from pipeline.cli.output import Output, say, write_json
from pipeline.site.units import format_duration

SHOWN_LETTERS = 100
SHOWN_CHARS = 1500


def _stop_at_once() -> None:
    """Or a signal would wait until standard input gave something."""
    signal.signal(signal.SIGINT, lambda *arguments: signal.default_int_handler(*arguments))
    signal.signal(signal.SIGTERM, signal.SIG_DFL)


@view(IngestCommand)
def ingest(call: Invocation) -> None:
    rows, failed = [], False
    if "-" in call.arguments["files"]:
        _stop_at_once()
    for path in call.arguments["files"]:
        try:
            with call.progress(name_of(path)):
                rows += call.ask(files=[path])
        except Unreadable as error:
            say(str(error).removeprefix("cannot read "))  # as the other lines, by its name
            failed = True
    call.show(rows, empty="Nothing was loaded.")
    if call.arguments["dry_run"]:
        say("Dry run: nothing was published.")
    raise typer.Exit(1 if failed or any(row["rejected"] for row in rows) else 0)


@view(api.StatusQuery)
def status(call: Invocation) -> None:
    def line(row: Json) -> Json:
        return {
            "part": f"source {row['name']}" if row["kind"] == "source" else row["name"],
            "state": row["state"],
            "waiting": row["count"] if row["lag"] is None else row["lag"],
            "last event": None if row["age_s"] is None else f"{format_duration(row['age_s'])} ago",
            "detail": row["detail"] or "",
        }

    call.show(rows := call.ask(), line)
    raise typer.Exit(1 if any(row["state"] == "stopped" for row in rows) else 0)


@view(api.ConfigApply)
def apply(call: Invocation) -> None:
    def line(row: Json) -> Json:
        return {key: "" if value is None else _text(value, 100) for key, value in row.items()}

    call.show(call.ask(), line, "These settings are in force already.")
    if call.arguments["dry_run"]:
        say("Dry run: nothing was applied.")


@view(api.SchemaQuery, has_output=False)
def schema(call: Invocation) -> None:
    replace(call, output=Output.json).show(call.ask())


@view(api.TailQuery, has_output=False)
def tail(call: Invocation) -> None:
    # At once, since it may be blocked on a full pipe, and has nothing to finish.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: os._exit(0))
    for lines in call.ask():
        write_json("\n".join([*lines, ""]).encode())
        sys.stdout.flush()


@view(api.DeadLettersQuery)
def dead_letters(call: Invocation) -> None:
    line = only("id", "at_ms", "origin", "reason")
    call.show_latest(SHOWN_LETTERS, line, "There are no dead letters.", "newest", always=True)


@view(api.ResendCommand, has_output=False)
def resend(call: Invocation) -> None:
    say(f"Sent {call.ask():,} again.")


@view(api.DismissCommand, has_output=False)
def dismiss(call: Invocation) -> None:
    say(f"Dismissed {call.ask():,}.")


@view(api.LogExport, has_output=False)
def export_log(call: Invocation) -> None:
    say(f"Exported {call.ask():,} events.")


@view(api.LogImport)
def import_log(call: Invocation) -> None:
    if call.arguments["source"] == "-":
        _stop_at_once()
    call.show(call.ask(), empty="The file holds no input events.")


@view(api.ReplayCommand)
def replay(call: Invocation) -> None:
    with call.progress("Replaying"):
        rows = call.ask()
    call.show(rows, _brief, "Nothing would have differed.")
    differences = [row for row in rows if "where" in row]
    for row in differences:
        say(f"{row['consumer']}: the first difference is in {row['where']}; {row['cause']}.")
        say(*(f"  {side}: {_text(row[side])}" for side in ("recorded", "replayed")))
    if behind := [row["consumer"] for row in rows if row.get("result") == "behind"]:
        say(f"The store lacks batches of {', '.join(behind)}; `gridtide replay` restores them.")
    raise typer.Exit(1 if differences or behind else 0)


def _brief(row: Json) -> Json:
    if "consumer" in row:
        return {key: row[key] for key in ("consumer", "batches", "events", "result") if key in row}
    return {key: _text(v, 60) if isinstance(v, str) else v for key, v in row.items()}


def _text(value: Any, limit: int = SHOWN_CHARS) -> str:
    text = "nothing" if value is None else str(value)
    return text if len(text) <= limit else f"{text[:limit]}..."

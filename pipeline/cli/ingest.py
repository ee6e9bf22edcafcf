"""The `ingest` command."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, BinaryIO

import typer

from pipeline.cli.calls import call, listed, parsed
from pipeline.cli.output import Output, OutputOption, printable, say, show
from pipeline.cli.progress import progress_bar

if TYPE_CHECKING:
    from pipeline.app.app import App
    from streams.deadletters import DeadLetter

SHOWN_REJECTIONS = 20

commands = typer.Typer()


@commands.command()
def ingest(
    files: Annotated[list[str], typer.Argument(help="Files, plain or gzip; - is standard input.")],
    format_: Annotated[
        str | None, typer.Option("--format", help="Needed only if it is not recognised.")
    ] = None,
    cluster: Annotated[str | None, typer.Option(help="Overrides the file's own.")] = None,
    timezone: Annotated[
        str | None, typer.Option(help="For times without a zone; by default the cluster's.")
    ] = None,
    columns: Annotated[
        str | None, typer.Option(metavar="A,B,...", help="For sacct output without a header.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show what would be loaded, and publish nothing.")
    ] = False,
    output: OutputOption = Output.table,
) -> None:
    """Publish accounting logs, fabric dumps, network tests or CE states."""
    from pydantic import TypeAdapter

    from pipeline.app.ingest import ingest as ingest_upload
    from pipeline.ingest.uploads import Upload
    from pipeline.site.units import check_zone
    from streams.topic import Name

    parsed("--timezone", check_zone, timezone)
    parsed("--cluster", TypeAdapter(Name).validate_python, cluster)
    rows: list[dict[str, Any]] = []

    async def ingest_file(app: "App", name: str, stream: BinaryIO) -> int:
        upload = Upload(
            name, stream, app.config, app.log, cluster, timezone, listed(columns) or None
        )
        size = os.fstat(stream.fileno()).st_size
        shown = 0

        def report(letter: "DeadLetter") -> None:
            nonlocal shown
            if (shown := shown + 1) <= SHOWN_REJECTIONS:
                say(f"{letter.origin}: {letter.reason}")

        with progress_bar(printable(name)) as advance:
            rows.extend(
                await ingest_upload(
                    app,
                    upload,
                    format_ or ("sacct" if columns else None),
                    dry_run=dry_run,
                    on_rejection=report,
                    on_progress=lambda: advance(stream.tell(), size) if size else None,
                )
            )
        if shown > SHOWN_REJECTIONS:
            where = "" if dry_run else "; `gridtide dead-letters` lists them"
            say(f"{name}: {shown - SHOWN_REJECTIONS:,} more records were rejected{where}")
        for reason, count in upload.passed_over.items():
            say(f"{name}: passed over {count:,}: {reason}")
        for note, count in upload.notes.items():
            say(f"{name}: {note}" + (f" ({count:,} times)" if count > 1 else ""))
        return upload.rejected

    async def ingest_all(app: "App") -> int:
        faults = 0
        for path in files:
            name = "stdin" if path == "-" else os.fsencode(path).decode(errors="backslashreplace")
            try:
                with _opened(path) as stream:
                    faults += await ingest_file(app, name, stream)
            except OSError as error:
                say(f"{name}: {error.strerror or error}")
                faults += 1
        return faults

    if "-" in files:  # asyncio's own handling would wait until the input gave something
        signal.signal(signal.SIGINT, lambda *arguments: signal.default_int_handler(*arguments))
    faults = call(ingest_all)
    show(rows, output, empty="Nothing was loaded.")
    if dry_run:
        say("Dry run: nothing was published.")
    raise typer.Exit(1 if faults else 0)


@contextmanager
def _opened(path: str) -> Iterator[BinaryIO]:
    if path == "-":
        yield sys.stdin.buffer
    else:
        with Path(path).open("rb") as stream:
            yield stream

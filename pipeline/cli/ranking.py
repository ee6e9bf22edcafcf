"""The `rank` and `forget-ce` commands."""

import io
import sys
from collections.abc import Callable, Sequence
from itertools import groupby
from pathlib import Path
from typing import Annotated, Any

import typer

from pipeline.cli.calls import call, moment
from pipeline.cli.output import Output, OutputOption, Row, printable, say, show

commands = typer.Typer()


@commands.command()
def rank(
    job: Annotated[
        str | None, typer.Argument(metavar="[JOB.jdl]", help="The job; - is standard input.")
    ] = None,
    vo: Annotated[str | None, typer.Option(help="A VO or an FQAN; overrides the JDL's.")] = None,
    profile: Annotated[
        str | None, typer.Option(help="A standing profile to rank, instead of a JDL.")
    ] = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Say what made each rank, and what excluded a CE.")
    ] = False,
    at: Annotated[str | None, typer.Option(metavar="TIME", help="Answer as of then.")] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Show only so many CEs.")] = None,
    glite: Annotated[
        bool, typer.Option("--glite", help="Print as glite-wms-job-list-match --rank does.")
    ] = False,
    output: OutputOption = Output.table,
) -> None:
    """List the CEs that suit a job, best first."""
    from pipeline.app.ranking import rank as rank_ces
    from streams.errors import BadInput

    if glite and (explain or output is not Output.table):
        raise typer.BadParameter(
            "it goes with neither --explain nor --output", param_hint="--glite"
        )
    folder, name = Path(job or "").parent, "stdin" if job == "-" else job
    try:
        asked: dict[str, Any] = {
            "jdl": None if job is None else _read(None if job == "-" else Path(job)),
            "include": lambda file: _read(folder / file.removeprefix("file://")),
            "profile": profile,
            "vo": vo,
            "at_ms": moment("--at", at),
            "limit": limit,
        }
    except OSError as error:
        raise BadInput(f"cannot read {job}: {error.strerror}") from None
    mistakes: list[str] = []
    try:
        rows = call(rank_ces, explain=explain, on_mistake=mistakes.append if job else None, **asked)
    except BadInput as error:
        line = None if str(error).startswith("line ") else error.line
        where = ":".join(str(part) for part in (name, line) if part)
        raise BadInput(f"{where}: {error}" if where else str(error)) from None
    say(*(f"{name}: {mistake}" for mistake in dict.fromkeys(mistakes)))
    if glite:
        _print_as_glite(rows)
    elif explain and output is Output.table:
        _print_reasons(rows)
    elif rows or output is Output.json:
        show(rows, output)
    if not any(row["rank"] is not None for row in rows):
        reasons = rows if explain else call(rank_ces, explain=True, **asked)
        say("No CE was known then." if at and not reasons else _why_none(reasons, explain))
        raise typer.Exit(1)


def _read(path: Path | None) -> str:
    from pipeline.classad.limits import MAX_TEXT_CHARS

    with path.open("rb") if path else sys.stdin.buffer as stream:
        return io.TextIOWrapper(stream, "utf-8-sig", "replace").read(MAX_TEXT_CHARS + 1)


def _why_none(rows: Sequence[Row], shown: bool) -> str:
    if not rows:
        return "No CE is known. Ingest an LDIF or sinfo file, or list hosts in config.yaml."
    unranked = sum(row["clause"].startswith("Rank = ") for row in rows)
    verdict = (
        f"Ranking error: {unranked:,} of the CEs meet the requirements, but none has a rank."
        if unranked
        else "No CE matches."
    )
    return verdict if shown else f"{verdict} --explain says why."


def _print_as_glite(rows: Sequence[Row]) -> None:
    from pipeline.ranking.match.matchmaker import MatchedCE, listing

    nodes = [(node, list(group)) for node, group in groupby(rows, lambda row: row.get("node"))]
    for node, group in nodes or [(None, [])]:
        if node:
            print(f"{printable(node)}:")
        print(listing([MatchedCE(printable(row["ce"]), row["rank"], 0) for row in group]), end="")


def _print_reasons(rows: Sequence[Row]) -> None:
    for node, group in groupby(rows, lambda row: row.get("node")):
        if node:
            typer.secho(f"{printable(node)}:", bold=True, underline=True)
        for place, row in enumerate(group, 1):
            ce, matched = printable(row["ce"]), row["rank"] is not None
            head = f"{place}. {ce}  rank {row['rank']:,.10g}" if matched else f"-  {ce}  excluded"
            typer.secho(head, bold=matched)
            for label, text in _reasons(row) if matched else [("because", row["reason"])]:
                print(f"   {label:<9} {printable(text)}")


def _reasons(row: Row) -> list[tuple[str, str]]:
    from pipeline.site.units import format_duration, format_size

    lines = [("from", row["reason"]), ("response", row["estimate"])]
    if row["wait_bound_s"] is not None:
        wait, bound = (format_duration(row[key]) for key in ("predicted_wait_s", "wait_bound_s"))
        lines.append(("wait", f"{wait} predicted; nine jobs in ten start within {bound}"))
    wordings: dict[str, Callable[[float], str]] = {
        "healthy_share": lambda share: f"{100 * share:.4g}% of hosts healthy",
        "failure_rate": lambda rate: f"{rate:.0%} of recent jobs failed",
        "rtt_us": lambda us: f"round trip {us:,.1f} µs",
        "bandwidth_bytes_per_s": lambda rate: f"{format_size(rate)}/s",
        "age_s": lambda age_s: f"data {format_duration(age_s)} old",
    }
    facts = [word(row[key]) for key, word in wordings.items() if row[key] is not None]
    return [*lines, ("evidence", ", ".join(facts))] if facts else lines


@commands.command()
def forget_ce(
    ces: Annotated[list[str] | None, typer.Argument(metavar="[CE]...", help="Their ids.")] = None,
    cluster: Annotated[
        list[str] | None, typer.Option(help="Forget the hosts and jobs that its scheduler listed.")
    ] = None,
) -> None:
    """Take back CEs that were loaded by mistake, or whose source is gone for good."""
    from pipeline.app.ranking import forget_ces

    if not ces and not cluster:
        raise typer.BadParameter("name a CE, or give --cluster")
    call(forget_ces, ces or [], cluster or [])
    say("Done. What the configuration lists, or a live source reports again, stays.")

"""Rankings, and their reasons."""

from collections.abc import Callable, Sequence
from itertools import groupby

import typer

from pipeline.app.api import ranking as api
from pipeline.app.api.operation import Json
from pipeline.cli.commands import Invocation, view
from pipeline.cli.output import Output, printable, say
from pipeline.site.units import format_duration, format_size
from streams.errors import BadArgument


@view(api.RankQuery)
def rank(
    call: Invocation,
    glite: bool = typer.Option(False, "--glite", help="Print as glite-wms-job-list-match does."),
) -> None:
    explain = call.arguments["explain"]
    if glite and (explain or call.output is not Output.table):
        raise BadArgument("glite", "it goes with neither --explain nor --output")
    api.read_job(call.arguments)  # once, since it may be standard input
    rows = call.ask()
    if glite:
        nodes = [(node, list(group)) for node, group in groupby(rows, lambda row: row.get("node"))]
        for node, group in nodes or [(None, [])]:
            print(f"{printable(node)}:\n" if node else "", glite_listing(group), sep="")
    elif explain and call.output is Output.table:
        _print_reasons(rows)
    elif rows or call.output is Output.json:
        call.show(rows)
    if not any(row["rank"] is not None for row in rows):
        call.connection.note = lambda text: None  # it has said them once
        reasons = rows if explain else call.ask(explain=True)
        known = reasons or "at" not in call.arguments
        say(_why_none(reasons, explain) if known else "No CE was known then.")
        raise typer.Exit(1)


def glite_listing(rows: Sequence[Json]) -> str:
    if not rows:
        return "No Computing Element matching your job requirements has been found!"
    ranks = {printable(row["ce"]): row["rank"] for row in rows}
    width, rule = max(map(len, ranks)), "=" * 74
    lines = [
        rule,
        "",
        "COMPUTING ELEMENT IDs LIST".center(74).rstrip(),
        " The following CE(s) matching your job requirements have been found:",
        "",
        f"   {'*CEId*':<{width}}   *Rank*",
        "",
        *(f" - {ce:<{width}}   {rank:.15g}" for ce, rank in ranks.items()),
        "",
        rule,
    ]
    return "\n".join(lines)


@view(api.ForgetCeCommand, has_output=False)
def forget_ce(call: Invocation) -> None:
    call.ask()
    say("Done. What the configuration lists, or a live source reports again, stays.")


def _why_none(rows: Sequence[Json], shown: bool) -> str:
    if not rows:
        return "No CE is known. Ingest an LDIF or sinfo file, or list hosts in config.yaml."
    unranked = sum((row["clause"] or "").startswith("Rank = ") for row in rows)
    no_rank = f"Ranking error: {unranked:,} of the CEs meet the requirements, but none has a rank."
    verdict = no_rank if unranked else "No CE matches."
    return verdict if shown else f"{verdict} --explain says why."


def _print_reasons(rows: Sequence[Json]) -> None:
    for node, group in groupby(rows, lambda row: row.get("node")):
        if node:
            typer.secho(f"{printable(node)}:", bold=True, underline=True)
        for place, row in enumerate(group, 1):
            ce, matched = printable(row["ce"]), row["rank"] is not None
            head = f"{place}. {ce}  rank {row['rank']:,.10g}" if matched else f"-  {ce}  excluded"
            typer.secho(head, bold=matched)
            for label, text in _reasons(row) if matched else [("because", row["reason"])]:
                print(f"   {label:<9} {printable(text)}")


def _reasons(row: Json) -> list[tuple[str, str]]:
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

"""Network tests for people: a matrix where pairs are few, and a list or a summary elsewhere."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from enum import StrEnum

import typer

from pipeline.app.api import nettest as api
from pipeline.app.api.operation import Json
from pipeline.cli.commands import Invocation, view
from pipeline.cli.output import Output, printable, say
from pipeline.nettest.figures import BULK_BYTES, format_rate, format_time
from pipeline.nettest.h2o_document import h2o_document
from pipeline.site.hostlists import natural_order
from pipeline.site.units import format_size

SHOWN_FAILURES = 10
WIDEST_MATRIX = 12
RTT, RATE = "rtt_us", "bandwidth_bytes_per_s"
FIGURES: dict[str, tuple[str, Callable[[float], str]]] = {
    RTT: ("round trip", format_time),
    RATE: ("bandwidth", format_rate),
    "bus_bandwidth_bytes_per_s": ("bus bandwidth", format_rate),
}


class Document(StrEnum):
    h2o = "h2o"


@view(api.NettestCommand)
def run(call: Invocation) -> None:
    with call.progress("Testing"):
        rows = call.ask()
    _show(call, rows)
    failures = list(dict.fromkeys(_failure(row) for row in rows if row["error"]))
    say(*failures[:SHOWN_FAILURES])
    if len(failures) > SHOWN_FAILURES:
        say(f"{len(failures) - SHOWN_FAILURES:,} more tests failed")
    if failures:
        raise typer.Exit(1 if any(row["source"] for row in rows) else 3)


def _failure(row: Json) -> str:
    where = f"{row['source']} to {row['target'] or 'all'}: " if row["source"] else ""
    return f"{where}{row['error']}"


@view(api.NettestQuery)
def report(
    call: Invocation,
    document: Document | None = typer.Option(None, "--as", help="One origin's NetworkTestV3 JSON."),
) -> None:
    if document:
        replace(call, output=Output.json).show(h2o_document(call.ask()))
    else:
        _show(call, call.ask())


def _show(call: Invocation, rows: Sequence[Json]) -> None:
    if call.output is not Output.table or not rows:
        call.show(rows, empty="No results. `gridtide nettest run` or `ingest` brings some.")
        return
    for number, (title, table) in enumerate(_sections(rows)):
        print("\n" * bool(number) + printable(title))
        call.show(table)


def _sections(rows: Sequence[Json]) -> Iterator[tuple[str, list[Json]]]:
    for results in _grouped(rows, "cluster", "tool", "transport", "test", "document"):
        first = results[0]
        words = dict.fromkeys(filter(None, (first["tool"], first["transport"], first["test"])))
        title = f"{first['cluster']}: {' '.join(words) or 'samples'}"
        if first["document"] and first["file"]:
            title += f" in {first['file']}"
        pairs = [row for row in results if row["source"] and row["target"]]
        sources, targets = ({row[end] for row in pairs} for end in ("source", "target"))
        if len(sources) < 2:
            pairs = []
        for same in _grouped(pairs, "size_bytes"):
            size = same[0]["size_bytes"]
            bulk = (size or 0) >= BULK_BYTES or not any(row[RTT] for row in same)
            figure = RATE if bulk and any(row[RATE] for row in same) else RTT
            of_size = "" if size is None else f", {format_size(size)}"
            table = _matrix if len(sources | targets) <= WIDEST_MATRIX else _summary
            yield f"{title}{of_size}, {FIGURES[figure][0]}", table(same, figure)
        if rest := [row for row in results if not (pairs and row["source"] and row["target"])]:
            yield title, _listing(rest)


def _grouped(rows: Sequence[Json], *names: str) -> list[list[Json]]:
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row[name] for name in names)].append(row)
    return list(groups.values())


def _cell(row: Json | None, figure: str) -> str | None:
    if row and row[figure] is not None:
        return FIGURES[figure][1](row[figure])
    return "failed" if row and row["error"] else None


def _matrix(rows: Sequence[Json], figure: str) -> list[Json]:
    """Columns go by their rows' numbers, which keeps long names from widening them."""
    cells = {(row["source"], row["target"]): row for row in rows}
    ends = sorted({end for pair in cells for end in pair}, key=natural_order)
    return [
        {"from": f"{number} {source}"}
        | {f"to {n}": _cell(cells.get((source, end)), figure) for n, end in enumerate(ends, 1)}
        for number, source in enumerate(ends, 1)
    ]


def _summary(rows: Sequence[Json], figure: str) -> list[Json]:
    from statistics import median

    table: list[Json] = []
    by_source = _grouped(rows, "source")
    for results in sorted(by_source, key=lambda results: natural_order(results[0]["source"])):
        good = [row for row in results if row[figure] is not None]
        worst = (max if figure == RTT else min)(good, key=lambda row: row[figure], default=None)
        table.append(
            {
                "from": results[0]["source"],
                "targets": len(results),
                "failed": sum(bool(row["error"]) for row in results),
                "median": FIGURES[figure][1](median(row[figure] for row in good)) if good else None,
                "worst": _cell(worst, figure),
                "worst to": worst and worst["target"],
            }
        )
    return table


def _listing(rows: Sequence[Json]) -> list[Json]:
    table = [
        {
            "from": row["source"],
            "to": row["target"],
            "ranks": row["participants"],
            "size_bytes": row["size_bytes"],
            **{
                title: None if row[name] is None else format_(row[name])
                for name, (title, format_) in FIGURES.items()
            },
            "error": row["error"],
        }
        for row in rows
    ]
    used = [name for name in table[0] if any(row[name] is not None for row in table)]
    return [{name: row[name] for name in used} for row in table]

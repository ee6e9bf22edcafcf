"""Network tests for people: a matrix where pairs are few, and a list or a summary elsewhere."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from statistics import median

from pipeline.cli.calls import config
from pipeline.cli.output import Row, print_table, printable
from pipeline.nettest.events import BULK_BYTES
from pipeline.nettest.figures import format_rate, format_time
from pipeline.site.hostlists import natural_order
from pipeline.site.units import format_size

WIDEST_MATRIX = 12
RTT, RATE = "rtt_us", "bandwidth_bytes_per_s"
FIGURES: dict[str, tuple[str, Callable[[float], str]]] = {
    RTT: ("round trip", format_time),
    RATE: ("bandwidth", format_rate),
    "bus_bandwidth_bytes_per_s": ("bus bandwidth", format_rate),
}


def print_results(rows: Sequence[Row]) -> None:
    for number, (title, table) in enumerate(_sections(rows)):
        print("\n" * bool(number) + printable(title))
        print_table(table, config().timezone)


def _sections(rows: Sequence[Row]) -> Iterator[tuple[str, list[Row]]]:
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


def _grouped(rows: Sequence[Row], *names: str) -> list[list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row[name] for name in names)].append(row)
    return list(groups.values())


def _cell(row: Row | None, figure: str) -> str | None:
    if row and row[figure] is not None:
        return FIGURES[figure][1](row[figure])
    return "failed" if row and row["error"] else None


def _matrix(rows: Sequence[Row], figure: str) -> list[Row]:
    """Columns go by their rows' numbers, which keeps long names from widening them."""
    cells = {(row["source"], row["target"]): row for row in rows}
    ends = sorted({end for pair in cells for end in pair}, key=natural_order)
    return [
        {"from": f"{number} {source}"}
        | {f"to {n}": _cell(cells.get((source, end)), figure) for n, end in enumerate(ends, 1)}
        for number, source in enumerate(ends, 1)
    ]


def _summary(rows: Sequence[Row], figure: str) -> list[Row]:
    table: list[Row] = []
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


def _listing(rows: Sequence[Row]) -> list[Row]:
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

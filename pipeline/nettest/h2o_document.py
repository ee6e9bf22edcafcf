"""Write one origin's results as H2O's NetworkTestV3 reply."""

from collections.abc import Mapping, Sequence
from typing import Any

from pipeline.nettest.figures import BCAST_REDUCE, PINGPONG
from pipeline.site.hostlists import natural_order
from streams.errors import BadInput


def h2o_document(rows: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """From a report's rows. Of several origins, take the one that led the latest collective."""
    usable = [row for row in rows if row["test"] in (PINGPONG, BCAST_REDUCE) and row["source"]]
    usable = [row for row in usable if row["size_bytes"] is not None]
    if not usable:
        raise BadInput("no ping-pong results with a known origin match")
    lead = max(usable, key=lambda row: (row["test"] == BCAST_REDUCE, row["at_ms"]))
    shared = ("cluster", "tool", "transport", "source")
    results = {
        (row["size_bytes"], row["target"]): row
        for row in sorted(usable, key=lambda row: row["at_ms"])
        if all(row[name] == lead[name] for name in shared)
    }
    sizes = sorted({size for size, _ in results})
    nodes = sorted({target for _, target in results if target}, key=natural_order)
    times, rates = [], []
    for size in sizes:
        found = [results.get((size, target), {}) for target in (None, *nodes)]
        times.append([row.get("rtt_mean_us") or row.get("rtt_us") for row in found])
        # H2O's figures are means, so a rate that came from a median is scaled to match.
        rates.append([_mean_rate(row) for row in found])
    return {
        **_meta(3, "NetworkTestV3", "NetworkTest"),
        "_exclude_fields": "",
        "microseconds_collective": [row[0] for row in times],
        "bandwidths_collective": [row[0] for row in rates],
        "microseconds": [row[1:] for row in times],
        "bandwidths": [row[1:] for row in rates],
        "nodes": nodes,
        "table": _table(lead["source"], nodes, sizes, times, rates),
    }


def _mean_rate(row: Mapping[str, Any]) -> float | None:
    rate, median, mean = map(row.get, ("bandwidth_bytes_per_s", "rtt_us", "rtt_mean_us"))
    return rate * (median / mean) if rate and median and mean else rate


def _table(
    origin: str,
    nodes: list[str],
    sizes: list[int],
    times: list[list[float | None]],
    rates: list[list[float | None]],
) -> dict[str, Any]:
    names = ["all - collective bcast/reduce"]
    names += [f"{'self' if node == origin else 'remote'} {node}" for node in nodes]
    return {
        **_meta(3, "TwoDimTableV3", "TwoDimTable"),
        "name": "Network Test",
        "description": f"Launched from {origin}",
        "columns": [
            {
                **_meta(-1, "ColumnSpecsBase", "Iced"),
                "name": title.lower().replace(" ", "_"),
                "type": "string",
                "format": "%s",
                "description": title,
            }
            for title in ("Destination", *(f"{size} bytes" for size in sizes))
        ],
        "rowcount": len(names),
        "data": [names, *(list(map(_cell, *both)) for both in zip(times, rates, strict=True))],
    }


def _meta(version: int, name: str, kind: str) -> dict[str, Any]:
    return {"__meta": {"schema_version": version, "schema_name": name, "schema_type": kind}}


def _cell(microseconds: float | None, bytes_per_s: float | None) -> str:
    if microseconds is None:
        return "N/A"
    whole = int(microseconds)
    if whole < 1000:
        time = f"{whole:3} usec"
    elif whole < 10**6:
        time = f"{whole / 1000:7.3f} msec"
    else:
        time = f"{whole / 10**6:6.3f} sec"
    rate = bytes_per_s or 0
    for unit, power, decimals in (("GB", 3, 2), ("MB", 2, 1), ("KB", 1, 1)):
        if rate >= 1024**power:
            return f"{time}, {rate / 1024**power:.{decimals}f} {unit}/S"
    return f"{time}, {int(rate):4}  B/S"

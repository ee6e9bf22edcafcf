"""The fabric, the hosts' health, and alerts."""

import sys
from collections import Counter

import typer

from pipeline.app.api import fabric as api
from pipeline.app.api.operation import Json
from pipeline.cli.commands import Invocation, only, plain, view
from pipeline.cli.output import Output, printable_lines, say
from pipeline.site.hostlists import fold_hosts

TABLE_ROWS = 100
SHOWN_PORTS = 50
SHOWN_CHANGES = 20
SHOWN_HOSTS_CHARS = 40


@view(api.FabricQuery)
def show(call: Invocation) -> None:
    counts = call.ask()
    if call.output is Output.json:
        call.show(counts)
    elif counts["fabrics"]:
        call.show(counts["fabrics"])
    if not counts["fabrics"]:
        none = "No fabric is known; load one with `gridtide ingest DUMP` or `fabric discover`."
        say("Nothing is known of that fabric then." if "at" in call.arguments else none)


@view(api.ChangesQuery)
def changes(call: Invocation) -> None:
    capped = call.output is Output.table and "limit" not in call.arguments
    rows = call.ask(limit=TABLE_ROWS + 1) if capped else call.ask()
    first = only("at_ms", *["fabric"] * (len({row["fabric"] for row in rows}) > 1), "kind")

    def line(row: Json) -> Json:
        return first(row) | {"hosts": _some_hosts(row["hosts"]), "what": row["summary"]}

    call.show(rows[-TABLE_ROWS:] if capped else rows, line, "No changes.")
    if capped and len(rows) > TABLE_ROWS:
        say(f"These are the latest {TABLE_ROWS}; --limit shows more.")


def _some_hosts(names: list[str]) -> str | None:
    folded = fold_hosts(names) if len(names) <= 64 else ""
    short = len(names) < 2 or 0 < len(folded) <= SHOWN_HOSTS_CHARS
    return (folded or None) if short else f"{len(names):,} hosts"


@view(api.TopologyExport, has_output=False)
def export(call: Invocation) -> None:
    text = call.ask()
    sys.stdout.buffer.write((printable_lines(text) if sys.stdout.isatty() else text).encode())


@view(api.ImpactQuery)
def impact(call: Invocation) -> None:
    def line(row: Json) -> Json:
        job = only("cluster", "job_id", "user", "state", "hosts")(row)
        return job | {"fault_since_ms": row["since_ms"], "fault": row["summary"]}

    call.show_latest(TABLE_ROWS, line, "No known job ran on a host during a fault.")


@view(api.DiscoverCommand)
def discover(call: Invocation) -> None:
    [found] = call.ask()
    changes = found["changes"]
    say(*(f"{change['kind']}: {change['what']}" for change in changes[:SHOWN_CHANGES]))
    if len(changes) > SHOWN_CHANGES:
        say(f"and {len(changes) - SHOWN_CHANGES:,} more; `gridtide fabric changes` lists them")
    if silent := found["silent_ports"]:
        say(f"Nothing answered beyond {silent:,} ports that are up. What lies there is unknown.")
    if "counters" in call.arguments and (count := found["without_lid"]):
        say(f"{count:,} nodes have no LID and were not measured. Is a subnet manager running?")
    counts = only("fabric", "switches", "adapters", "routers", "links", "links_down", "unreachable")
    call.show([found], lambda row: counts(row) | {"changes": len(changes)})


@view(api.CountersQuery)
def counters(call: Invocation) -> None:
    def line(row: Json) -> Json:
        stuck = row.get("saturated", ())
        errors = [f"{k} {n:,}{' (saturated)' * (k in stuck)}" for k, n in row["errors"].items()]
        place = {"node": row["node"] or row["guid"], "port": row["port"]}
        if "hour_ms" in row:
            figures = only("hour_ms", *place, "sent_bytes", "received_bytes", "exact")(row | place)
        else:
            rates = {f"{way}/s_bytes": row[f"{way}_bytes_per_s"] for way in ("send", "receive")}
            figures = place | {"at_ms": row["at_ms"]} | rates
        return figures | {"errors": errors or None}

    empty = "No port has counted anything. Quiet ports are not listed."
    call.show_latest(SHOWN_PORTS, line, empty, "first", always=True)


@view(api.HostsQuery)
def hosts(call: Invocation) -> None:
    rows = call.ask()
    measured = any(row["rtt_us"] is not None for row in rows)

    def line(row: Json) -> Json:
        return only("cluster", "host", "status")(row) | {
            "capacity": f"{row['capacity']:.0%}".rjust(8) if row["switches"] else None,
            "leaf": next(iter(row["switches"]), None),
            **({"rtt_us": row["rtt_us"]} if measured else {}),
            "reasons": row["reasons"],
        }

    call.show(rows, line, "No hosts.")
    if call.output is Output.table and len(rows) > 1:
        counts = Counter(row["status"] for row in rows)
        order = "healthy", "degraded", "down", "unknown"
        say(", ".join(f"{counts[one]:,} {one}" for one in order if counts[one]))
    raise typer.Exit(1 if "hosts" in call.arguments and not rows else 0)


view(api.AcceptCommand)(plain(empty="Nothing is unplugged or slow."))
_alert = only("status", "since_ms", "resolved_ms", "kind", "summary")
view(api.AlertsQuery)(plain(_alert, "No alerts."))

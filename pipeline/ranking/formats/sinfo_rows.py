"""The rows of a table of `sinfo`. Each speaks of some nodes of one partition."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from pipeline.ingest.asides import is_aside
from pipeline.ingest.uploads import Upload
from pipeline.ranking.events import HostListing
from pipeline.ranking.formats.nodes import (
    ClusterNodes,
    NodeFigures,
    NodeLists,
    gpus_in,
    time_limit_s,
)
from pipeline.ranking.formats.reports import CLUSTER_LINE, rejecting
from pipeline.ranking.formats.sinfo_columns import SinfoHeader, header_in
from pipeline.site import slurm
from pipeline.site.hostlists import expand_hosts
from streams.errors import BadInput

_UNSET = ("(null)", "N/A", "n/a", "")
_RULE = re.compile(r"[\s|;,:=+-]*")
_DAY = (
    r"\d{4}-\d\d-\d\d|\d\d?[./]\d\d?[./]\d{2,4}|\d\d?\.?[ -][A-Z][a-z]{2,8}[ -]\d{4}"
    r"|[A-Z][a-z]{2} +\d\d?(?:,? \d{4})?"
)
_DATE = re.compile(
    rf"(?:[A-Z][a-z]{{1,8}},? )?(?:{_DAY})[T, ]+\d\d?:\d\d[\d:.]*"
    r"(?: ?(?:[A-Z]{1,5}|[+-][\d:]+|\d{4})){0,3}"
)
"""`sinfo --long` and `--iterate` date each table, and so do people's scripts."""
_STATES = ("STATECOMPLETE", "STATE")
_COUNTS = ("NODES(A/I/O/T)", "NODES(A/I)", "CPUS(A/I/O/T)")


@dataclass(frozen=True)
class _Summary:
    """A row that counts its nodes by state, and does not say which is in which."""

    names: list[str]
    queues: list[str]
    figures: NodeFigures
    down: int
    busy: int


def reports(upload: Upload) -> Iterator[HostListing]:
    lists, header, cluster = NodeLists(upload), None, None
    summaries: defaultdict[ClusterNodes, dict[str, _Summary]] = defaultdict(dict)
    for number, line in upload.lines():
        if is_aside(line) or _RULE.fullmatch(line) or _DATE.fullmatch(line.strip(" \t\r\n|;,")):
            continue
        if named := CLUSTER_LINE.match(line):
            cluster = named[1]
        elif found := header_in(line):
            header = found
        elif line.startswith("sinfo: error"):
            upload.reject(number, line.strip()[:300], line)
        elif header and header.node_column and not _lists_reasons(header):
            with rejecting(upload, number, line):
                row = _row(header, line)
                nodes = lists.of(row.get("CLUSTER", cluster))
                _check_ended(header, line, row, nodes)
                if summary := _take_row(nodes, header, row):
                    summaries[nodes][repr((summary.queues, summary.names))] = summary
    for nodes, rows in summaries.items():
        _take_summaries(nodes, list(rows.values()), upload)
    try:
        yield from lists.listings()
    except BadInput as error:
        raise BadInput(_why_empty(header) or str(error)) from None


def _lists_reasons(header: SinfoHeader) -> bool:
    return header.names[0] == "REASON" and "PARTITION" not in header.names


def _why_empty(header: SinfoHeader | None) -> str | None:
    if not header:
        return "no header names a NODELIST column; run sinfo without --noheader"
    if not header.node_column:
        return "the table does not name its nodes; add %N to sinfo's -o, or NodeList to its -O"
    return "sinfo -R leaves out the nodes that work; save sinfo" if _lists_reasons(header) else None


def _row(header: SinfoHeader, line: str) -> dict[str, str]:
    cells = zip(header.names, header.cells(line.rstrip("\r\n")), strict=True)
    return {name: cell for name, cell in cells if cell not in _UNSET}


def _check_ended(header: SinfoHeader, line: str, row: dict[str, str], nodes: ClusterNodes) -> None:
    last = header.names[-1]
    if line.endswith("\n") or last == "REASON":
        return
    if header.closed and line.rstrip(" ").endswith(header.separator or ""):
        return
    if last == header.node_column:  # a name that is shorter than others may be the start of one
        cell, longest = row.get(last, ""), max(map(len, nodes.hosts), default=0)
        if cell.endswith("]") or len(cell.rpartition(",")[2]) >= longest:
            return
    raise ValueError("the last line may be cut short; if it is whole, end it")


def _number(row: dict[str, str], column: str, unit: int = 1) -> int | None:
    """A `+` marks the least of the nodes' figures. A spreadsheet may add `.0` or commas."""
    if column not in row:
        return None
    text = re.sub(r"(?<=\d),(?=\d{3}\b)|\.0$|\+$", "", row[column])
    if (amount := slurm.amount(text, unit)) is None or re.fullmatch(r"\d*\.\d*", text):
        raise ValueError(f"{column} is {row[column][:40]!r}, not a whole number")
    return amount // unit


def _counts(row: dict[str, str], column: str) -> list[int]:
    """Those of `allocated/idle/other/total` that a narrow column has left whole."""
    parts = [int(part) for part in re.findall(r"\d+", row.get(column, ""))]
    if column == "NODES(A/I)" and len(parts) == 2:
        return parts
    return parts[: min(row.get(column, "").count("/"), 3)]


def _cpus_of_layout(row: dict[str, str]) -> int | None:
    if layout := re.fullmatch(r"(\d+)\+?:(\d+)\+?:(\d+)\+?", row.get("S:C:T", "")):
        return math.prod(map(int, layout.groups()))
    sockets, cores, threads = (_number(row, name) for name in ("SOCKETS", "CORES", "THREADS"))
    return sockets * cores * (threads or 1) if sockets and cores else None


def _take_row(nodes: ClusterNodes, header: SinfoHeader, row: dict[str, str]) -> _Summary | None:
    """A summary is returned, since it is read in the light of the other rows."""
    names = expand_hosts(row.get(header.node_column or "", ""))
    by_node = _counts(row, "NODES(A/I/O/T)") or _counts(row, "NODES(A/I)")
    if (counted := max(_number(row, "NODES") or 0, sum(by_node))) and not names:
        raise ValueError(f"it counts {counted:,} nodes and names none")
    figures = _figures(row, len(names)) if names else NodeFigures()
    queues = [row["PARTITION"].removesuffix("*")] if "PARTITION" in row else []
    if queues and ("AVAIL" in row or "TIMELIMIT" in row):
        nodes.add_queue(queues[0], row.get("AVAIL"), time_limit_s(row.get("TIMELIMIT")))
    if figures.state or not names or not any(column in row for column in _COUNTS):
        nodes.add(names, queues, figures)
        return None
    ClusterNodes().add(names, queues, figures)  # to reject the row here, if it is bad
    if len(by_node) >= 2:
        down = by_node[2] if len(by_node) == 3 else len(names) - sum(by_node)
        return _Summary(names, queues, figures, max(down, 0), by_node[0])
    if len(by_cpu := _counts(row, "CPUS(A/I/O/T)")) < 3:
        raise ValueError("its counts are cut short; widen their column")
    down = by_cpu[2] and max(round(by_cpu[2] * len(names) / sum(by_cpu)), 1)
    return _Summary(names, queues, figures, min(down, len(names) - bool(by_cpu[1])), 0)


def _figures(row: dict[str, str], count: int) -> NodeFigures:
    by_cpu = _counts(row, "CPUS(A/I/O/T)")
    share = sum(by_cpu) // count if len(by_cpu) == 3 else None
    cpus = _number(row, "CPUS") or share or _cpus_of_layout(row)
    state = next((row[column] for column in _STATES if column in row), "")
    if state in ("RUNNING", "PENDING", "COMPLETED", "FAILED", "TIMEOUT", "CANCELLED"):
        raise ValueError(f"{state} is a job's state; this is not sinfo's table")
    used = by_cpu[0] / count if by_cpu else cpus if state.lower().startswith("all") else None
    features = ("AVAIL_FEATURES", "FEATURES", "ACTIVE_FEATURES")
    return NodeFigures(
        state=state,
        cpus=cpus,
        memory=_number(row, "MEMORY", slurm.MIB),
        disk=_number(row, "TMP_DISK", slurm.MIB),
        gpus=gpus_in(row.get("GRES")),
        used_cpus=used,
        used_memory=_number(row, "ALLOCMEM", slurm.MIB),
        used_gpus=gpus_in(row.get("GRES_USED")),
        reason=row.get("REASON"),
        features=next((row[column] for column in features if column in row), None),
    )


def _take_summaries(nodes: ClusterNodes, rows: list[_Summary], upload: Upload) -> None:
    """Close as many nodes as each row counts as down, agreeing with the rows that are surer."""
    for row in sorted(rows, key=lambda row: (0 < row.down < len(row.names), len(row.names))):
        known = [nodes.hosts[name] for name in row.names if name in nodes.hosts]
        new = [name for name in row.names if name not in nodes.hosts]
        down = min(max(row.down - sum(bool(host.closed) for host in known), 0), len(new))
        working, reason = new[: len(new) - down], row.figures.reason
        if down and working:
            reason = f"a guess: sinfo counts {row.down} of {len(row.names)}, and does not name them"
            upload.notes["sinfo does not say which nodes are down; the last stand for them"] += down
        closed = replace(row.figures, state="down or drained", reason=reason, used_cpus=None)
        nodes.add(new[len(working) :], row.queues, closed)
        if (each := row.figures.used_cpus) is None:
            busy = max(row.busy - sum(bool(host.used_cpus) for host in known), 0)
            nodes.add(working[:busy], row.queues, replace(row.figures, used_cpus=row.figures.cpus))
            nodes.add(working[busy:], row.queues, row.figures)
        else:
            rest = max(each * len(row.names) - sum(host.used_cpus or 0 for host in known), 0)
            used = min(rest / max(len(working), 1), row.figures.cpus or 0)
            nodes.add(working, row.queues, replace(row.figures, used_cpus=used))
        for host in known:
            queues = sorted({*host.queues, *row.queues})
            nodes.hosts[host.name] = host.model_copy(update={"queues": queues})

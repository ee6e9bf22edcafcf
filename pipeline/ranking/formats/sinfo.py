"""Slurm's `sinfo`: any table with a header that lists nodes, or `--json` of 21.08 and later."""

import re
from collections.abc import Iterator
from typing import Any

from pipeline.ingest.uploads import Upload
from pipeline.ranking.events import HostListing, HostReport, QueueReport
from pipeline.ranking.formats.reports import read_list, rejecting, remark, start_of
from pipeline.site import slurm
from pipeline.site.hostlists import MAX_HOSTS, expand_hosts
from pipeline.site.slurm import MIB, json_at, json_number, json_words
from streams.errors import BadInput

LIVE_COLUMNS = (
    "NodeList:|,PartitionName:|,Available:|,Time:|,StateComplete:|,CPUsState:|,Memory:|,"
    "AllocMem:|,Disk:|,Gres:|,GresUsed:|,Features:|,Reason:|"
)

_CLOSED = re.compile(
    r"\b(down|drain|drng|fail|maint|inval|futr|future|unk|no\w*_respond|error|resv|reserved)|[*$]"
)
_QUEUE_STATES = {"up": "Production", "down": "Queueing", "drain": "Draining"}
_SEPARATOR = re.compile(r"[|;,\t]")
_OWN_COLUMNS = {"AVAIL", "MEMORY", "S:C:T", "CPUS(A/I/O/T)", "STATECOMPLETE", "NODES(A/I/O/T)"}


def _header(line: str) -> list[str] | None:
    names = [name for name in re.split(r"[\s|;,]+", line.strip().upper()) if name]
    ours = "NODELIST" in names and not any(
        name.startswith("JOB") and "ID" in name for name in names
    )
    return names if ours and ("PARTITION" in names or _OWN_COLUMNS & set(names)) else None


def recognise(head: str) -> bool:
    if head.lstrip().startswith("{"):
        nodes = re.search(r'"nodes"\s*:\s*\[\s*\{', head) and '"real_memory"' in head
        return bool(nodes or re.search(r'"sinfo"\s*:\s*\[', head))
    headers = filter(None, map(_header, head.splitlines()[:10]))
    return any(not {"END", "START", "ELAPSED"} & set(names) for names in headers)


class _Nodes:
    """Slurm lists a node once for each of its partitions."""

    def __init__(self) -> None:
        self.hosts: dict[str, HostReport] = {}
        self.queues: dict[str, QueueReport] = {}

    def add_queue(self, name: str, state: str | None, limit_s: float | None) -> None:
        status = _QUEUE_STATES.get((state or "up").lower(), "Closed")
        report = QueueReport(status=status, max_wall_s=limit_s or None)
        self.queues |= HostListing(cluster="any", hosts=[], queues={name: report}).queues

    def add(self, names: list[str], queues: list[str], state: str, more: dict[str, Any]) -> None:
        """`more` holds the fields of a report, with `reason` and `features` as Slurm gives them."""
        reason, features = remark(more.pop("reason")), more.pop("features") or []
        if _CLOSED.search(state := state.lower()):
            state = state.replace("*", ", not responding")
            more["closed"] = remark(f"{state}: {reason}" if reason not in (None, "none") else state)
        if features:
            listed = features.split(",") if isinstance(features, str) else features
            more["attributes"] = {"HostFeatures": listed}
        if len(self.hosts) + len(names) > 2 * MAX_HOSTS:
            raise BadInput(f"it lists more than {2 * MAX_HOSTS:,} nodes")
        for name in names:
            known = self.hosts[name].queues if name in self.hosts else []
            self.hosts[name] = HostReport(name=name, queues=sorted({*known, *queues}), **more)


def reports(upload: Upload) -> Iterator[HostListing]:
    nodes, own = _Nodes(), None
    if start_of(upload).lstrip().startswith("{"):
        own = read_list(upload, "(?:nodes|sinfo)", lambda item: _take_item(nodes, item))
    else:
        _read_table(upload, nodes)
    if not nodes.hosts:
        raise BadInput("it lists no nodes")
    listing = HostListing(cluster=upload.cluster_for(own), hosts=[], queues=nodes.queues)
    yield listing.model_copy(update={"hosts": list(nodes.hosts.values())})


def _mib(amount: float | None) -> int | None:
    return None if amount is None else round(amount * MIB)


def _gpus(gres: Any) -> int | None:
    return slurm.gres_gpus(gres) if isinstance(gres, str) else None


def _strings(value: Any) -> list[str]:
    return [item for item in value if isinstance(item, str)] if isinstance(value, list) else []


def _take_item(nodes: _Nodes, item: dict[str, Any]) -> None:
    def number(*path: str) -> float | None:
        return json_number(json_at(item, *path))

    if "partition" not in item:  # one node: sinfo until 22.05, and `scontrol show nodes`
        state = json_words(item.get("state")) + json_words(item.get("state_flags"))
        more = {
            "cpus": number("effective_cpus") or number("cpus"),
            "ram_bytes": _mib(number("real_memory")),
            "disk_bytes": _mib(number("temporary_disk")),
            "gpus": _gpus(item.get("gres")),
            "used_cpus": number("alloc_cpus"),
            "used_ram_bytes": _mib(number("alloc_memory")),
            "used_gpus": _gpus(item.get("gres_used")),
            "reason": item.get("reason"),
            "features": item.get("features"),
        }
        name = remark(item.get("name")) or ""
        nodes.add([name], _strings(item.get("partitions")), "+".join(state), more)
        return
    queue = remark(json_at(item, "partition", "name")) or ""
    states = json_words(json_at(item, "partition", "partition", "state")) or ["up"]
    nodes.add_queue(queue, states[0], (number("partition", "maximums", "time") or 0) * 60)
    if names := _strings(json_at(item, "nodes", "nodes")):
        more = {
            "cpus": number("cpus", "minimum") or (number("cpus", "total") or 0) // len(names),
            "ram_bytes": _mib(number("memory", "minimum") or number("memory", "maximum")),
            "disk_bytes": _mib(number("disk", "minimum")),
            "gpus": _gpus(json_at(item, "gres", "total")),
            "used_cpus": (number("cpus", "allocated") or 0) / len(names),
            "used_ram_bytes": _mib(number("memory", "allocated")),
            "used_gpus": _gpus(json_at(item, "gres", "used")),
            "reason": json_at(item, "reason", "description"),
            "features": json_at(item, "features", "total"),
        }
        nodes.add(names, [queue], "+".join(json_words(json_at(item, "node", "state"))), more)


def _read_table(upload: Upload, nodes: _Nodes) -> None:
    header: list[str] | None = None
    separator, closed = None, False
    for number, line in upload.lines():
        if found := _header(line):
            header, separator = found, mark[0] if (mark := _SEPARATOR.search(line)) else None
            closed = bool(separator and line.rstrip().endswith(separator))
        elif header and line.strip(" \t\r\n|;,"):
            with rejecting(upload, number, line):
                text = line.strip("\r\n ")
                ended = line.endswith("\n") or (closed and text.endswith(separator or ""))
                if closed:
                    text = text.removesuffix(separator or "")
                cells = [cell.strip() for cell in text.split(separator, len(header) - 1)]
                if len(cells) < len(header):
                    raise ValueError(f"the header has {len(header)} columns, and this {len(cells)}")
                if not ended and _may_be_cut(header[-1], cells[-1], nodes):
                    raise ValueError("the last line may be cut short; if it is whole, end it")
                row = dict(zip(header, cells, strict=True))
                _take_row(nodes, {k: v for k, v in row.items() if v not in ("(null)", "N/A", "")})
    if not header:
        raise BadInput("no header names a NODELIST column; run sinfo without --noheader")


def _may_be_cut(column: str, cell: str, nodes: _Nodes) -> bool:
    """A name that is shorter than others may be the start of one."""
    if column != "NODELIST":
        return column != "REASON"
    longest = max(map(len, nodes.hosts), default=0)
    return not cell.endswith("]") and len(cell.rpartition(",")[2]) < longest


def _take_row(nodes: _Nodes, row: dict[str, str]) -> None:
    def number(column: str) -> float | None:
        text = row.get(column, "").rstrip("+")
        if text and not text.isdecimal():
            raise ValueError(f"{column} is {text[:40]!r}, not a whole number")
        return int(text) if text else None

    if queue := row.get("PARTITION", "").removesuffix("*"):
        nodes.add_queue(queue, row.get("AVAIL"), slurm.duration_s(row.get("TIMELIMIT", "")))
    if not (names := expand_hosts(row.get("NODELIST", ""))):
        return
    used = total = None
    if counts := re.fullmatch(r"(\d+)/\d+/\d+/(\d+)", row.get("CPUS(A/I/O/T)", "")):
        used, total = int(counts[1]) / len(names), int(counts[2]) // len(names)
    state, cpus = row.get("STATECOMPLETE") or row.get("STATE", ""), number("CPUS") or total
    more = {
        "cpus": cpus,
        "ram_bytes": _mib(number("MEMORY")),
        "disk_bytes": _mib(number("TMP_DISK")),
        "gpus": _gpus(row.get("GRES")),
        "used_cpus": cpus if used is None and state.lower().startswith("alloc") else used,
        "used_ram_bytes": _mib(number("ALLOCMEM")),
        "used_gpus": _gpus(row.get("GRES_USED")),
        "reason": row.get("REASON"),
        "features": row.get("AVAIL_FEATURES"),
    }
    nodes.add(names, [queue] if queue else [], state, more)

"""Slurm's `scontrol show nodes`, long or `--oneliner`, and any `show partitions` beside it."""

import re
from collections.abc import Iterator

from pipeline.ingest.asides import is_aside
from pipeline.ingest.uploads import CUT_SHORT, Upload
from pipeline.ranking.events import HostListing
from pipeline.ranking.formats.nodes import (
    ClusterNodes,
    NodeFigures,
    NodeLists,
    gpus_in,
    time_limit_s,
    usable_cpus,
)
from pipeline.ranking.formats.reports import CLUSTER_LINE, rejecting
from pipeline.site.hostlists import expand_hosts
from pipeline.site.slurm import parse_tres, tres_gpus

MAX_RECORD_LINES = 1000

_OPENS = re.compile(r"\s*(NodeName|PartitionName)=")
_FIELD = re.compile(r"(?<!\S)(\w+)=(\S*)")
_FREE_TEXT = re.compile(r"\s(?:Reason|Comment|Extra)=")
_REASON = re.compile(r"\sReason=(.*?)(?: \[[^\s@\]]*@[^\]]{0,60}\]| Comment=| Extra=|$)", re.M)
_AFTER_ALL_WE_NEED = ("BootTime", "CfgTRES")


def recognise(head: str) -> bool:
    """slurm.conf has `NodeName=` lines too, but no `CPUTot`."""
    return " CPUTot=" in head.replace("\t", " ") and bool(re.search(r"(?m)^[ \t]*NodeName=", head))


def reports(upload: Upload) -> Iterator[HostListing]:
    lists, usual = NodeLists(upload), False
    for number, cluster, text in _records(upload):
        with rejecting(upload, number, text):
            # A reason or a comment may hold anything, and follows all the figures.
            fields = dict(reversed(_FIELD.findall(_FREE_TEXT.split(text, 1)[0])))
            if "NodeName" not in fields:
                _take_partition(lists.of(cluster), fields)
                continue
            whole = any(key in fields for key in _AFTER_ALL_WE_NEED)
            if not whole and (usual or not text.endswith("\n")):
                raise ValueError(CUT_SHORT)
            usual |= whole
            reason = found[1] if (found := _REASON.search(text)) else None
            _take_node(lists.of(cluster), fields, reason)
    yield from lists.listings()


def _records(upload: Upload) -> Iterator[tuple[int, str | None, str]]:
    """A record ends where the next begins, since pasting may lose indents and add empty lines."""
    lines: list[str] = []
    start, cluster = 0, None
    for number, line in upload.lines():
        opens, named = _OPENS.match(line), CLUSTER_LINE.match(line)
        if lines and (opens or named):
            yield start, cluster, "".join(lines)
            lines = []
        if named:
            cluster = named[1]
        elif opens:
            start, lines = number, [line]
        elif line.startswith("scontrol: error"):
            upload.reject(number, line.strip()[:300], line)
        elif 0 < len(lines) < MAX_RECORD_LINES and not is_aside(line):
            lines.append(line)
    if lines:
        yield start, cluster, "".join(lines)


def _take_partition(nodes: ClusterNodes, fields: dict[str, str]) -> None:
    if not fields.get("State"):
        raise ValueError("the partition has no State")
    nodes.add_queue(fields["PartitionName"], fields["State"], time_limit_s(fields.get("MaxTime")))


def _take_node(nodes: ClusterNodes, given: dict[str, str], reason: str | None) -> None:
    fields = {key: text for key, text in given.items() if text not in ("", "(null)", "N/A")}

    def number(key: str) -> int | None:
        if (text := fields.get(key)) and not text.isdecimal():
            raise ValueError(f"{key} is {text[:40]!r}, not a whole number")
        return int(text) if text else None

    if missing := [key for key in ("NodeName", "CPUTot", "State") if key not in fields]:
        raise ValueError(f"the node has no {' and no '.join(missing)}")
    cpus = usable_cpus(
        number("CPUTot"),
        cores=(number("Sockets") or 0) * (number("CoresPerSocket") or 0),
        threads=number("ThreadsPerCore"),
        spec_cores=number("CoreSpecCount"),
        spec_list=fields.get("CPUSpecList"),
    )
    used_gpus = gpus_in(fields.get("GresUsed"))
    if used_gpus is None and "gres/gpu" in fields.get("CfgTRES", ""):
        used_gpus = tres_gpus(parse_tres(fields.get("AllocTRES", "")))
    figures = NodeFigures(
        state=fields["State"],
        cpus=number("CPUEfctv") or cpus,
        memory=number("RealMemory"),
        reserved_memory=number("MemSpecLimit"),
        disk=number("TmpDisk"),
        gpus=gpus_in(fields.get("Gres")),
        used_cpus=number("CPUAlloc"),
        used_memory=number("AllocMem"),
        used_gpus=used_gpus,
        reason=reason,
        features=fields.get("AvailableFeatures") or fields.get("Features"),
    )
    queues = fields["Partitions"].split(",") if "Partitions" in fields else []
    nodes.add(expand_hosts(fields["NodeName"]), queues, figures)

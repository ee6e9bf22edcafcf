"""Slurm's nodes in any form: a table of `sinfo`, `scontrol show nodes`, or either's `--json`."""

import re
from collections.abc import Iterator
from typing import Any

from pipeline.ingest.uploads import Upload
from pipeline.ranking.events import HostListing
from pipeline.ranking.formats import scontrol, sinfo_rows
from pipeline.ranking.formats.nodes import (
    ClusterNodes,
    NodeFigures,
    NodeLists,
    gpus_in,
    usable_cpus,
)
from pipeline.ranking.formats.reports import remark, start_of
from pipeline.ranking.formats.sinfo_columns import has_header
from pipeline.ranking.formats.slurm_json import is_json, list_in, read_list
from pipeline.site.slurm import json_at, json_number, json_words, parse_tres

LIVE_COLUMNS = (
    "NodeList:|,PartitionName:|,Available:|,Time:|,StateComplete:|,CPUsState:|,Memory:|,"
    "AllocMem:|,Disk:|,Gres:|,GresUsed:|,Features:|,Reason:|"
)

_OF_A_NODE = re.compile(r'"(real_memory|alloc_cpus|burstbuffer_network_address)"\s*:')


def recognise(head: str) -> bool:
    if not is_json(head):
        return has_header(head)
    listed = list_in(head)
    return listed == "sinfo" or (listed == "nodes" and bool(_OF_A_NODE.search(head)))


def reports(upload: Upload) -> Iterator[HostListing]:
    if is_json(start := start_of(upload)):
        return _json_reports(upload)
    is_scontrol = scontrol.recognise(start) and not has_header(start)
    return (scontrol.reports if is_scontrol else sinfo_rows.reports)(upload)


def _json_reports(upload: Upload) -> Iterator[HostListing]:
    lists = NodeLists(upload)

    def take(item: dict[str, Any], cluster: str | None) -> None:
        nodes = lists.of(remark(item.get("cluster") or item.get("cluster_name")) or cluster)
        (_take_group if "partition" in item else _take_node)(nodes, item)

    yield from lists.listings(read_list(upload, "(?:nodes|sinfo)", take))


def _strings(value: Any) -> list[str]:
    return [item for item in value if isinstance(item, str)] if isinstance(value, list) else []


def _take_node(nodes: ClusterNodes, item: dict[str, Any]) -> None:
    """From sinfo until 22.05, which shows reserved cores only in `tres`, and from scontrol."""

    def number(key: str) -> float | None:
        return json_number(item.get(key))

    cpus = usable_cpus(
        number("cpus"),
        cores=(number("sockets") or 0) * (number("cores") or 0),
        threads=number("threads"),
        spec_cores=number("specialized_cores"),
        spec_list=item.get("specialized_cpus"),
    )
    in_tres = parse_tres(remark(item.get("tres")) or "").get("cpu")
    figures = NodeFigures(
        state="+".join(json_words(item.get("state")) + json_words(item.get("state_flags"))),
        cpus=number("effective_cpus") or min(filter(None, (cpus, in_tres)), default=cpus),
        memory=number("real_memory"),
        reserved_memory=number("specialized_memory"),
        disk=number("temporary_disk"),
        gpus=gpus_in(item.get("gres")),
        used_cpus=number("alloc_cpus"),
        used_memory=number("alloc_memory"),
        used_gpus=gpus_in(item.get("gres_used")),
        reason=item.get("reason"),
        features=item.get("features"),
    )
    nodes.add([remark(item.get("name")) or ""], _strings(item.get("partitions")), figures)


def _take_group(nodes: ClusterNodes, item: dict[str, Any]) -> None:
    """The nodes of one partition that are alike."""

    def number(*path: str) -> float | None:
        return json_number(json_at(item, *path))

    queue = remark(json_at(item, "partition", "name")) or ""
    states = json_words(json_at(item, "partition", "partition", "state")) or ["up"]
    nodes.add_queue(queue, states[0], (number("partition", "maximums", "time") or 0) * 60)
    if not (names := _strings(json_at(item, "nodes", "nodes"))):
        return
    figures = NodeFigures(
        state="+".join(json_words(json_at(item, "node", "state"))),
        cpus=usable_cpus(
            number("cpus", "minimum") or (number("cpus", "total") or 0) // len(names),
            cores=(number("sockets", "minimum") or 0) * (number("cores", "minimum") or 0),
            threads=number("threads", "minimum"),
            spec_list=json_at(item, "resource_spec", "cpus"),
        ),
        memory=number("memory", "minimum") or number("memory", "maximum"),
        reserved_memory=number("resource_spec", "memory"),
        disk=number("disk", "minimum"),
        gpus=gpus_in(json_at(item, "gres", "total")),
        used_cpus=(number("cpus", "allocated") or 0) / len(names),
        used_memory=number("memory", "allocated"),
        used_gpus=gpus_in(json_at(item, "gres", "used")),
        reason=json_at(item, "reason", "description"),
        features=json_at(item, "features", "total"),
    )
    nodes.add(names, [queue], figures)

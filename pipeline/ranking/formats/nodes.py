"""Slurm's nodes and partitions, gathered from any of its commands into a list for each cluster."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pipeline.ingest.uploads import Upload
from pipeline.ranking.events import HostListing, HostReport, QueueReport
from pipeline.ranking.formats.reports import remark
from pipeline.site import slurm
from pipeline.site.hostlists import MAX_HOSTS
from pipeline.site.units import parse_duration
from streams.errors import BadInput

# A narrow column cuts a state short, so three letters stand for it where they can.
_CLOSED = re.compile(
    r"\b(dow|dra|drn|fai|mai|inv|fut|unk|no\w*_respond|err|res[ve]|npc|perf|blo|reboot_issued)"
    r"|^(re)?boot|[*$^]"
)
_QUEUE_STATES = {"up": "Production", "dow": "Queueing", "dra": "Draining"}


@dataclass(frozen=True)
class NodeFigures:
    """What Slurm says of one node, or of each of several alike. Sizes are in MiB."""

    state: str = ""
    cpus: float | None = None
    memory: float | None = None
    reserved_memory: float | None = None
    disk: float | None = None
    gpus: int | None = None
    used_cpus: float | None = None
    used_memory: float | None = None
    used_gpus: int | None = None
    reason: Any = None
    features: Any = None

    def report_fields(self) -> dict[str, Any]:
        memory = self.memory and max(self.memory - (self.reserved_memory or 0), 0)
        fields: dict[str, Any] = {
            "cpus": self.cpus,
            "ram_bytes": _bytes(memory),
            "disk_bytes": _bytes(self.disk),
            "gpus": self.gpus,
            "used_cpus": self.used_cpus,
            "used_ram_bytes": _bytes(self.used_memory),
            "used_gpus": self.used_gpus,
        }
        if _CLOSED.search(state := self.state.lower()):
            state, reason = state.replace("*", ", not responding"), remark(self.reason)
            fields["closed"] = remark(state if reason in (None, "none") else f"{state}: {reason}")
        if features := self.features:
            listed = features.split(",") if isinstance(features, str) else features
            fields["attributes"] = {"HostFeatures": listed}
        return fields


def _bytes(mib: float | None) -> int | None:
    return None if mib is None else round(mib * slurm.MIB)


def gpus_in(gres: Any) -> int | None:
    return slurm.gres_gpus(gres) if isinstance(gres, str) else None


def usable_cpus(
    total: float | None,
    *,
    cores: float,
    threads: float | None,
    spec_cores: float | None = None,
    spec_list: Any = None,
) -> float | None:
    """A node's CPUs, less the whole cores that `CoreSpecCount` or `CpuSpecList` keeps from jobs."""
    if not total:
        return total
    # A node may be configured with a CPU for each core, whatever its threads.
    per_core = 1 if total == cores else max(int(threads or 1), 1)
    if not spec_cores and isinstance(spec_list, str):
        spans = (span[: 2**16] for span in (slurm.array_tasks(spec_list) or [])[:1024])
        spec_cores = len({cpu // per_core for span in spans for cpu in span})
    return max(total - (spec_cores or 0) * per_core, 0)


def time_limit_s(text: str | None) -> float | None:
    """A partition's limit, as Slurm prints it or as a spreadsheet saves it."""
    if not text or text.lower().startswith(("inf", "unl", "none")):
        return None
    clock = re.sub(r"(?<=\d) days?,? (?=\d)", "-", text)
    if "-" in clock:  # sinfo's ten characters cut 365-00:00:00
        clock = clock.rstrip(":")
    seconds = slurm.duration_s(clock)
    return parse_duration(re.sub(r" days?$", "d", text)) if seconds is None else seconds


class ClusterNodes:
    """Slurm lists a node once for each of its partitions."""

    def __init__(self) -> None:
        self.hosts: dict[str, HostReport] = {}
        self.queues: dict[str, QueueReport] = {}

    def add_queue(self, name: str, state: str | None, limit_s: float | None) -> None:
        status = _QUEUE_STATES.get((state or "up").lower()[:3], "Closed")
        self.queues[name] = QueueReport(status=status, max_wall_s=limit_s or None)

    def add(self, names: list[str], queues: list[str], figures: NodeFigures) -> None:
        if len(self.hosts) + len(names) > 2 * MAX_HOSTS:
            raise BadInput(f"it lists more than {2 * MAX_HOSTS:,} nodes")
        fields = figures.report_fields()
        for name in names:
            known = self.hosts[name].queues if name in self.hosts else []
            self.hosts[name] = HostReport(name=name, queues=sorted({*known, *queues}), **fields)


class NodeLists:
    """`sinfo -M all` speaks of several clusters."""

    def __init__(self, upload: Upload) -> None:
        self._upload = upload
        self._clusters: dict[str | None, ClusterNodes] = {}

    def of(self, own: str | None) -> ClusterNodes:
        """The nodes of the cluster that the text names, if it does."""
        own = None if self._upload.cluster else own
        if own not in self._clusters:
            HostListing(cluster=self._upload.cluster_for(own), hosts=[])
            self._clusters[own] = ClusterNodes()
        return self._clusters[own]

    def listings(self, default: str | None = None) -> Iterator[HostListing]:
        if not (found := {own: nodes for own, nodes in self._clusters.items() if nodes.hosts}):
            raise BadInput("it lists no nodes")
        for own, nodes in found.items():
            cluster = self._upload.cluster_for(own or default)
            # A partition without nodes runs nothing, and would seem to have none down.
            served = (queue for host in nodes.hosts.values() for queue in host.queues)
            queues = {name: nodes.queues.get(name) for name in served}
            listing = HostListing(cluster=cluster, hosts=[])
            yield listing.model_copy(update={"hosts": [*nodes.hosts.values()], "queues": queues})

"""What a PBS job held. Each version and kind of machine says so in other fields."""

import re
from functools import lru_cache

from pipeline.accounting.formats.shared.values import host_list, positive, size_bytes
from pipeline.ingest.uploads import RawRecord

_SLOTS = re.compile(r"(\d{1,9})(?:-(\d{1,9}))?(?:\*(\d{1,9}))?")
_REPEAT = re.compile(r"\d{1,9}(?=:|$)")
_FIRST_VNODE = re.compile(r"\(([^:+()]+)")
_CRAY_VNODE = re.compile(r"(.+?_\d+)(?:_\d+)?")
"""The machine and the node's id, and then perhaps a NUMA node."""


def resources(fields: dict[str, str]) -> RawRecord:
    def asked(name: str) -> str:
        return fields.get(f"Resource_List.{name}", "")

    def count(name: str) -> int:
        return int(positive(asked(name)) or 0)

    def in_chunks(name: str) -> int:
        given = _total(fields.get("exec_vnode", ""), name, repeats=False)
        return given or _total(asked("select"), name)

    exec_host, exec_vnode = fields.get("exec_host", ""), fields.get("exec_vnode", "")
    hosts, nodes, placed = _placement(exec_host)
    request, chunks = asked("nodes") or asked("nodect"), count("nodect")
    cpus = in_chunks("ncpus")
    lacks_chunks = not exec_vnode and chunks > exec_host.count("+") + 1
    if placed <= nodes or lacks_chunks:  # `exec_host` may name only the hosts
        cpus = max(cpus, *map(count, ("ncpus", "procs", "size")), _total(request, "ppn"))
        cpus = cpus or int(positive(fields.get("resources_used.ncpus", "")) or 0)
    cpus = max(cpus, placed)

    # On a Cray, `exec_host` is the service node that ran the script.
    width, each = count("mppwidth"), count("mppnppn")
    cores = width * (count("mppdepth") or 1)
    mpp_nodes = count("mppnodect") or (-(-width // each) if each else 0)
    size: int | str = nodes or asked("nodect").partition(":")[0]
    if cores > cpus or mpp_nodes > nodes == 1:
        hosts, cpus, size = "", max(cores, cpus), mpp_nodes or ""
    elif nodes == 1 and (behind := _nodes_behind(hosts, exec_vnode)):
        hosts, size = "", behind
    elif nodes == 1 and lacks_chunks and max(cpus, chunks) > placed:
        hosts, cpus, size = "", max(cpus, chunks), chunks
    elif nodes == 1 and count("size") > placed:
        hosts, cpus, size = "", max(cpus, count("size")), ""
    return {
        "hosts": hosts,
        "nodes": size,
        "cpus": cpus or asked("ncpus"),
        "gpus": asked("ngpus")
        or asked("gpus")
        or asked("gpu")
        or _total(request, "gpus?")
        or in_chunks("ngpus")
        or _placement(fields.get("exec_gpus", ""))[2]
        or count("naccelerators")
        or None,
        "ram_bytes": (size_bytes(asked("mppmem")) or 0) * width
        or size_bytes(asked("mem"))
        or in_chunks("mem")
        or (size_bytes(asked("pmem")) or 0) * cpus,
    }


def _placement(exec_host: str) -> tuple[str, int, int]:
    """The hosts, their number and the cores in `n1/0+n1/1`, `n1/0-3,5` or `n1/0*8`."""
    pairs = [part.partition("/") for part in exec_host.split("+") if part]
    hosts = dict.fromkeys(host for host, _, _ in pairs)
    return host_list(hosts), len(hosts), sum(_cores(slots) for _, _, slots in pairs)


@lru_cache(maxsize=256)
def _nodes_behind(host: str, exec_vnode: str) -> int:
    """How many compute nodes a service node stands for, or 0 if the vnodes are the host's own.

    `nodect` cannot tell, since it counts chunks, and several may share a host.
    """
    vnodes = set(_FIRST_VNODE.findall(exec_vnode))
    own = host.partition(".")[0].lower()
    if any(name.lower().startswith(own) and not name[len(own) :][:1].isdigit() for name in vnodes):
        return 0
    if cray_nodes := {named[1] for named in map(_CRAY_VNODE.fullmatch, vnodes) if named}:
        return len(cray_nodes)
    return len(vnodes) if len(vnodes) > 1 else 0


@lru_cache(maxsize=4096)
def _cores(slots: str) -> int:
    spans = _SLOTS.findall(slots)
    return sum(
        (int(last or first) - int(first) + 1) * int(times or 1) for first, last, times in spans
    )


@lru_cache(maxsize=256)
def _total(chunks: str, name: str, *, repeats: bool = True) -> int:
    """A resource's sum in `2:ppn=8+big:ppn=4`, `2:ncpus=8:mem=4gb` or `(n1:ncpus=8)+(n2:ncpus=8)`.

    Where chunks do not repeat, a number at the start is a node's name.
    """
    total = 0
    for chunk in chunks.split("+"):
        if each := re.search(rf"(?:^|:){name}=([\d.]+[a-zA-Z]*)", chunk):
            times = _REPEAT.match(chunk) if repeats else None
            total += (size_bytes(each[1]) or 0) * (int(times[0]) if times else 1)
    return total

"""What a PBS job held. Each version and kind of machine says so in other fields."""

import re
from functools import lru_cache

from pipeline.accounting.formats.shared.values import host_list, positive, size_bytes
from pipeline.ingest.uploads import RawRecord

_SLOTS = re.compile(r"(\d{1,9})(?:-(\d{1,9}))?(?:\*(\d{1,9}))?")
_REPEAT = re.compile(r"\d{1,9}(?=:|$)")


def resources(fields: dict[str, str]) -> RawRecord:
    def asked(name: str) -> str:
        return fields.get(f"Resource_List.{name}", "")

    def count(name: str) -> int:
        return int(positive(asked(name)) or 0)

    def in_chunks(name: str) -> int:
        given = _total(fields.get("exec_vnode", ""), name, repeats=False)
        return given or _total(asked("select"), name)

    hosts, nodes, cpus = _placement(fields.get("exec_host", ""))
    request = asked("nodes") or asked("nodect")
    if cpus <= nodes:  # `exec_host` may name only the hosts
        whole_job = map(count, ("ncpus", "procs", "size"))
        cpus = max(cpus, *whole_job, _total(request, "ppn"), in_chunks("ncpus"))
    width = count("mppwidth")
    if (cores := width * (count("mppdepth") or 1)) > cpus:
        # On a Cray, `exec_host` is the service node that ran the script.
        hosts, cpus, each = "", cores, count("mppnppn")
        size: int | str = count("mppnodect") or (-(-width // each) if each else "")
    else:
        size = nodes or asked("nodect").partition(":")[0]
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

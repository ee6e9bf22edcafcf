"""The `sbatch` options that launch a job as it was planned."""

import shlex
from collections.abc import Sequence

from pipeline.site.events import Allocation, Placement
from pipeline.site.hostlists import fold_hosts
from pipeline.site.resources import Resource, millicores
from pipeline.site.slurm import COMMENT_PREFIX, MIB, format_duration

LISTED_HOSTS = 32
"""Up to so many are spelt out, which needs no brackets and therefore no quotes."""


def cpus_per_task(asked: Allocation, need: Resource) -> int:
    """Padding is rounded down: rounded up, a full host's tasks would ask for more than it has."""
    return max(1, _whole(millicores(asked.cpu or 0), 1000), need.millicores // 1000)


def sbatch_options(
    asked: Allocation, need: Resource, placements: Sequence[Placement], queue: str | None
) -> str:
    hosts = [placement.host for placement in placements]
    counts = [placement.count for placement in placements]
    most, cpus = max(counts), cpus_per_task(asked, need)
    even = min(counts) == most
    names = {
        "comment": COMMENT_PREFIX + asked.id,
        "partition": queue,
        "account": asked.account,
        "nodelist": ",".join(hosts) if len(hosts) <= LISTED_HOSTS else fold_hosts(hosts),
    }
    # Zero is left out: to Slurm, --mem=0 is all of a host's memory.
    amounts = {
        "nodes": len(hosts),
        "ntasks": sum(counts),
        "ntasks-per-node": most,
        "cpus-per-task": cpus,
        "mem": even and _whole(need.ram_bytes * most, MIB),
        "mem-per-cpu": not even and _whole(need.ram_bytes, MIB * cpus),
        "tmp": _whole(need.disk_bytes * min(counts), MIB),
        "gpus-per-task": need.gpus,
        "time": asked.wall_s and format_duration(asked.wall_s),
    }
    options = [f"--{option}={shlex.quote(name)}" for option, name in names.items() if name]
    options += [f"--{option}={amount}" for option, amount in amounts.items() if amount]
    return " ".join(options)


def _whole(amount: int, unit: int) -> int:
    return -(-amount // unit)

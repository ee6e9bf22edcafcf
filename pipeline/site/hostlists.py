"""Slurm-style host lists, such as `n[01-04],gpu7`."""

import math
import re
from collections.abc import Iterable

MAX_HOSTS = 200_000

_ITEM = re.compile(r"(?:[\w.-]|\[\d{1,18}(?:-\d{1,18})?(?:,\d{1,18}(?:-\d{1,18})?)*\])+", re.ASCII)
_RANGES = re.compile(r"\[([^\]]*)\]")


def count_hosts(hostlist: str) -> int:
    """How many names a list spells out, without expanding it."""
    if _ITEM.sub("", hostlist).strip(", "):
        raise ValueError(f"{hostlist[:80]!r} is not a host list; write it like n[01-04],gpu7")
    return sum(math.prod(map(_count, _RANGES.findall(item))) for item in _ITEM.findall(hostlist))


def _count(ranges: str) -> int:
    ends = (part.split("-") for part in ranges.split(","))
    return sum(abs(int(end[-1]) - int(end[0])) + 1 for end in ends)


def expand_hosts(hostlist: str) -> list[str]:
    """The distinct names, item by item as written."""
    if count_hosts(hostlist) > MAX_HOSTS:
        raise ValueError(f"{hostlist[:80]!r} names more than {MAX_HOSTS:,} hosts")
    return list(dict.fromkeys(name for item in _ITEM.findall(hostlist) for name in _expand(item)))


def _expand(item: str) -> Iterable[str]:
    if "[" not in item:
        return [item]
    from ClusterShell.NodeSet import RESOLVER_NOGROUP, NodeSet, NodeSetException

    try:
        return list(NodeSet(item, resolver=RESOLVER_NOGROUP))
    except NodeSetException as error:
        raise ValueError(f"{item[:80]!r} is not a host list: {error}") from None


def fold_hosts(names: Iterable[str]) -> str:
    from ClusterShell.NodeSet import RESOLVER_NOGROUP, NodeSet

    distinct = set(names)
    plain = {name for name in distinct if re.fullmatch(r"[\w.-]{1,255}", name, re.ASCII)}
    folded = str(NodeSet.fromlist(sorted(plain), resolver=RESOLVER_NOGROUP))
    return ",".join(filter(None, [folded, *sorted(distinct - plain)]))


def natural_order(name: str) -> tuple[str, str]:
    """A sort key that puts n2 before n10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name

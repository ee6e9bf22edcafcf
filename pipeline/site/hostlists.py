"""Slurm-style host lists, such as `n[01-04],gpu7`."""

import math
import re
from collections.abc import Iterable
from itertools import chain

MAX_HOSTS = 200_000
MAX_CHARS = 2**26
"""Of all the names of a list."""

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
    items = _ITEM.findall(hostlist)
    if len(hostlist) > MAX_CHARS // MAX_HOSTS and sum(map(_chars, items)) > MAX_CHARS:
        raise ValueError(f"{hostlist[:80]!r} names hosts of over {MAX_CHARS:,} characters in all")
    return list(dict.fromkeys(chain.from_iterable(map(_expand, items))))


def _chars(item: str) -> int:
    return count_hosts(item) * len(_RANGES.sub("00", item))


def _expand(item: str) -> list[str]:
    """Not by ClusterShell, for which `n1[9-10]` is all 92 of `n[19-110]`."""
    if "[" not in item:
        return [item]
    head, *parts = _RANGES.split(item)
    names = [head]
    for ranges, text in zip(parts[::2], parts[1::2], strict=True):
        numbers = [number for part in ranges.split(",") for number in _numbers(part, item)]
        if "," in ranges:
            numbers.sort(key=lambda number: (len(number), number))
        names = [f"{name}{number}{text}" for name in names for number in numbers]
    return names


def _numbers(part: str, item: str) -> list[str]:
    first, _, last = part.partition("-")
    last, width = last or first, len(first)
    if int(first) > int(last):
        raise ValueError(f"{item[:80]!r} is not a host list: {part} runs backwards")
    if len(last) != width and any(end != str(int(end)) for end in (first, last)):
        raise ValueError(f"{item[:80]!r} is not a host list: the ends of {part} differ in padding")
    return [str(number).zfill(width) for number in range(int(first), int(last) + 1)]


def fold_hosts(names: Iterable[str]) -> str:
    from ClusterShell.NodeSet import RESOLVER_NOGROUP, NodeSet

    distinct = set(names)
    plain = {name for name in distinct if re.fullmatch(r"[\w.-]{1,255}", name, re.ASCII)}
    folded = str(NodeSet.fromlist(sorted(plain), resolver=RESOLVER_NOGROUP))
    return ",".join(filter(None, [folded, *sorted(distinct - plain)]))


def natural_order(name: str) -> tuple[str, str]:
    """A sort key that puts n2 before n10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name

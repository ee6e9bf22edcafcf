"""Nodes, ports and links."""

import re
from functools import lru_cache
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from streams.topic import NO_NUL, Name, TimeMs

Guid = Annotated[str, Field(pattern=r"^[0-9a-f]{16}$")]
PortNumber = Annotated[int, Field(ge=0, le=255)]
Description = Annotated[str, Field(max_length=255, pattern=NO_NUL)]
LinkRate = Annotated[str, Field(pattern=r"^[0-9]{1,2}x[A-Z0-9]{1,8}$")]
"""Width and speed, like `4xHDR`."""
NodeKind = Literal["switch", "adapter", "router"]
Outage = Literal["silent", "cut_off"]
"""Why a node is unreachable: it does not answer, or no link that is up leads to it."""

LANE_GBPS = {
    "SDR": 2.0,
    "DDR": 4.0,
    "QDR": 8.0,
    "FDR10": 10.0,
    "FDR": 13.64,
    "EDR": 25.0,
    "HDR": 50.0,
    "NDR": 100.0,
    "XDR": 200.0,
}
"""What one lane carries, without the overhead of its encoding."""

_HOST = re.compile(r"([A-Za-z0-9][\w.-]*)(?:\s+(?:hca-\d+|[a-z]\w*\d)(?:\s.*)?)?", re.I | re.A)
_FACTORY = re.compile(
    r"mellanox|nvidia corp|connectx|infinihost|bluefield-?\d?\s+.*tech|aggregation node"
    r"|infiniband hca|^localhost\b|^mt\d{4,5}\s",
    re.I,
)
_MANAGED_SWITCH = re.compile(r"MF\d+;([^:]+):[^/]*/(?:U1|(.+?)(?:/U1)?)")


class Port(NamedTuple):
    guid: Guid
    number: PortNumber


class Node(NamedTuple):
    guid: Guid
    kind: NodeKind
    description: Description = ""
    ports: PortNumber | None = None
    lid: Annotated[int, Field(ge=0, lt=2**16)] | None = None
    vendor_id: Annotated[int, Field(ge=0, lt=2**24)] | None = None
    device_id: Annotated[int, Field(ge=0, lt=2**16)] | None = None
    host: Name | None = None
    """The last host that its description named. A booting adapter shows its factory's text."""

    @property
    def name(self) -> str:
        """What an operator calls it."""
        if managed := _MANAGED_SWITCH.fullmatch(self.description):
            return "/".join(filter(None, managed.groups()))
        if self.kind != "adapter":
            return self.description or self.guid
        if host_in(self.description):
            return self.description
        return f"{self.host or 'adapter'} {self.guid}"


Ends = tuple[Port, Port]


class Link(NamedTuple):
    a: Port
    """The lesser end."""
    b: Port
    rate: LinkRate | None = None
    usual_rate: LinkRate | None = None
    """The best that it has been seen to run at."""
    up: bool = True
    flapping: bool = False
    falls_ms: Annotated[tuple[TimeMs, ...], Field(max_length=8)] = ()
    """When it last went down."""

    @property
    def ends(self) -> Ends:
        return self.a, self.b

    @property
    def share(self) -> float:
        """How much of its usual rate it has while it is up."""
        now, usual = gbps(self.rate), gbps(self.usual_rate)
        return min(now / usual, 1.0) if now and usual else 1.0

    def near(self, guid: str) -> Port:
        return self.a if self.a.guid == guid else self.b

    def far(self, guid: str) -> Port:
        return self.b if self.a.guid == guid else self.a


def link(one: Port, other: Port, rate: str | None = None) -> Link:
    """A link as it is seen: up."""
    return Link(one, other, rate, rate) if one < other else Link(other, one, rate, rate)


@lru_cache(maxsize=256)
def gbps(rate: str | None) -> float | None:
    width, _, speed = (rate or "").partition("x")
    return int(width) * LANE_GBPS[speed] if speed in LANE_GBPS else None


def fastest(*rates: str | None) -> str | None:
    """Of equals, the first."""
    return max(rates, key=lambda rate: gbps(rate) or 0)


def host_in(description: str) -> str | None:
    """The host that an adapter's description names, as in `n1 HCA-1` or `n1 mlx5_0`."""
    if _FACTORY.search(description) or not (named := _HOST.fullmatch(description.strip())):
        return None
    return named[1]

"""Changes to a fabric, and the checkpoints that they start from."""

from collections.abc import Iterable
from operator import not_
from typing import Annotated, Literal

from pydantic import Field

from pipeline.fabric.parts import (
    Description,
    Ends,
    Guid,
    Link,
    LinkRate,
    Node,
    NodeKind,
    Outage,
    Port,
    PortNumber,
)
from streams.topic import Event, Name, TimeMs, Topic

MAX_NAMED = 2000
"""The most hosts or nodes that one event lists."""
PART_SIZE = 2000
MAX_PARTS = 1000
MAX_DIGESTS = 100

Digests = Annotated[list[Name], Field(max_length=MAX_DIGESTS)]


LinkKind = Literal[
    "link_up",
    "link_down",
    "link_moved",
    "link_degraded",
    "link_restored",
    "link_narrow",
    "link_normal",
    "link_flapping",
    "link_steady",
    "link_removed",
]
NodeChangeKind = Literal["node_added", "node_removed", "node_renamed"]
RegionKind = Literal["region_unreachable", "region_reachable"]
PortKind = Literal["port_up", "port_down"]
ChangeKind = Literal[LinkKind, NodeChangeKind, RegionKind, PortKind]


class FabricEvent(Event):
    fabric: Name
    at_ms: TimeMs
    """When it was observed."""


class End(Event):
    """One end of a cable."""

    guid: Guid
    port: PortNumber
    name: Name | None = None

    def __str__(self) -> str:
        return f"{self.name or self.guid}[{self.port}]"


def ends_of(one: End, other: End) -> Ends:
    a, b = sorted((Port(one.guid, one.port), Port(other.guid, other.port)))
    return a, b


class HostsBehind(FabricEvent):
    hosts: list[Name] = Field([], max_length=MAX_NAMED)
    """The hosts behind it, as the fabric names them; the first 2,000 if there are more."""


class LinkChange(HostsBehind):
    """A cable changed.

    It is steady once it has stopped flapping, and normal once it no longer counts as narrow.
    """

    kind: LinkKind
    a: End
    b: End
    rate: LinkRate | None = None
    """Width and speed, like `4xHDR`."""
    usual_rate: LinkRate | None = None
    """The best that it has run at; for `link_narrow`, what most of its peers run at."""
    was: tuple[End, End] | None = None
    """Where a moved cable ran before."""


class NodeChange(HostsBehind):
    """A switch, an adapter or a router was added, removed or renamed."""

    kind: NodeChangeKind
    guid: Guid
    node_kind: NodeKind = "adapter"
    description: Description = ""
    was: Description | None = None
    """The description before."""


class RegionChange(HostsBehind):
    """Nodes can no longer be reached, or can again. They stay in the topology."""

    kind: RegionKind
    cause: Outage | None = None
    nodes: list[Guid] = Field(max_length=MAX_NAMED)
    names: list[Name] = Field([], max_length=MAX_NAMED)
    border: list[tuple[End, End]] = Field([], max_length=MAX_NAMED)
    """Both ends of each cable that leads there."""


class PortChange(FabricEvent):
    """What a host says of one of its own ports."""

    kind: PortKind
    host: Name
    guid: Guid
    port: PortNumber
    device: Name | None = None
    link_layer: Name | None = None


class Checkpoint(FabricEvent):
    """One part of a whole topology. It takes effect with the last part, if none is missing."""

    kind: Literal["checkpoint"] = "checkpoint"
    part: int = Field(0, ge=0, lt=MAX_PARTS)
    parts: int = Field(1, ge=1, le=MAX_PARTS)
    nodes: list[Node] = Field([], max_length=PART_SIZE)
    links: list[Link] = Field([], max_length=PART_SIZE)
    unreachable: list[tuple[Guid, Outage]] = Field([], max_length=PART_SIZE)
    expected: list[tuple[Ends, LinkRate]] = Field([], max_length=PART_SIZE, exclude_if=not_)
    """For a narrow link, the rate of its peers; for one that was accepted, its own."""
    dumps: Digests = []


class Details(FabricEvent):
    """Facts that are no change to the fabric: new LIDs, and the time of the latest dump."""

    kind: Literal["details"] = "details"
    nodes: list[Node] = Field([], max_length=PART_SIZE)
    dumps: Digests = []
    """Digests of the dumps that have this time, oldest first."""


Change = LinkChange | NodeChange | RegionChange | PortChange
FabricRecord = Change | Checkpoint | Details


CHANGES = Topic[FabricRecord](
    "fabric.changes",
    Annotated[FabricRecord, Field(discriminator="kind")],
    ("fabric",),
    "Changes to each fabric, and checkpoints of it.",
)


def announced(records: Iterable[FabricRecord]) -> list[Change]:
    return [record for record in records if isinstance(record, Change)]


def describe(change: Change) -> str:
    """What it happened to, for people."""
    match change:
        case LinkChange():
            text = f"{change.a} – {change.b}"
            if change.was:
                return f"{text}, was {change.was[0]} – {change.was[1]}"
            if change.kind == "link_degraded":
                return f"{text} at {change.rate}, usually {change.usual_rate}"
            if change.kind == "link_narrow":
                return f"{text} at {change.rate}, its peers at {change.usual_rate}"
            return text
        case NodeChange():
            text = f"{change.node_kind} {change.description or change.guid}"
            return text if change.was is None else f"{text}, was {change.was}"
        case RegionChange():
            names = some(change.names or change.nodes)
            return f"{names} ({change.cause.replace('_', ' ')})" if change.cause else names
        case PortChange():
            return f"{change.host} {change.device or change.guid}[{change.port}]"


def some(names: list[str], shown: int = 3) -> str:
    more = f" and {len(names) - shown:,} more" if len(names) > shown else ""
    return ", ".join(names[:shown]) + more

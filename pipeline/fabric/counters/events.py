"""Port counters."""

from typing import Annotated, Literal, get_args

from pydantic import Field

from pipeline.fabric.parts import Guid, PortNumber
from streams.topic import NO_NUL, Event, Name, TimeMs, Topic

MAX_COUNT = 2**63 - 1
MAX_INTERVAL_S = 86_400

ErrorName = Literal[
    "symbol_errors",
    "link_recoveries",
    "link_downs",
    "receive_errors",
    "remote_physical_errors",
    "relay_errors",
    "send_discards",
    "send_constraint_errors",
    "receive_constraint_errors",
    "link_integrity_errors",
    "buffer_overruns",
    "vl15_drops",
]
ERRORS: tuple[ErrorName, ...] = get_args(ErrorName)
"""In the order of the PortCounters attribute."""

CounterName = Literal["sent_bytes", "received_bytes", "wait_ticks", ErrorName]
CounterValue = Annotated[int, Field(ge=0, le=MAX_COUNT)]
CounterRate = Annotated[float, Field(ge=0, le=1e30)]
CounterNames = Annotated[list[CounterName], Field(max_length=len(get_args(CounterName)))]


class PortRates(Event):
    """What one port counted between two readings. A port that stays quiet has no events."""

    fabric: Name
    guid: Guid
    """The node's."""
    port: PortNumber
    at_ms: TimeMs
    node: str | None = Field(None, max_length=255, pattern=NO_NUL)
    interval_s: float | None = Field(None, ge=0.001, le=MAX_INTERVAL_S)
    """Since the previous reading. Null for a first reading, which has only totals."""
    send_bytes_per_s: CounterRate | None = None
    receive_bytes_per_s: CounterRate | None = None
    counted: dict[CounterName, CounterValue] = {}
    """How far each counter rose, if it did. For one that is saturated or reset, at least this."""
    totals: dict[CounterName, CounterValue] = {}
    """What each counter stands at, if not at zero."""
    saturated: CounterNames = []
    """Counters that are stuck at their maximum. Their rates are unknown."""
    reset: CounterNames = []
    """Counters that someone reset in the interval. Their rates are unknown."""


COUNTERS = Topic[PortRates](
    "fabric.counters",
    PortRates,
    ("fabric",),
    "Rates of the ports that are not quiet.",
    retention_days=30,
)

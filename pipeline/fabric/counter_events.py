"""Port counters."""

from streams.topic import Event, Name, Topic


class PortRates(Event):
    fabric: Name


COUNTERS = Topic[PortRates](
    "fabric.counters",
    PortRates,
    ("fabric",),
    "Rates of the ports that are not quiet.",
    retention_days=30,
)

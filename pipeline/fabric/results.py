"""What the questions about a fabric return."""

from pipeline.site.results import Result


class FabricCounts(Result):
    """`links` are those that work."""

    switches: int
    adapters: int
    routers: int
    hosts: int
    links: int
    links_down: int
    links_degraded: int
    unreachable: int


class _Named(Result):
    fabric: str


class _Dated(_Named):
    at_ms: int | None


class FabricState(FabricCounts, _Dated):
    """One fabric's counts, and when it was last observed."""


class FabricTotals(FabricCounts):
    fabrics: list[FabricState]


class DiscoveredChange(Result):
    kind: str
    what: str


class DiscoveredFabric(FabricCounts, _Named):
    silent_ports: int
    without_lid: int
    counter_events: int
    changes: list[DiscoveredChange]


class AcceptedChange(Result):
    kind: str
    summary: str


class ListedChange(Result, extra="allow"):
    """An event on `fabric.changes`, with the further fields of its kind."""

    at_ms: int
    fabric: str
    kind: str
    summary: str
    hosts: list[str]
    """Under the scheduler's names."""


class PortCounters(_Named):
    """A port's latest rates, and its totals."""

    guid: str
    port: int
    node: str | None
    at_ms: int
    send_bytes_per_s: float | None
    receive_bytes_per_s: float | None
    symbol_errors_per_s: float | None
    sent_bytes: int
    received_bytes: int
    symbol_errors: int
    errors: dict[str, int]
    saturated: list[str]


class PortHour(_Named):
    """A port's sums and peaks in one hour. It is not `exact` if a counter stuck or was reset."""

    guid: str
    port: int
    hour_ms: int
    sent_bytes: int
    received_bytes: int
    wait_ticks: int
    error_count: int
    peak_send_bytes_per_s: float | None
    peak_receive_bytes_per_s: float | None
    errors: dict[str, int]
    exact: bool
    node: str | None

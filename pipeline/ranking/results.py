"""What a ranking returns."""

from pipeline.site.results import Result


class RankedCe(Result):
    """A CE's place for a job. All that follows `rank` is given only with `explain`."""

    node: str | None = None
    """The job's name, in a collection."""
    ce: str
    rank: float | None
    """Null for a CE that is excluded."""
    reason: str | None = None
    clause: str | None = None
    published_s: int | None = None
    estimate_s: int | None = None
    predicted_wait_s: int | None = None
    wait_bound_s: int | None = None
    age_s: int | None = None
    rtt_us: float | None = None
    bandwidth_bytes_per_s: float | None = None
    cluster: str | None = None
    queue: str | None = None
    hosts: int | None = None
    hosts_down: int | None = None
    hosts_degraded: int | None = None
    healthy_share: float | None = None
    failure_rate: float | None = None
    placement_delay_s: int | None = None
    hints: list[str] | None = None
    estimate: str | None = None

"""Keep leases at their length when the site's clock jumps."""

from collections.abc import Iterable

from pipeline.allocation.events import Request
from pipeline.allocation.ledger.allocations import Ledger
from pipeline.allocation.placement.planner import FieldChanges
from pipeline.ranking.state.timeline import Timeline
from pipeline.site.events import Allocation
from streams.clock import DAY_MS
from streams.consumer import Batch

RAN_OUT = "its lease ran out"
UNLIKELY_PAUSE_MS = 30 * DAY_MS
RESPITE_MS = 600_000


def respite_ms(batch: Batch) -> int:
    """Until when no lease ends. After so long a pause the clock is more likely to be wrong."""
    start_ms, end_ms = batch.trusted.leap
    leapt = end_ms - start_ms > UNLIKELY_PAUSE_MS and batch.at_ms >= end_ms
    return end_ms + RESPITE_MS if leapt else 0


def started_ms(allocation: Allocation) -> int | None:
    """When its lease began, or was last renewed."""
    if allocation.expires_ms is None:
        return None
    return allocation.expires_ms - round((allocation.lease_s or 0) * 1000)


def moved_times(
    ledger: Ledger, timeline: Timeline, requests: Iterable[Request]
) -> list[tuple[Allocation, FieldChanges]]:
    """What a jump changes of the placed allocations. `requests` are those of the same batch."""
    moves = []
    for _, one in sorted(ledger.placed.items()):
        changes = {}
        if one.placed_ms:
            changes["placed_ms"] = timeline.moved(f"placement {one.id}", one.placed_ms)
        if one.expires_ms and (start_ms := started_ms(one)):
            shift_ms = timeline.moved(f"lease {one.id}", start_ms) - start_ms
            changes["expires_ms"] = one.expires_ms + shift_ms
        if any(getattr(one, field) != at_ms for field, at_ms in changes.items()):
            moves.append((one, changes))
    for request in requests:
        if request.action == "renew" or (request.action == "resize" and request.lease_s):
            timeline.renewed(f"lease {request.id}")
    return moves


def expired_early(allocation: Allocation, now_ms: int) -> bool:
    """Whether nothing but a clock that was ahead has ended it."""
    start_ms = started_ms(allocation)
    running = start_ms is not None and start_ms <= now_ms < (allocation.expires_ms or 0)
    return running and allocation.reason == RAN_OUT

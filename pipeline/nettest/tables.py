"""What the `health` consumer keeps of the network tests."""

import sqlalchemy as sa

from pipeline.site.stamps import sender_table
from streams.store.database import declare, expiring

METADATA = sa.MetaData()

SERIES = declare(
    "nettest_series",
    METADATA,
    # What was measured; the id is a hash of it
    {"id": str},
    cluster=str,
    **dict.fromkeys(("tool", "transport", "test", "source", "target"), str | None),
    **dict.fromkeys(("size_bytes", "participants"), int | None),
    throttled=bool,
    document=str | None,  # stands in for the endpoints, where a file names neither
    # The latest sample
    at_ms=int,
    **dict.fromkeys(("rtt_us", "rtt_min_us", "rtt_mean_us", "rtt_p99_us"), float | None),
    **dict.fromkeys(("bandwidth_bytes_per_s", "bus_bandwidth_bytes_per_s"), float | None),
    error=str | None,
    timed_out=bool,
    file=str | None,
    # Over time
    samples=int,
    failures=int,
    **dict.fromkeys(("usual_rtt_us", "usual_bandwidth_bytes_per_s"), float | None),
    recent=sa.JSON,
)
expiring(SERIES)

UNDATED = expiring(declare("nettest_undated", METADATA, {"id": str}))
"""A hash of each sample that came without a time."""

AGENT_CLOCKS = sender_table("nettest_clocks", METADATA)
"""The sources whose samples come late."""

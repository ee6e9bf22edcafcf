"""The tables that keep port counters. They belong to the consumer that adds them to its own."""

import sqlalchemy as sa

from pipeline.site.stamps import sender_table
from streams.store.database import declare, expiring

METADATA = sa.MetaData()

PORT = {"fabric": str, "guid": str, "port": int}
_HOUR = {
    **dict.fromkeys(("hour_ms", "sent_bytes", "received_bytes", "wait_ticks", "error_count"), int),
    **dict.fromkeys(("peak_send_bytes_per_s", "peak_receive_bytes_per_s"), float | None),
    "errors": sa.JSON,
    "exact": bool,
}

PORT_HOURS = expiring(declare("port_hours", METADATA, {"hour_ms": int} | PORT, **_HOUR))
"""Each port's closed hours. An hour that is not `exact` had a counter saturated or reset."""

PORT_COUNTERS = expiring(
    declare("port_counters", METADATA, PORT, at_ms=int, latest=str, excess=sa.JSON, **_HOUR)
)
"""Each port's latest event, the errors that still count against its limits, and its open hour."""

PORT_FAULTS = expiring(
    declare("port_faults", METADATA, PORT, counter=str, stuck=bool, until_ms=int)
)

COLLECTOR_CLOCKS = sender_table("port_clocks", METADATA)
"""The fabrics whose readings come late."""

"""The tables of the `health` consumer."""

import sqlalchemy as sa

from pipeline.fabric.counters import tables as counters
from pipeline.nettest import tables as nettest
from pipeline.site.alerts import alert_table
from streams.store.database import declare, expiring

METADATA = sa.MetaData()

for _table in (*counters.METADATA.tables.values(), *nettest.METADATA.tables.values()):
    _table.to_metadata(METADATA)

ALERT_ROWS = alert_table("health_alerts", METADATA)

HOSTS = declare("health_hosts", METADATA, {"cluster": str, "host": str}, status=str, event=bytes)
"""Each host's latest event on `host.health`."""

RECORDS = declare("fabric_records", METADATA, {"fabric": str, "number": int}, event=bytes)
"""Each fabric's latest checkpoint and what followed it: its topology, before the fold."""

LOCAL_PORTS = declare(
    "fabric_local_ports", METADATA, counters.PORT, host=str, device=str | None, up=bool
)
"""What hosts say of their own ports."""

_CHANGE = {"batch": int, "place": int, "fabric": str, "kind": str, "event": bytes}
CHANGE_ROWS = declare("fabric_changes", METADATA, {"at_ms": int, "digest": str}, **_CHANGE)

LAYOUTS = declare("fabric_layouts", METADATA, {"fabric": str}, layout=sa.JSON)
"""Each fabric's switches, trunks and hosts, ready to be drawn."""


def _interval_table(name: str) -> sa.Table:
    fault = {"kind": str, "summary": str, "fabric": str | None}
    affected = {"switches": sa.JSON, "hosts": sa.JSON}
    key = {"id": str, "since_ms": int}
    table = declare(name, METADATA, key, until_ms=int | None, **fault, **affected)
    sa.Index(f"ix_{name}_until_ms", table.c.until_ms)
    return table


FABRIC_INTERVALS = _interval_table("health_fabric_spells")
"""When each fault of the topology affected which hosts, by the time at which it was observed."""
MEASURED_INTERVALS = expiring(_interval_table("health_measured_spells"))
"""The same for the faults that counters and network tests show."""

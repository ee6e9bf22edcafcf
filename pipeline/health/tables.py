"""The tables of the `health` consumer."""

import sqlalchemy as sa

from pipeline.fabric.counters import tables as counters
from pipeline.nettest import tables as nettest
from pipeline.site.alerts import alert_table

METADATA = sa.MetaData()

for _table in (*counters.METADATA.tables.values(), *nettest.METADATA.tables.values()):
    _table.to_metadata(METADATA)

ALERT_ROWS = alert_table("health_alerts", METADATA)

HOSTS = sa.Table(
    "health_hosts",
    METADATA,
    sa.Column("cluster", sa.Text, primary_key=True),
    sa.Column("host", sa.Text, primary_key=True),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("event", sa.LargeBinary, nullable=False),
)
"""Each host's latest event on `host.health`."""

RECORDS = sa.Table(
    "fabric_records",
    METADATA,
    sa.Column("fabric", sa.Text, primary_key=True),
    sa.Column("number", sa.BigInteger, primary_key=True),
    sa.Column("event", sa.LargeBinary, nullable=False),
)
"""Each fabric's latest checkpoint and what followed it: its topology, before the fold."""

LOCAL_PORTS = sa.Table(
    "fabric_local_ports",
    METADATA,
    sa.Column("fabric", sa.Text, primary_key=True),
    sa.Column("guid", sa.Text, primary_key=True),
    sa.Column("port", sa.BigInteger, primary_key=True),
    sa.Column("host", sa.Text, nullable=False),
    sa.Column("device", sa.Text),
    sa.Column("up", sa.Boolean, nullable=False),
)
"""What hosts say of their own ports."""

CHANGE_ROWS = sa.Table(
    "fabric_changes",
    METADATA,
    sa.Column("at_ms", sa.BigInteger, primary_key=True),
    sa.Column("digest", sa.Text, primary_key=True),
    sa.Column("batch", sa.BigInteger, nullable=False),
    sa.Column("place", sa.BigInteger, nullable=False),
    sa.Column("fabric", sa.Text, nullable=False),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("event", sa.LargeBinary, nullable=False),
)

LAYOUTS = sa.Table(
    "fabric_layouts",
    METADATA,
    sa.Column("fabric", sa.Text, primary_key=True),
    sa.Column("layout", sa.JSON, nullable=False),
)
"""Each fabric's switches, trunks and hosts, ready to be drawn."""


def _interval_table(name: str, *, expires: bool) -> sa.Table:
    return sa.Table(
        name,
        METADATA,
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("since_ms", sa.BigInteger, primary_key=True),
        sa.Column("until_ms", sa.BigInteger, index=True),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("summary", sa.Text, nullable=False),
        sa.Column("fabric", sa.Text),
        sa.Column("switches", sa.JSON, nullable=False),
        sa.Column("hosts", sa.JSON, nullable=False),
        info={"expires": expires},
    )


FABRIC_INTERVALS = _interval_table("health_fabric_spells", expires=False)
"""When each fault of the topology affected which hosts, by the time at which it was observed."""
MEASURED_INTERVALS = _interval_table("health_measured_spells", expires=True)
"""The same for the faults that counters and network tests show."""

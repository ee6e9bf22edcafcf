"""The tables that keep port counters. They belong to the consumer that adds them to its own."""

from typing import Any

import sqlalchemy as sa

METADATA = sa.MetaData()


def _port_table(name: str, *columns: sa.Column[Any], first: tuple[str, ...] = ()) -> sa.Table:
    return sa.Table(
        name,
        METADATA,
        sa.Column("fabric", sa.Text),
        sa.Column("guid", sa.Text),
        sa.Column("port", sa.BigInteger),
        *columns,
        sa.PrimaryKeyConstraint(*first, "fabric", "guid", "port"),
        info={"expires": True},
    )


def _hour_columns() -> list[sa.Column[Any]]:
    counts = ("hour_ms", "sent_bytes", "received_bytes", "wait_ticks", "error_count")
    return [
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in counts),
        sa.Column("peak_send_bytes_per_s", sa.Double),
        sa.Column("peak_receive_bytes_per_s", sa.Double),
        sa.Column("errors", sa.JSON, nullable=False),
        sa.Column("exact", sa.Boolean, nullable=False),
    ]


PORT_HOURS = _port_table("port_hours", *_hour_columns(), first=("hour_ms",))
"""Each port's closed hours. An hour that is not `exact` had a counter saturated or reset."""

PORT_COUNTERS = _port_table(
    "port_counters",
    sa.Column("at_ms", sa.BigInteger, nullable=False),
    sa.Column("latest", sa.Text, nullable=False),
    sa.Column("excess", sa.JSON, nullable=False),
    *_hour_columns(),
)
"""Each port's latest event, the errors that still count against its limits, and its open hour."""

PORT_FAULTS = _port_table(
    "port_faults",
    sa.Column("counter", sa.Text, nullable=False),
    sa.Column("stuck", sa.Boolean, nullable=False),
    sa.Column("until_ms", sa.BigInteger, nullable=False),
)

"""The tables of the `allocate` consumer."""

import sqlalchemy as sa

from pipeline.ranking.state.records import view_tables
from pipeline.site.alerts import alert_table

METADATA = sa.MetaData()

ALLOCATION_ROWS = sa.Table(
    "allocations",
    METADATA,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("sequence", sa.BigInteger, nullable=False),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("account", sa.Text),
    sa.Column("reserved", sa.Double),
    sa.Column("event", sa.LargeBinary, nullable=False),  # as last published
    sa.Index("allocations_by_sequence", "sequence"),
    sa.Index("allocations_by_status", "status", "sequence"),
)

CHARGE_ROWS = sa.Table(
    "allocation_charges",
    METADATA,
    sa.Column("account", sa.Text, primary_key=True),
    sa.Column("day", sa.Text, primary_key=True),
    sa.Column("cluster", sa.Text, primary_key=True),
    sa.Column("version", sa.BigInteger, nullable=False),
    sa.Column("charge", sa.Double, nullable=False),
)

VIEW_TABLES = view_tables("allocate", METADATA)
ALERT_ROWS = alert_table("allocation_alerts", METADATA)

"""The tables of the `allocate` consumer."""

import sqlalchemy as sa

from pipeline.bank.budgets import CHARGE_ROWS
from pipeline.ranking.state.records import view_table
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

CHARGE_ROWS.to_metadata(METADATA)
VIEW_ROWS = view_table("allocate", METADATA)
ALERT_ROWS = alert_table("allocation_alerts", METADATA)

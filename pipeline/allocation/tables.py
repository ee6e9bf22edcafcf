"""The tables of the `allocate` consumer."""

import sqlalchemy as sa

from pipeline.bank.budgets import CHARGE_ROWS
from pipeline.ranking.state.records import view_table
from pipeline.site.alerts import alert_table
from streams.store.database import declare

METADATA = sa.MetaData()

ALLOCATION_ROWS = declare(
    "allocations",
    METADATA,
    {"id": str},
    sequence=int,
    status=str,
    account=str | None,
    reserved=float | None,
    event=bytes,
)
"""Each id's event, as it was last published."""
sa.Index("allocations_by_sequence", ALLOCATION_ROWS.c.sequence)
sa.Index("allocations_by_status", *ALLOCATION_ROWS.c["status", "sequence"])

CHARGE_ROWS.to_metadata(METADATA)
VIEW_ROWS = view_table("allocate", METADATA)
ALERT_ROWS = alert_table("allocation_alerts", METADATA)

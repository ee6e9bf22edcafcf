"""The tables of the `allocate` consumer."""

import sqlalchemy as sa

from pipeline.site.alerts import alert_table

METADATA = sa.MetaData()

ALERT_ROWS = alert_table("allocation_alerts", METADATA)

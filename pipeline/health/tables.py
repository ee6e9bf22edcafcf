"""The tables of the `health` consumer."""

import sqlalchemy as sa

from pipeline.site.alerts import alert_table

METADATA = sa.MetaData()

ALERT_ROWS = alert_table("health_alerts", METADATA)

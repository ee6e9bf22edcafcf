"""The tables of the `usage` consumer."""

import sqlalchemy as sa

METADATA = sa.MetaData()

"""The tables of the `rank` consumer."""

import sqlalchemy as sa

METADATA = sa.MetaData()

"""The first tables."""

from alembic import op

from pipeline.app.wiring import ROLES
from streams.progress import METADATA

revision = "0001"
down_revision = None


def upgrade() -> None:
    for tables in (METADATA, *(role.tables for role in ROLES)):
        tables.create_all(op.get_bind())

"""The records that a run has had, and what people have set."""

from alembic import op
from sqlalchemy import BigInteger, Column, Text

revision = "0002"
down_revision = "0001"

KEY = Text().with_variant(Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "usage_history",
        Column("cluster", KEY, primary_key=True),
        Column("ended_ms", BigInteger, primary_key=True),
        Column("job_id", KEY, primary_key=True),
        Column("seen", Text, comment="The digests of its records."),
        Column("corrected", Text, comment="The values that `correct` has set, as JSON."),
        sqlite_with_rowid=False,
    )

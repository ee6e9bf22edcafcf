"""The collectors and agents whose events come late."""

from alembic import op
from sqlalchemy import BigInteger, Column, Text

revision = "0003"
down_revision = "0002"

KEY = Text().with_variant(Text(collation="C"), "postgresql")


def upgrade() -> None:
    for table in ("port_clocks", "nettest_clocks"):
        times = ("stamp_ms", "arrived_ms", "slow_ms")
        op.create_table(
            table,
            Column("sender", KEY, primary_key=True),
            *(Column(name, BigInteger, nullable=False) for name in times),
        )

"""The tables of the `rank` consumer, and of any other that keeps a view of the CEs."""

import sqlalchemy as sa


def view_tables(prefix: str, metadata: sa.MetaData) -> sa.Table:
    """Declare where a consumer keeps its view; see `pipeline.ranking.records`."""
    return sa.Table(
        f"{prefix}_view",
        metadata,
        sa.Column("kind", sa.Text, primary_key=True),
        sa.Column("cluster", sa.Text, primary_key=True),
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("version", sa.BigInteger, nullable=False),
        sa.Column("changed_ms", sa.BigInteger, nullable=False, index=True),
        sa.Column("value", sa.Text),
    )


METADATA = sa.MetaData()

VIEW = view_tables("rank", METADATA)

PUBLISHED = sa.Table(
    "rank_published",
    METADATA,
    sa.Column("profile", sa.Text, primary_key=True),
    sa.Column("version", sa.BigInteger, nullable=False),
    sa.Column("digest", sa.Text, nullable=False),
)
"""Enough of each profile's last ranking to tell whether the next one differs."""

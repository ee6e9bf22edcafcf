"""What a worker keeps beside its consumer's tables: how far it is, and what is still unsent."""

import sqlalchemy as sa
from pydantic import BaseModel

METADATA = sa.MetaData()

PROGRESS = sa.Table(
    "worker_progress",
    METADATA,
    sa.Column("consumer", sa.Text, primary_key=True),
    sa.Column("partition", sa.Integer, primary_key=True),
    sa.Column("batch", sa.BigInteger, nullable=False),
    sa.Column("progress", sa.Text, nullable=False),
    sa.Column("settings", sa.JSON),
)

OUTBOX = sa.Table(
    "worker_outbox",
    METADATA,
    sa.Column("consumer", sa.Text, primary_key=True),
    sa.Column("partition", sa.Integer, primary_key=True),
    sa.Column("batch", sa.BigInteger, primary_key=True),
    sa.Column("topic", sa.Text, primary_key=True),
    sa.Column("records", sa.LargeBinary, nullable=False),
)

REPLAYED = sa.Table(
    "worker_replayed",
    METADATA,
    sa.Column("consumer", sa.Text, primary_key=True),
    # What keeps it from ever going live: it stops in the past, or had other settings.
    sa.Column("snapshot", sa.Text),
)
"""Marks the tables of a consumer that a replay built beside the live store."""


class Progress(BaseModel, frozen=True, defer_build=True):
    batch: int = 0
    at_ms: int = 0
    offsets: dict[str, int] = {}
    """Where each input is read from next."""
    marks: dict[str, tuple[int, str]] = {}
    """The offset and digest of the last record read, by which a re-created topic is noticed."""
    forwarded: dict[str, tuple[int, int]] = {}
    """The batch and row of the last record that each other partition passed on."""
    deadline_ms: int | None = None
    code: str | None = None

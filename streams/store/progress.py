"""What a worker keeps beside its consumer's tables: how far it is, and what is still unsent."""

import sqlalchemy as sa
from pydantic import BaseModel

from streams.store.database import declare
from streams.trusted_time import TrustedTime

METADATA = sa.MetaData()
_TASK = {"consumer": str, "partition": sa.Integer}

PROGRESS = declare(
    "worker_progress", METADATA, _TASK, batch=int, progress=str, settings=sa.JSON | None
)

OUTBOX = declare("worker_outbox", METADATA, _TASK | {"batch": int, "topic": str}, records=bytes)

REPLAYED = declare("worker_replayed", METADATA, {"consumer": str}, snapshot=str | None)
"""Marks the tables of a consumer that a replay built beside the live store.

`snapshot` is what keeps it from ever going live: it stops in the past, or had other settings.
"""


class Progress(BaseModel, frozen=True, defer_build=True):
    batch: int = 0
    at_ms: int = 0
    offsets: dict[str, int] = {}
    """Where each input is read from next."""
    marks: dict[str, tuple[int, str]] = {}
    """The offset and digest of the last record read, by which a re-created topic is noticed."""
    forwarded: dict[str, tuple[int, int]] = {}
    """The batch and row of the last record that each other partition passed on."""
    set_aside: dict[str, int] = {}
    """How many of each input's last events, in a row, broke the consumer."""
    deadline_ms: int | None = None
    code: str | None = None
    trusted: TrustedTime | None = None

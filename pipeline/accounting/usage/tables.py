"""The tables of the `usage` consumer."""

import sqlalchemy as sa

from pipeline.accounting.events import Job
from streams.store.database import columns_of

METADATA = sa.MetaData()

# Compared byte by byte on PostgreSQL too, which is quicker and gives SQLite's order.
KeyText = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")

RUN = ("cluster", "ended_ms", "job_id")

JOB_TABLE = sa.Table(
    "jobs",
    METADATA,
    *columns_of(Job, cluster=KeyText, job_id=KeyText),
    sa.PrimaryKeyConstraint(*RUN),
)

HISTORY = sa.Table(
    "usage_history",
    METADATA,
    *(sa.Column(key, JOB_TABLE.c[key].type, primary_key=True) for key in RUN),
    sa.Column("seen", sa.Text, comment="The digests of its records."),
    sa.Column("corrected", sa.Text, comment="The values that `correct` has set, as JSON."),
    sqlite_with_rowid=False,
)

CLUSTERS = sa.Table(
    "usage_clusters",
    METADATA,
    sa.Column("cluster", KeyText, primary_key=True),
    sa.Column("timezone", sa.Text, comment="The zone of its days."),
    sa.Column("rates", sa.Text, comment="The rates at which its charges were last published."),
    sa.Column("latest_ms", sa.BigInteger, comment="No job of it ended later."),
    sa.Column("longest_ms", sa.BigInteger, comment="No job of it ran longer."),
)

GROUP = ("cluster", "day", "account", "user", "queue")
"""An unknown account, user or queue is the empty text here, since a key cannot be null."""
ACCOUNT_DAY = GROUP[:3]

# Totals are whole thousandths of a second or joule, so a job is taken back without a trace.
AMOUNTS = ("core", "cpu", "gpu", "energy")
"""Spread over the days of a run. Each has a count of the runs for which it is known."""
SUMS = (
    "runs",  # those that ran or ended on the day
    *(f"{amount}_milli" for amount in AMOUNTS),
    *(f"{amount}_runs" for amount in AMOUNTS),
    "busy_milli",  # CPU time and core time of the runs that have both
    "held_milli",
    "jobs",  # this and the rest count on the day of the end
    "completed",
    "judged",  # those whose state is known
    "ran_milli",  # wall time and requested time of the jobs that have both
    "asked_milli",
)


def _totals(name: str) -> sa.Table:
    return sa.Table(
        name,
        METADATA,
        *(sa.Column(key, KeyText, primary_key=True) for key in GROUP),
        *(sa.Column(total, sa.BigInteger) for total in SUMS),
        sa.Column("waits", sa.Text, comment="A histogram of the waits."),
        sqlite_with_rowid=False,
    )


DAILY = _totals("usage_daily")
MONTHLY = _totals("usage_monthly")
"""The same, with each month under its first day, so that long reports read few rows."""

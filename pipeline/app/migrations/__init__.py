"""The store's schema history. Every database gets all tables, whichever consumers use it."""

from pathlib import Path

from pipeline.accounting.usage.tables import JOB_TABLE
from streams.store.database import Migrations

MIGRATIONS = Migrations(Path(__file__).parent, head="0003", derived=(JOB_TABLE,))

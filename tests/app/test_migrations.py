import shutil
from contextlib import closing
from dataclasses import replace

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from pipeline.app.migrations import MIGRATIONS
from pipeline.app.wiring import CONSUMERS
from streams.errors import Damaged
from streams.store.database import Store
from streams.store.progress import METADATA, PROGRESS

NEXT_REVISION = """
from alembic import op
revision, down_revision = "next", "{head}"
def upgrade():
    op.execute("ALTER TABLE worker_progress ADD COLUMN note TEXT")
"""


def test_the_migrations_give_exactly_the_declared_tables(each_store):
    with each_store.read("usage") as db:
        context = MigrationContext.configure(db)
        assert context.get_current_revision() == MIGRATIONS.head
        assert compare_metadata(context, [METADATA, *(spec.tables for spec in CONSUMERS)]) == []


def test_an_older_store_is_migrated_and_a_newer_one_refused(each_store, tmp_path):
    with each_store.write("usage") as db:
        db.execute(
            sa.insert(PROGRESS), {"consumer": "usage", "partition": 0, "batch": 7, "progress": "{}"}
        )
    folder = shutil.copytree(MIGRATIONS.folder, tmp_path / "migrations")
    (folder / "versions" / "next.py").write_text(NEXT_REVISION.format(head=MIGRATIONS.head))

    def reopened(migrations):
        return closing(Store(each_store._folder, each_store._settings, migrations))

    with (
        reopened(replace(MIGRATIONS, folder=folder, head="next")) as newer,
        newer.read("usage") as db,
    ):
        assert db.exec_driver_sql("SELECT batch, note FROM worker_progress").all() == [(7, None)]
    with reopened(MIGRATIONS) as ours, pytest.raises(Damaged, match="newer"), ours.read("usage"):
        pass

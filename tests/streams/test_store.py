import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import sqlalchemy as sa

from pipeline.app.migrations import MIGRATIONS
from streams.errors import Unreachable
from streams.settings import StoreSettings
from streams.store.database import Store
from streams.store.progress import PROGRESS

TIMEOUT_S = 0.15


@pytest.fixture
def hasty_store(postgres, tmp_path):
    url = postgres.new_database()
    with closing(Store(tmp_path, StoreSettings(url=url), MIGRATIONS)) as store, store.read("usage"):
        pass
    settings = StoreSettings(url=url, transaction_timeout_s=TIMEOUT_S)
    with closing(Store(tmp_path, settings, MIGRATIONS)) as store:
        yield store


def write_slowly(store, partition, meanwhile=lambda: None, **options):
    with store.write("usage", **options) as db:
        row = {"consumer": "usage", "partition": partition, "batch": 1, "progress": "{}"}
        db.execute(sa.insert(PROGRESS), row)
        time.sleep(2 * TIMEOUT_S)
        meanwhile()


def written(store):
    with store.read("usage") as db:
        return db.scalars(sa.select(PROGRESS.c.partition)).all()


def test_only_a_patient_write_may_outlast_the_time_out(hasty_store):
    write_slowly(hasty_store, 0, lambda: hasty_store.evict_frozen("health"), patient=True)
    with pytest.raises(Unreachable):
        write_slowly(hasty_store, 1)
    assert written(hasty_store) == [0]


def test_a_patient_write_gives_way_to_its_consumers_next_worker(hasty_store):
    def take_over():
        hasty_store.evict_frozen("usage")
        time.sleep(0.1)

    with pytest.raises(Unreachable):
        write_slowly(hasty_store, 0, take_over, patient=True)
    assert written(hasty_store) == []


def test_closing_waits_for_a_thread_that_is_opening_and_lets_no_other_begin(store):
    opening, disposed = threading.Event(), []

    def slowly(_connection, _record):
        opening.set()
        time.sleep(0.1)

    listeners = [(sa.Pool, "connect", slowly), (sa.Engine, "engine_disposed", disposed.append)]
    for listener in listeners:
        sa.event.listen(*listener)
    try:
        with ThreadPoolExecutor() as threads:
            threads.submit(written, store)
            opening.wait()
            store.close()
            assert len(disposed) == 1
    finally:
        for listener in listeners:
            sa.event.remove(*listener)
    with pytest.raises(Unreachable, match="stopping"), store.read("health"):
        pass

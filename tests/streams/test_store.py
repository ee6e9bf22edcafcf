import json
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest
import sqlalchemy as sa

from pipeline.app.migrations import MIGRATIONS
from streams.errors import Unreachable
from streams.settings import StoreSettings
from streams.store import postgres as connecting
from streams.store.database import Store
from streams.store.progress import PROGRESS
from testbed.services.pgbouncer import PgBouncer

TIMEOUT_S = 0.15


@pytest.fixture
def pooled_url(postgres):
    pooler = PgBouncer(postgres)
    yield pooler.before(postgres.new_database())
    pooler.stop()


@pytest.fixture(params=["direct", "pooled"])
def hasty_store(request, postgres, tmp_path):
    pooled = request.param == "pooled"
    url = request.getfixturevalue("pooled_url") if pooled else postgres.new_database()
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


def test_a_site_works_through_pgbouncer_and_leaves_nothing_set(site, pooled_url):
    hosts = [{"names": "n[1-4]", "cpu": 4, "ram": "8GiB"}]
    site.configure(store={"url": pooled_url}, clusters={"alpha": {"hosts": hosts}})
    job = {"cluster": "alpha", "ended_ms": 1_700_000_000_000, "cpus": 2, "wall_s": 5}
    site.ingest("-", stdin="".join(json.dumps(job | {"job_id": str(n)}) + "\n" for n in range(50)))
    for id_ in "abc":
        site.run("allocate", id_, "--cpu", 1, "--ram", "1GiB")
    assert site.json("usage")[0]["core_s"] == 500
    assert len(site.json("jobs", "--limit", 100)) == 50
    assert {row["result"] for row in site.json("replay", "--verify")} == {"same"}
    left = (
        "SELECT name FROM pg_prepared_statements UNION SELECT name FROM pg_settings"
        " WHERE name LIKE '%timeout' AND source = 'session'"
    )
    with psycopg.connect(pooled_url, autocommit=True) as db:
        assert [db.execute(left).fetchall() for _ in range(3)] == [[]] * 3


def test_a_frozen_server_behind_pgbouncer_is_an_outage(pooled_url, tmp_path, monkeypatch):
    monkeypatch.setattr(connecting, "SUSPICIOUS_S", 0.1)
    monkeypatch.setattr(connecting, "PATIENCE_S", 0.5)
    with closing(Store(tmp_path, StoreSettings(url=pooled_url), MIGRATIONS)) as store:
        with store.read("usage") as db, store.read("usage"), store.read("usage"):
            query = "SELECT pid FROM pg_stat_activity WHERE datname = current_database()"
            frozen = db.exec_driver_sql(f"{query} AND usename = 'gridtide'").scalars().all()
        try:
            for pid in frozen:
                os.kill(pid, signal.SIGSTOP)
            with pytest.raises(Unreachable):
                written(store)
        finally:
            for pid in frozen:
                os.kill(pid, signal.SIGCONT)
        assert written(store) == []

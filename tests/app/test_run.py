import fcntl
import os
import signal
from contextlib import closing
from pathlib import Path

import pytest

from pipeline.app.migrations import MIGRATIONS
from streams.errors import Unreachable
from streams.settings import StoreSettings
from streams.store.database import Store
from testbed.services.postgres import Postgres
from testbed.services.servers import wait_for


def test_run_stops_cleanly_on_sigterm(each_site):
    with each_site.running() as process:
        wait_for(lambda: "running" in (each_site.folder / "stderr.log").read_text(), "the start")
        wait_for(lambda: len(each_site.events("journal")) == 7, "each worker's first batch")
    assert process.returncode == 0


def test_a_query_from_another_folder_keeps_the_sites_configuration(site, tmp_path_factory):
    site.configure(clusters={"alpha": {"hosts": [{"names": "n1", "cpu": 4, "ram": "8GiB"}]}})
    for id_ in ("first", "second"):
        site.run("allocate", id_, "--cpu", 4, "--ram", "1GiB")
    site.env["GRIDTIDE_DATA_DIR"] = site.settings["data_dir"]
    site.folder = tmp_path_factory.mktemp("cron")
    assert [row["status"] for row in site.json("allocations")] == ["waiting", "placed"]


def test_a_command_does_not_wait_for_ever_behind_a_suspended_one(site):
    site.run("run", "--once")
    with (site.folder / "data" / "allocate.lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert (
            "allocate.lock" in site.run("allocate", "a", "--cpu", 1, "--ram", "1G", status=3).stderr
        )


def test_a_frozen_database_is_an_outage_like_any_other():
    server = Postgres()
    try:
        with closing(Store(Path(), StoreSettings(url=server.url()), MIGRATIONS)) as store:
            with store.read("usage") as db:
                frozen = [
                    server.process.pid,
                    db.exec_driver_sql("SELECT pg_backend_pid()").scalar(),
                ]
            try:
                for pid in frozen:
                    os.kill(pid, signal.SIGSTOP)
                with pytest.raises(Unreachable), store.read("usage"):
                    pass
            finally:
                for pid in frozen:
                    os.kill(pid, signal.SIGCONT)
            with store.read("usage") as db:
                assert db.exec_driver_sql("SELECT 1").scalar() == 1
    finally:
        server.remove()


def test_a_password_that_breaks_the_url_is_not_printed(site):
    site.configure(store={"url": "postgresql://gridtide:open@sesame@127.0.0.1/gridtide"})
    done = site.run("config", "check", status=2)
    assert "sesame" not in done.stdout + done.stderr

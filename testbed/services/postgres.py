"""A real PostgreSQL server."""

import os
import shutil
import signal
import subprocess
import tempfile
import uuid
from pathlib import Path

import psycopg

from testbed.services.servers import free_port, require, wait_for


class Postgres:
    def __init__(self):
        folders = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
        self.programs = Path(require("initdb", "postgresql", *folders)).parent
        self.folder = Path(tempfile.mkdtemp(prefix="gridtide-postgres-"))
        self.port = free_port()
        self.options = {"cwd": self.folder}
        if os.geteuid() == 0:  # the server refuses to run as root
            self.options["user"] = "postgres"
            shutil.chown(self.folder, "postgres")
        prepare = ["-D", self.folder, "-U", "gridtide", "-A", "trust", "-E", "UTF8", "--no-sync"]
        subprocess.run(
            [self.programs / "initdb", *prepare], check=True, capture_output=True, **self.options
        )
        self.start()

    def url(self, database="postgres"):
        return f"postgresql://gridtide@127.0.0.1:{self.port}/{database}"

    def start(self):
        arguments = ["-D", self.folder, "-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        self.process = subprocess.Popen(
            [self.programs / "postgres", *arguments], stderr=subprocess.DEVNULL, **self.options
        )
        wait_for(self._answers, "PostgreSQL")

    def _answers(self):
        try:
            psycopg.connect(self.url()).close()
        except psycopg.OperationalError:
            return False
        return True

    def new_database(self):
        """Return its URL."""
        name = f"test_{uuid.uuid4().hex[:12]}"
        with psycopg.connect(self.url(), autocommit=True) as db:
            db.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def stop(self):
        """As a crash would: the next start has to recover."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()

    def remove(self):
        self.stop()
        shutil.rmtree(self.folder)

"""A site of a test's own, used through the `gridtide` command as a user would."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from threading import current_thread, main_thread

import pytest
import yaml

from pipeline.app.app import open_app
from pipeline.app.config.loading import load_config
from testbed.in_process import run_in_process
from testbed.services.servers import free_port, stop

ROOT = Path(__file__).parent.parent
GRIDTIDE = Path(sys.executable).with_name("gridtide")


def public_data(path):
    """A file of the public data sets, which are kept beside the checkout and not in it."""
    folder = ROOT.parent / "shared" / "data"
    if not folder.exists():
        pytest.skip("the public data sets are not in ../shared/data")
    return folder / path


class Site:
    def __init__(self, folder, *, in_process=False, **backends):
        """A test whose subject is the process, or its environment, turns `in_process` off."""
        self.folder = folder
        self.in_process = in_process
        self.on_kafka = "kafka" in backends
        self.settings = {"data_dir": str(folder / "data"), "web": {"port": free_port()}, **backends}
        self.env = {k: v for k, v in os.environ.items() if not k.startswith("GRIDTIDE_")}
        self.configure()

    def configure(self, **settings):
        self.settings |= settings
        (self.folder / "config.yaml").write_text(yaml.safe_dump(self.settings))

    def open(self):
        """The application, in the test's own process: `async with site.open() as app`."""
        return open_app(load_config(self.folder / "config.yaml"))

    def run(self, *arguments, status=0, stdin=None):
        """In this process if the site allows it, and unless other threads may be doing the same."""
        arguments = list(map(str, arguments))
        if self.in_process and current_thread() is main_thread():
            done = run_in_process(arguments, self.folder, self.env, stdin)
        else:
            options = {"cwd": self.folder, "env": self.env, "capture_output": True, "text": True}
            done = subprocess.run([GRIDTIDE, *arguments], input=stdin, **options)
        assert "Traceback" not in done.stderr, done.stderr
        assert status in (None, done.returncode), done.stderr
        return done

    def json(self, *arguments, **options):
        return json.loads(self.run(*arguments, "--output", "json", **options).stdout)

    def settle(self):
        """On Kafka, commands do not run the consumers themselves."""
        if self.on_kafka:
            self.run("run", "--once", "--only", "usage,health,rank,allocate")

    def ingest(self, *arguments, **options):
        done = self.run("ingest", *arguments, **options)
        self.settle()
        return done

    def events(self, topic):
        lines = self.run("tail", topic, "--from-start", "--no-follow").stdout.splitlines()
        return [json.loads(line) for line in lines]

    def start(self, *arguments):
        with (self.folder / "stderr.log").open("a") as log:
            command = [GRIDTIDE, *map(str, arguments)]
            return subprocess.Popen(command, cwd=self.folder, env=self.env, stderr=log)

    @contextmanager
    def running(self, *arguments):
        """`gridtide run` in the background."""
        process = self.start("run", *arguments)
        try:
            yield process
        finally:
            stop(process)
        assert "Traceback" not in (messages := (self.folder / "stderr.log").read_text()), messages

import re
import signal
import subprocess

import pytest

from testbed.services.mosquitto import Mosquitto
from testbed.services.servers import stop
from testbed.sites import GRIDTIDE


class Agents:
    """Agents that run as a user starts them, with a site's configuration."""

    def __init__(self, site):
        self._site = site
        self.processes = {}

    def start(self, count=1, *options, inside=()):
        """Return the new agents' endpoints."""
        command = [*inside, GRIDTIDE, "nettest", "agent", *(options or ("--port", "0"))]
        site = self._site
        started = [
            subprocess.Popen(
                command, cwd=site.folder, env=site.env, stderr=subprocess.PIPE, text=True
            )
            for _ in range(count)
        ]
        endpoints = []
        for process in started:
            said = process.stderr.readline()
            match = re.fullmatch(r"The agent listens on (\S+)\.\n", said)
            self.processes[match[1] if match else said] = process
            endpoints.append(match[1] if match else None)
        assert all(endpoints), list(self.processes)
        return endpoints

    def close(self):
        for process in self.processes.values():
            process.send_signal(signal.SIGCONT)
            stop(process)
        for process in self.processes.values():
            with process.stderr as messages:
                assert "Traceback" not in (said := messages.read()), said


@pytest.fixture
def agents(site):
    agents = Agents(site)
    yield agents
    agents.close()


@pytest.fixture
def mosquitto(tmp_path):
    broker = Mosquitto(tmp_path)
    yield broker
    broker.stop()

"""A real Mosquitto on loopback, which keeps its sessions on disk."""

import getpass
import subprocess

from paho.mqtt.publish import multiple

from testbed.services.servers import free_port, listening, require, stop, wait_for


class Mosquitto:
    def __init__(self, folder, *lines):
        """`lines` go into its configuration, after the listener."""
        self.port = free_port()
        self.settings = {"host": "127.0.0.1", "port": self.port}
        self._program = require("mosquitto", "mosquitto")
        self._folder = folder
        self.saved = folder / "mosquitto.db"
        configuration = [
            f"user {getpass.getuser()}",
            "persistence true",
            f"persistence_location {folder}/",
            "max_queued_messages 0",
            "set_tcp_nodelay true",
            f"listener {self.port} 127.0.0.1",
            *(lines or ["allow_anonymous true"]),
        ]
        (folder / "mosquitto.conf").write_text("\n".join(configuration) + "\n")
        self.start()

    def start(self):
        with (self._folder / "mosquitto.log").open("a") as log:
            command = [self._program, "-c", self._folder / "mosquitto.conf"]
            self.process = subprocess.Popen(command, stdout=log, stderr=log)
        wait_for(lambda: listening(self.port), "Mosquitto")

    def stop(self):
        stop(self.process)

    def send(self, topic, payloads, *, retain=False, **options):
        """Publish at QoS 1 with paho, and wait for the acknowledgements."""
        messages = [(topic, payload, 1, retain) for payload in payloads]
        multiple(messages, "127.0.0.1", self.port, **options)

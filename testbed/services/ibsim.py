"""ibsim, which answers real MADs for a simulated fabric, and OpenSM on it."""

import os
import re
import subprocess
import uuid
from pathlib import Path

from testbed.services.servers import missing, require, stop, wait_for


class Ibsim:
    def __init__(self, folder, dump):
        """Programs run with `env` are attached to the first node of the ibnetdiscover dump."""
        program = require("ibsim", "ibsim-utils")
        shim = next(Path("/usr/lib").glob("*/umad2sim/libumad2sim.so"), None)
        shim = shim or missing("libumad2sim", "sudo apt-get install libumad2sim0")
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        socket = {"IBSIM_SOCKNAME": f"gridtide-{uuid.uuid4().hex[:12]}"}
        self.env = socket | {"LD_PRELOAD": str(shim)}
        text = Path(dump).read_text()
        ports = [int(count) + 1 for count in re.findall(r"^(?:Switch|Ca|Rt)\s+(\d+)", text, re.M)]
        sizes = ["-N", len(ports) + 8, "-S", text.count("\nSwitch") + 8, "-P", sum(ports) + 64]
        self._log = folder / "ibsim.log"
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [program, "-s", *map(str, sizes), dump],
                cwd=folder,
                env=os.environ | socket,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                bufsize=0,
            )
        self._await_prompt(0)

    def _prompts(self):
        return self._log.read_bytes().count(b"sim> ")

    def _await_prompt(self, seen):
        wait_for(lambda: self.process.poll() is not None or self._prompts() > seen, "ibsim", 300)
        assert self.process.poll() is None, self._log.read_text()[-2000:]

    def console(self, *commands):
        """Such as `Unlink "S-…"[5]`. Each has taken effect when this returns."""
        for command in commands:
            seen = self._prompts()
            self.process.stdin.write(f"{command}\n".encode())
            self._await_prompt(seen)

    def run(self, program, *arguments):
        """What one of the InfiniBand tools prints."""
        package = "opensm" if program == "opensm" else "infiniband-diags"
        places = {"OSM_CACHE_DIR": str(self.folder), "OSM_TMP_DIR": str(self.folder)}
        done = subprocess.run(
            [require(program, package), *map(str, arguments)],
            cwd=self.folder,
            env=os.environ | self.env | places,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
        return done.stdout

    def manage(self, *options):
        """One sweep of OpenSM, which gives out LIDs, sets routes and clears the change hints."""
        self.run("opensm", "--once", "--log_file", self.folder / "opensm.log", *options)

    def stop(self):
        stop(self.process)
        self.process.stdin.close()

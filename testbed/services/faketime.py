"""A wall clock of a process's own, which can jump while the process runs.

Under it `time.sleep` fails with EINVAL; waiting on a lock or in asyncio works.
"""

from pathlib import Path

from testbed.services.servers import missing


class Clock:
    def __init__(self, file):
        library = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)
        self.env = {
            "LD_PRELOAD": str(
                library or missing("libfaketime", "sudo apt-get install libfaketime")
            ),
            "FAKETIME_TIMESTAMP_FILE": str(file),
            "FAKETIME_CACHE_DURATION": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            "FAKETIME_FORCE_MONOTONIC_FIX": "0",
        }
        self._file = file
        self.set_ahead(0)

    def set_ahead(self, seconds):
        """A running process notices within two seconds."""
        written = self._file.with_suffix(".new")
        written.write_text(f"{seconds:+d}\n")
        written.replace(self._file)

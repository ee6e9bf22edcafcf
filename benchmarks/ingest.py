"""Run `gridtide ingest` on a large synthetic file, in a terminal, for its time and memory."""

import argparse
import json
import os
import pty
import re
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from time import monotonic

from benchmarks.job_files import loadleveler_lines, sacct_lines

FILES = {"sacct": sacct_lines, "loadleveler": loadleveler_lines}
LIMIT_MB = 500


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--jobs", type=int, default=5_000_000)
    options.add_argument("--format", choices=FILES, default="sacct")
    given = options.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "jobs")
        with path.open("w") as file:
            file.writelines(FILES[given.format](given.jobs))
        screen, terminal = pty.openpty()
        began = monotonic()
        process = subprocess.Popen(
            [sys.executable, "-m", "pipeline", "ingest", path.name, "--output", "json"],
            cwd=folder,
            env=os.environ | {"TERM": "xterm", "PYTHONPATH": str(Path.cwd())},
            stdout=subprocess.PIPE,
            stderr=terminal,
        )
        os.close(terminal)
        shown = b""
        with suppress(OSError):  # which is how a terminal ends
            while more := os.read(screen, 2**16):
                shown += more
        _, _, used = os.wait4(process.pid, 0)
        seconds = monotonic() - began
        [summary] = json.loads(process.stdout.read())
        size_mb = path.stat().st_size / 1e6
    if summary["records"] != given.jobs:
        raise SystemExit(f"only {summary['records']:,} jobs were loaded")
    peak_mb, cpu_s = used.ru_maxrss * 1024 / 1e6, used.ru_utime + used.ru_stime
    steps = len(set(re.findall(rb"(\d+)%", shown)))
    print(f"{given.jobs:,} jobs, {size_mb:,.0f} MB of {given.format}")
    print(
        f"{seconds:.1f} s, {cpu_s:.1f} CPU-seconds, {given.jobs / cpu_s:,.0f} jobs per CPU-second"
    )
    print(f"peak memory {peak_mb:.0f} MB, {peak_mb / LIMIT_MB:.2f} of the {LIMIT_MB} MB allowed")
    print(f"the progress bar showed {steps} different percentages")


if __name__ == "__main__":
    main()

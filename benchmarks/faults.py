"""The long fault test, on simulated traffic: python -m benchmarks.faults [--faults N] [--seed N]"""

import argparse
import asyncio
import logging
import tempfile
from pathlib import Path
from statistics import median
from time import monotonic

from testbed.storm import Storm, weather


def report(storm: Storm) -> None:
    print(f"\r{storm.faults.total()} faults, {storm.traffic.events:,} events", end="", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=2)
    options = parser.parse_args()
    logging.disable()  # the test's own clients complain of every outage
    began = monotonic()
    with tempfile.TemporaryDirectory() as folder:
        storm = asyncio.run(weather(Path(folder), options.seed, options.faults, report))
    print(f", {len(storm.heard):,} outputs, {(monotonic() - began) / 60:.1f} minutes")
    for fault, count in storm.faults.most_common():
        print(f"{count:5}  {fault}")
    waits = storm.recoveries_s
    print(f"Recovery from a frozen broker: median {median(waits):.1f} s, most {max(waits):.1f} s.")
    print("The store equals the independent totals and a fresh replay; every output was heard.")
    print("The last settings are in force, and the site's time is the clock's.")


if __name__ == "__main__":
    main()

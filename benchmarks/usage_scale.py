"""The `usage` consumer's rate, memory and restart as the store grows, and the reports' times.

Each step publishes a million synthetic events to Kafka and consumes them in a new process.
"""

import argparse
import asyncio
import tempfile
from contextlib import ExitStack
from pathlib import Path

from benchmarks.usage_jobs import consume, gridtide, publish_jobs
from testbed.services.kafka import Kafka
from testbed.services.postgres import Postgres
from testbed.sites import Site

STEP = 1_000_000
REPORTS = (
    "usage --by account --since 2026-01 --until 2026-02",
    "usage --by month",
    "usage --by month,user",
    "usage --by day --since 2026-01 --until 2026-02",
    "jobs --limit 50",
)


def time_reports(site):
    for report in REPORTS:
        costs = [gridtide(site, *report.split()) for _ in range(3)]
        wall_s, cpu_s = min(c.wall_s for c in costs), min(c.cpu_s for c in costs)
        print(f"    {wall_s:.2f} s ({cpu_s:.2f} s of CPU)  gridtide {report}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--millions", type=int, default=10)
    parser.add_argument("--postgresql", action="store_true")
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (folder / "broker").mkdir()
        kafka = Kafka(folder / "broker")
        stack.callback(kafka.stop)
        site = Site(folder, kafka={"bootstrap_servers": kafka.address})
        if options.postgresql:
            server = Postgres()
            stack.callback(server.remove)
            site.configure(store={"url": server.new_database()})
        consume(site)
        rates = []
        print("million jobs  per CPU-second  peak MB  restart s (CPU)")
        for step in range(1, options.millions + 1):
            asyncio.run(publish_jobs(site, (step - 1) * STEP, step * STEP, repeated=0))
            cost, restart = consume(site), consume(site)
            rates.append(STEP / (cost.cpu_s - restart.cpu_s))
            figures = f"{step:12}{rates[-1]:16,.0f}{cost.peak_mb:9,.0f}{restart.wall_s:11.2f}"
            print(f"{figures} ({restart.cpu_s:.2f})", flush=True)
            if step == min(5, options.millions):
                time_reports(site)
        assert site.json("usage")[0]["jobs"] == options.millions * STEP
        print(f"slowest step / fastest step: {min(rates) / max(rates):.2f}")


if __name__ == "__main__":
    main()

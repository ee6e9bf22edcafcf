"""Time every command and route on a synthetic site, and the CPU of its idle pipeline.

python -m benchmarks.whole_site [--jobs 5000000] [--hosts 10000] [--kafka] [--verify]
"""

import argparse
import asyncio
import random
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import httpx

from benchmarks.usage_jobs import CLUSTERS, gridtide, publish_jobs, tree_cpu_s
from gridtide import connect
from gridtide import open as open_site
from pipeline.allocation.events import REQUESTS, Request
from pipeline.nettest.events import SAMPLES, Sample
from pipeline.site.hostlists import fold_hosts
from pipeline.web.board import PANELS
from streams.clock import now_ms
from testbed.fat_tree import FatTree
from testbed.services.kafka import Kafka
from testbed.services.postgres import Postgres
from testbed.services.servers import listening, wait_for
from testbed.sites import Site

IDLE_S = 30
JDL = "Requirements = other.GlueCEInfoTotalCPUs > 8; Rank = other.GlueCEInfoTotalCPUs;"
COMMANDS = [
    *("--help", "config check", "status", "usage", "usage --by account,month"),
    *("usage --by user --since 2026-01 --until 2026-02", "jobs", "jobs --user user599"),
    "jobs --limit 200000 -o csv",
    *("budgets", "rank", "rank job.jdl --explain", "rank --at now"),
    "allocate one --count 4 --cpu 32 --ram 8GiB",
    *("release one", "allocations", "allocations --by-host", "hosts", "alerts", "fabric show"),
    *("fabric changes", "fabric impact", "fabric export --as slurm", "fabric counters"),
    *("nettest report", "dead-letters", "tail alerts --no-follow", "schema"),
]
METHODS = [
    ("usage", {"by": "account,month"}),
    ("jobs", {"limit": 50_000}),
    *((method, {}) for method in ("rank", "hosts", "host_loads", "allocations", "nettest_report")),
]
ROUTES = [
    *("/", "/readyz", "/metrics", "/api/status", "/api/rank?explain=1", "/api/jobs"),
    *("/api/usage?by=account,month", "/api/budgets", "/api/allocations", "/api/hosts"),
    *("/api/hosts/load", "/api/alerts", "/api/fabric", "/api/fabric/changes"),
    *("/api/fabric/impact", "/api/nettest", "/api/dead-letters"),
    *(f"/api/board/{panel}" for panel in PANELS),
]


async def populate(site, jobs, hosts):
    names = [f"n{number:04}" for number in range(1, hosts + 1)]
    cluster = CLUSTERS[0]
    site.configure(
        clusters={cluster: {"hosts": [{"names": fold_hosts(names), "cpu": 64, "ram": "256GiB"}]}},
        allocation={"budgets": [{"account": f"project{n}", "granted": 1e9} for n in range(60)]},
    )
    (site.folder / "job.jdl").write_text(JDL)
    tree = FatTree(hosts)
    (site.folder / "before.txt").write_text(tree.dump())
    tree.unplug("n0007 HCA-1")
    (site.folder / "after.txt").write_text(tree.dump())
    await publish_jobs(site, 0, jobs)
    pick = random.Random(1)
    samples = [
        Sample(source=name, target=other, rtt_us=pick.gauss(2.5, 0.05), at_ms=now_ms())
        for name in names
        for other in pick.sample(names, 8)
    ]
    requests = [Request(id=f"r{n}", cpu=16, count=pick.randint(1, 4)) for n in range(hosts // 2)]
    async with site.open() as app:
        await app.log.publish(SAMPLES.encode(samples), REQUESTS.encode(requests))


def time_command(site, command, runs=3):
    costs = [gridtide(site, *command.split()) for _ in range(runs)]
    best = min(costs, key=lambda cost: cost.wall_s)
    print(f"{best.wall_s:8.2f} s {best.cpu_s:7.2f} s CPU {best.peak_mb:5.0f} MB  {command}")


def time_request(web, method, path, bodies):
    times = []
    for body in bodies:
        began = time.monotonic()
        web.request(method, path, json=body).raise_for_status()
        times.append(1000 * (time.monotonic() - began))
    print(f"{times[0]:8.0f} ms first {min(times[1:]):6.0f} ms again  {method} {path}")


def time_methods(name, python):
    with python:
        for method, arguments in METHODS:
            times = []
            for _ in range(3):
                began = time.monotonic()
                rows = getattr(python, method)(**arguments).to_polars().height
                times.append(1000 * (time.monotonic() - began))
            print(
                f"{times[0]:8.0f} ms first {min(times[1:]):6.0f} ms again  {name}.{method}: {rows}"
            )


def serve(site):
    port = site.settings["web"]["port"]
    with (
        site.running() as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60) as web,
    ):
        wait_for(lambda: listening(port) and web.get("/readyz").is_success, "gridtide")
        time.sleep(5)
        before = tree_cpu_s(process.pid)
        time.sleep(IDLE_S)
        print(f"idle: {100 * (tree_cpu_s(process.pid) - before) / IDLE_S:.2f}% of a core")
        for route in ROUTES:
            time_request(web, "GET", route, [None] * 3)
        time_request(web, "POST", "/api/rank", [{"jdl": JDL}] * 3)
        time_request(
            web, "POST", "/api/allocations", [{"id": f"web{n}", "count": 4} for n in range(5)]
        )
        for command in COMMANDS:
            time_command(site, f"--server {web.base_url} {command.replace('one', 'two')}")
        time_methods("connect()", connect(str(web.base_url)))
        time_methods("open()", open_site(site.folder / "config.yaml"))
        if site.on_kafka:
            for command in COMMANDS:
                time_command(site, command)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=50_000)
    parser.add_argument("--hosts", type=int, default=100)
    parser.add_argument("--kafka", action="store_true", help="with PostgreSQL")
    parser.add_argument("--verify", action="store_true", help="time replay --verify too")
    options = parser.parse_args()
    with ExitStack() as stack:
        site = Site(Path(stack.enter_context(tempfile.TemporaryDirectory())))
        if options.kafka:
            kafka, postgres = Kafka(site.folder), Postgres()
            stack.callback(kafka.stop)
            stack.callback(postgres.remove)
            log = {"bootstrap_servers": kafka.address}
            site = Site(site.folder, kafka=log, store={"url": postgres.new_database()})
        asyncio.run(populate(site, options.jobs, options.hosts))
        for command in (
            "run --once",
            "ingest before.txt --cluster alpha",
            "ingest after.txt --cluster alpha",
            "run --once",
        ):
            time_command(site, command, runs=1)
        for command in () if options.kafka else COMMANDS:
            time_command(site, command)
        serve(site)
        if options.verify:
            time_command(site, "replay --verify", runs=1)


if __name__ == "__main__":
    main()

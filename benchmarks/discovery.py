"""Discovery, counters and a pulled cable on a simulated fat tree, beside the InfiniBand tools.

CPU time is each client's own, without the simulator's. The collector runs with its default
rate cap; the tools have none.
"""

import argparse
import asyncio
import gc
import json
import os
import random
import re
import resource
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from statistics import median

from pipeline.fabric.collector import framed
from pipeline.fabric.settings import Collector
from pipeline.fabric.umad import UmadPort
from pipeline.fabric.watcher import Watcher
from pipeline.health.events import HOST_HEALTH
from tests.discovery.cabling import fat_tree
from tests.services.ibsim import Ibsim
from tests.sites import ROOT, Site


def children_cpu_s(work):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    result = work()
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, result


def collector_steps(mode):
    """Runs attached to the simulator. Each step ends with its reports ready for the pipe."""
    gc.set_threshold(200_000, 20, 20)
    # The simulator carries no traffic, so a threshold below zero stands in for a busy fabric.
    settings = Collector.model_construct(**({"quiet_bytes_per_s": -1e15} if mode == "busy" else {}))
    with closing(UmadPort(settings)) as port:
        watcher = Watcher(settings, "bench", port, port.guids())

        def step(reports):
            cpu_s, wall_s, asked = time.process_time(), time.monotonic(), port.ask([]).asked
            for report in reports():
                framed(report)
            spent = time.process_time() - cpu_s, time.monotonic() - wall_s
            return *spent, port.ask([]).asked - asked

        figures = step(lambda: [watcher.discover()])
        if mode != "discovery":
            step(watcher.count)
            figures = step(watcher.count)
    print(json.dumps(figures))


def in_collector(sim, mode):
    command = [sys.executable, "-m", "benchmarks.discovery", "--inside", mode]
    env = os.environ | sim.env | {"PYTHONPATH": str(ROOT)}
    return json.loads(
        subprocess.run(command, cwd=sim.folder, env=env, capture_output=True, check=True).stdout
    )


def new_site(sim, name):
    (folder := sim.folder / name).mkdir()
    site = Site(folder)
    site.env |= sim.env
    return site


def report(rows):
    """The first row is the peer."""
    peer_s = None
    for name, runs in rows.items():
        cpu_s, wall_s, mads = (column[0] and median(column) for column in zip(*runs, strict=True))
        peer_s = peer_s or cpu_s
        rest = f"{mads:9,.0f} MADs" * bool(mads) + (
            f"  {wall_s:5.1f} s at the cap" if wall_s else ""
        )
        print(
            f"  {name:36} {cpu_s:6.2f} s CPU  {cpu_s / peer_s:5.2f} of the peer {rest}", flush=True
        )


def time_discovery(sim, rounds, adapters):
    rows = defaultdict(list)
    for number in range(rounds):
        for options in ((), ("-o", "8")):
            cpu_s, text = children_cpu_s(lambda o=options: sim.run("ibnetdiscover", "-m", *o))
            mads = int(re.search(r"Total MADs used: (\d+)", text)[1])
            rows[" ".join(["ibnetdiscover", *options])].append((cpu_s, 0, mads))
        rows["collector, one discovery"].append(in_collector(sim, "discovery"))
        site = new_site(sim, f"discover{number}")
        cpu_s, (found,) = children_cpu_s(lambda site=site: site.json("fabric", "discover"))
        assert found["adapters"] == adapters == text.count("\nCa\t")
        assert found["links"] == text.count("\n[") // 2
        rows["fabric discover, start to published"].append((cpu_s, 0, 0))
    report(rows)


def time_counters(sim, rounds, ports):
    rows = defaultdict(list)
    for _ in range(rounds):
        # Without --skip-sl it asks a subnet manager for paths; with none, it reads nothing.
        cpu_s, text = children_cpu_s(lambda: sim.run("ibqueryerrors", "--counters", "--skip-sl"))
        assert text.count("PortXmitData") >= ports
        rows["ibqueryerrors --counters"].append((cpu_s, 0, 0))
        for mode in ("quiet", "busy"):
            rows[f"collector, counters, all ports {mode}"].append(in_collector(sim, mode))
    report(rows)


async def time_pulls(sim, cabling, adapters, pulls):
    """From the simulator's console to `host.health`, with default settings and sweeps going on."""
    site = new_site(sim, "pulls")
    site.configure(fabric={"discovery": True})
    chance, delays_s, statuses = random.Random(1), [], {}
    async with site.open() as app, app.log.reader({(HOST_HEALTH, 0): 0}) as reader:

        async def until(condition):
            async with asyncio.timeout(120):
                while not condition():
                    for chunk in await reader.read(20_000, 0.01):
                        statuses.update(
                            (e.host, e.status) for e in map(HOST_HEALTH.decode, chunk.values)
                        )

        with site.running("--only", "sources,health"):
            await until(lambda: len(statuses) == adapters)
            for leaf in chance.sample(range(1, adapters // 18), pulls):
                await asyncio.sleep(chance.uniform(0.5, 2.5))
                started = time.monotonic()
                sim.console(f"Unlink {cabling.id(f'leaf{leaf}')}[1]")
                await until(lambda leaf=leaf: statuses[f"n{leaf * 18:05}"] == "down")
                delays_s.append(time.monotonic() - started)
    print(
        f"  {pulls} pulled cables: median {median(delays_s):.2f} s, longest {max(delays_s):.2f} s"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--adapters", type=int, nargs="+", default=[2000, 10_000])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--pulls", type=int, default=20)
    parser.add_argument("--discovery-only", action="store_true")
    parser.add_argument("--inside", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.inside:
        return collector_steps(options.inside)
    for adapters in options.adapters:
        cabling = fat_tree(adapters)
        print(f"{adapters:,} adapters, {len(cabling.guids) - adapters:,} switches (simulated)")
        with tempfile.TemporaryDirectory() as folder:
            sim = Ibsim(Path(folder), cabling.write(Path(folder, "fabric.txt")))
            try:
                time_discovery(sim, options.rounds, adapters)
                if not options.discovery_only:
                    sim.manage("--routing_engine", "ftree")
                    time_counters(sim, options.rounds, sum(map(len, cabling.cables.values())))
                    asyncio.run(time_pulls(sim, cabling, adapters, options.pulls))
            finally:
                sim.stop()
    return None


if __name__ == "__main__":
    main()

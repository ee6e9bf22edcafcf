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

from pipeline.fabric.live.collector import framed
from pipeline.fabric.live.umad import UmadPort
from pipeline.fabric.live.watcher import Watcher
from pipeline.fabric.settings import Collector
from pipeline.health.events import HOST_HEALTH
from testbed.cabling import fat_tree
from testbed.services.ibsim import Ibsim
from testbed.sites import ROOT, Site


def children_cpu_s(work, *arguments):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    result = work(*arguments)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, result


def collector_steps():
    """Runs attached to the simulator. Each step ends with its reports ready for the pipe."""
    gc.set_threshold(200_000, 20, 20)
    # The simulator carries no traffic, so a threshold below zero stands in for a busy fabric.
    settings = Collector.model_construct(quiet_bytes_per_s=-1e15)
    with closing(UmadPort(settings)) as port:
        watcher = Watcher(settings, "bench", port, port.guids())

        def step(reports):
            cpu_s, wall_s, asked = time.process_time(), time.monotonic(), port.ask([]).asked
            for report in reports():
                framed(report)
            spent = time.process_time() - cpu_s, time.monotonic() - wall_s
            return *spent, port.ask([]).asked - asked

        discovery = step(lambda: [watcher.discover()])
        step(watcher.count)
        print(json.dumps([discovery, step(watcher.count)]))


def in_collector(sim):
    command = [sys.executable, "-m", "benchmarks.discovery", "--inside"]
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
    """Medians. The first row is the peer, and each ratio is taken within its round."""
    peer = next(iter(rows.values()))
    for name, runs in rows.items():
        cpu_s, wall_s, mads = map(median, zip(*runs, strict=True))
        ratios = [run[0] / theirs[0] for run, theirs in zip(runs, peer, strict=True)]
        ratio = f"{median(ratios):.2f} of the peer ({min(ratios):.2f} to {max(ratios):.2f})"
        rest = f"{mads:9,.0f} MADs" * bool(mads) + f" in {wall_s:.1f} s" * bool(wall_s)
        print(f"  {name:36} {cpu_s:5.2f} s CPU  {ratio} {rest}", flush=True)


def time_sweeps(sim, rounds, adapters):
    walks, sweeps = defaultdict(list), defaultdict(list)
    for number in range(rounds):
        for options in ((), ("-o", "8")):
            cpu_s, dump = children_cpu_s(sim.run, "ibnetdiscover", "-m", *options)
            mads = int(re.search(r"Total MADs used: (\d+)", dump)[1])
            walks[" ".join(["ibnetdiscover", *options])].append((cpu_s, 0, mads))
        walk, sweep = in_collector(sim)
        # Without --skip-sl it asks a subnet manager for paths; with none, it reads nothing.
        cpu_s, listing = children_cpu_s(sim.run, "ibqueryerrors", "--counters", "--skip-sl")
        sweeps["ibqueryerrors --counters"].append((cpu_s, 0, 0))
        sweeps["collector, counters, all ports busy"].append(sweep)
        walks["collector, one discovery"].append(walk)
        cpu_s, (found,) = children_cpu_s(new_site(sim, f"site{number}").json, "fabric", "discover")
        walks["fabric discover, start to published"].append((cpu_s, 0, 0))
        assert found["adapters"] == adapters == dump.count("\nCa\t")
        assert 2 * found["links"] == dump.count("\n[") <= listing.count("PortXmitData")
    report(walks)
    report(sweeps)


async def time_pulls(sim, cabling, adapters, pulls):
    """From the simulator's console to `host.health`, with default settings and sweeps going on."""
    site = new_site(sim, "pulls")
    site.configure(fabric={"discovery": True})
    chance, delays_s, statuses = random.Random(1), [], {}
    async with site.open() as app, app.log.reader({(HOST_HEALTH, 0): 0}) as reader:

        async def until(condition):
            async with asyncio.timeout(120):
                while not condition():
                    for records in await reader.read(20_000, 0.01):
                        statuses.update(
                            (e.host, e.status) for e in map(HOST_HEALTH.decode, records.values)
                        )

        with site.running("--only", "sources,health"):
            await until(lambda: len(statuses) == adapters)
            for leaf in chance.sample(range(1, adapters // 18), pulls):
                await asyncio.sleep(chance.uniform(0.2, 1.2))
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
    parser.add_argument("--pulls", type=int, default=12)
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.inside:
        return collector_steps()
    for adapters in options.adapters:
        cabling = fat_tree(adapters)
        print(f"{adapters:,} adapters, {len(cabling.guids) - adapters:,} switches (simulated)")
        with tempfile.TemporaryDirectory() as folder:
            sim = Ibsim(Path(folder), cabling.write(Path(folder, "fabric.txt")))
            try:
                sim.manage("--routing_engine", "ftree")
                time_sweeps(sim, options.rounds, adapters)
                asyncio.run(time_pulls(sim, cabling, adapters, options.pulls))
            finally:
                sim.stop()
    return None


if __name__ == "__main__":
    main()

"""Leaf switches that a job spans: the default policy against Slurm's tree rule, on a real fabric.

The jobs are synthetic, and take whole hosts. The tree is the one that `host.health` reports.
"""

import argparse
import random
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

from pipeline.allocation.ledger.host_arrays import HostArrays
from pipeline.allocation.placement.policies import Demand, place
from pipeline.health.events import HostHealth
from testbed.sites import Site

WHOLE, NOTHING = (1, 0, 1, 0), (0, 0, 0, 0)


def hosts_in(dump):
    with TemporaryDirectory() as folder:
        site = Site(Path(folder))
        site.ingest(dump.resolve())
        events = map(HostHealth.model_validate, site.events("host.health"))
        return {event.host: event for event in events if event.switches}


def slurm_tree(hosts, free, count):
    """The lowest switch with room, the tightest among those; then best-fit over its leaves."""
    for level in range(max(len(health.switches) for health in hosts.values()) + 1):
        under = defaultdict(list)
        for host in sorted(free):
            under[tuple(hosts[host].switches[level : level + 1])].append(host)
        if enough := [names for names in under.values() if len(names) >= count]:
            break
    leaves = defaultdict(list)
    for host in min(enough, key=len):
        leaves[hosts[host].switches[0]].append(host)
    chosen, left = [], list(leaves.values())
    while rest := count - len(chosen):
        fitting = [names for names in left if len(names) >= rest]
        left.remove(leaf := min(fitting, key=len) if fitting else max(left, key=len))
        chosen += leaf[:rest]
    return chosen


def default_policy(hosts):
    pool = HostArrays(dict.fromkeys(hosts, WHOLE))
    for at, name in enumerate(pool.names):
        pool.set_state(at, True, hosts[name].model_copy(update={"status": "healthy"}))

    def choose(_hosts, free, count):
        for at, name in enumerate(pool.names):
            pool.set_free(at, WHOLE if name in free else NOTHING)
        return [pool.names[at] for at in place(pool, pool.free, pool.open, Demand(WHOLE, count))]

    return choose


def spans(hosts, rules, jobs, load, seed):
    """Each job's leaves under each rule, given the free hosts that the first rule has left."""
    chance, free, running, found = random.Random(seed), set(hosts), [], []
    for _ in range(jobs):
        count = round(2 ** chance.uniform(1, 7))
        while len(free) - count < len(hosts) * (1 - load):
            free.update(running.pop(chance.randrange(len(running))))
        choices = [rule(hosts, free, count) for rule in rules]
        assert all(len(free.intersection(chosen)) == count for chosen in choices)
        found.append([len({hosts[host].switches[0] for host in chosen}) for chosen in choices])
        running.append(choices[0])
        free -= set(choices[0])
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dump", type=Path, default="../shared/data/fabric/selene-compute.txt")
    parser.add_argument("--jobs", type=int, default=5000)
    parser.add_argument("--load", type=float, default=0.9)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    hosts = hosts_in(options.dump)
    rule, run = default_policy(hosts), (options.jobs, options.load, options.seed)
    both = spans(hosts, [rule, slurm_tree], *run)
    ours = sum(leaves for leaves, _ in both) / options.jobs
    slurms = sum(leaves for (leaves,) in spans(hosts, [slurm_tree], *run)) / options.jobs
    leaves = {health.switches[0] for health in hosts.values()}
    print(
        f"{len(hosts):,} hosts under {len(leaves)} leaves, {options.jobs:,} jobs of 2 to 128 hosts"
    )
    print(
        f"leaves for each job: default {ours:.3f}, Slurm's rule {slurms:.3f}: {ours / slurms:.3f}"
    )
    fewer, more = sum(a < b for a, b in both), sum(a > b for a, b in both)
    print(f"given the same free hosts, the default spans fewer in {fewer} jobs and more in {more}")


if __name__ == "__main__":
    main()

"""How many tasks each policy rejects near full load, on synthetic sites and tasks."""

import argparse
import heapq
import random

import numpy as np

from pipeline.allocation.ledger.host_arrays import HostArrays
from pipeline.allocation.placement.policies import POLICIES, Demand, place

GIB = 2**30

# Cores, GiB of RAM and GPUs, each with its share of the hosts or of the tasks.
GPU_HOSTS = {
    (96, 384, 8): 35,
    (64, 256, 2): 25,
    (128, 768, 8): 10,
    (96, 512, 0): 20,
    (32, 256, 0): 10,
}
GPU_TASKS = {
    (4, 16, 1): 20,
    (8, 32, 1): 25,
    (12, 48, 1): 20,
    (16, 64, 2): 6,
    (32, 192, 4): 2,
    (64, 256, 8): 1,
}
SITES = {
    "GPU and CPU hosts, few CPU tasks": (
        GPU_HOSTS,
        GPU_TASKS | {(8, 32, 0): 8, (16, 64, 0): 10, (32, 128, 0): 8},
    ),
    "GPU and CPU hosts, many CPU tasks": (
        GPU_HOSTS,
        GPU_TASKS | {(8, 32, 0): 15, (16, 64, 0): 20, (32, 128, 0): 12},
    ),
    "thin and fat hosts": (
        {(128, 256, 0): 50, (64, 512, 0): 30, (48, 1024, 0): 20},
        {(1, 2, 0): 20, (8, 8, 0): 25, (16, 32, 0): 15, (4, 32, 0): 20, (2, 64, 0): 12}
        | {(8, 128, 0): 6, (32, 64, 0): 2},
    ),
    "identical hosts": (
        {(64, 256, 0): 1},
        {(1, 4, 0): 30, (4, 8, 0): 25, (8, 48, 0): 20, (16, 64, 0): 15, (32, 128, 0): 7}
        | {(64, 256, 0): 3},
    ),
}


def drawn(chance, shares):
    [(cores, ram, gpus)] = chance.choices(list(shares), list(shares.values()))
    return ram * GIB, 0, cores * 1000, gpus


def workload(site, hosts, load, turnovers, seed):
    """Hosts, and tasks that fill them to `load` in the scarcest resource.

    After that, each task that would pass that load first ends others, chosen at random.
    """
    chance = random.Random(seed)
    capacities = {f"n{n}": drawn(chance, site[0]) for n in range(hosts)}
    limit = np.sum(list(capacities.values()), axis=0) * load
    steps, running, offered, first_full = [], [], np.zeros(4), None
    while first_full is None or len(steps) < first_full * (1 + turnovers):
        need, ended = drawn(chance, site[1]), []
        offered += need
        while (offered > limit).any():
            first_full = first_full or len(steps)
            _, task, freed = heapq.heappop(running)
            offered -= freed
            ended.append(task)
        heapq.heappush(running, (len(steps) + chance.expovariate(1) * hosts * 10, len(steps), need))
        steps.append((ended, need))
    return capacities, steps


def rejected(policy, capacities, steps):
    pool = HostArrays(capacities)
    for at in range(len(pool.names)):
        pool.set_free(at, pool.capacity[:, at].tolist())
    where, count = {}, 0
    for task, (ended, need) in enumerate(steps):
        for at, freed in filter(None, (where.pop(old, None) for old in ended)):
            pool.set_free(at, (pool.free[:, at] + freed).tolist())
        if plan := place(pool, pool.free, pool.open, Demand(need, 1, policy, task)):
            [at] = plan
            pool.set_free(at, (pool.free[:, at] - need).tolist())
            where[task] = at, need
        else:
            count += 1
    assert (pool.free >= 0).all()
    return count


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hosts", type=int, default=1000)
    parser.add_argument("--load", type=float, default=0.97)
    parser.add_argument("--turnovers", type=float, default=1, help="0: tasks only arrive")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    policies = [policy for policy in POLICIES if policy != "data-locality"]
    for name, site in SITES.items():
        runs = [
            workload(site, options.hosts, options.load, options.turnovers, seed)
            for seed in range(options.seeds)
        ]
        counts = {policy: sum(rejected(policy, *run) for run in runs) for policy in policies}
        print(f"{name}: of {sum(len(steps) for _, steps in runs):,} tasks, rejected")
        print("  " + ", ".join(f"{policy} {count:,}" for policy, count in counts.items()))
        if counts["first-fit"]:
            print(f"  aligned / first-fit: {counts['aligned'] / counts['first-fit']:.2f}")


if __name__ == "__main__":
    main()

"""How far each host is from the hosts that hold a job's data."""

from collections.abc import Sequence

import numpy as np

from pipeline.allocation.pool import HostArrays, IntArray, Scores, beside


def by_distance(
    pool: HostArrays, hosts: IntArray, near: Sequence[str], data_bytes: int
) -> IntArray:
    """Sort hosts by their measured time to fetch the data from the closest holder.

    Those never measured against a holder follow: first by the lowest switch that they share
    with one, then by their own usual latency and bandwidth.
    """
    usual, paths_to = pool.measurements
    paths = np.array([path for name in near for path in paths_to.get(name, ())], float)
    holders = [pool.column[name] for name in near if name in pool.column]
    fetch_s, usual_s = (_fetch_s(pool, some, data_bytes) for some in (paths, usual))
    fetch_s[holders] = -1
    apart = np.sum([~beside(level, holders) for level in pool.tree], axis=0)
    return hosts[np.lexsort((usual_s[hosts], apart[hosts], fetch_s[hosts]))]


def _fetch_s(pool: HostArrays, paths: Scores, data_bytes: int) -> Scores:
    """Each host's least round trip and transfer. Infinite if what matters was not measured."""
    hosts, rtt_us, bandwidth = paths.reshape(-1, 3).T
    seconds = rtt_us / 1e6
    if data_bytes:
        seconds = np.nan_to_num(seconds) + data_bytes / np.maximum(bandwidth, 1e-9)
    least = np.full(len(pool.names), np.inf)
    np.fmin.at(least, hosts.astype(np.int64), seconds)
    return least

"""How far each host is from the hosts that hold a job's data."""

from collections.abc import Sequence

import numpy as np

from pipeline.allocation.pool import Ints, Pool
from pipeline.health.events import HostHealth, Neighbour


def by_distance(pool: Pool, hosts: Ints, near: Sequence[str], data_bytes: int) -> Ints:
    """Sort hosts by their measured time to fetch the data from the closest holder.

    Those never measured against a holder follow: first by the lowest switch that they share
    with one, then by their own usual latency and bandwidth.
    """
    holders = [pool.column[name] for name in near if name in pool.column]
    fetch_s = np.full(len(pool.names), np.inf)
    usual_s = fetch_s.copy()
    wanted = set(near)
    for name, health in pool.health.items():
        at = pool.column[name]
        usual_s[at] = _fetch_s(health, data_bytes)
        for other in health.nearest:
            if other.host in wanted:
                fetch_s[at] = min(fetch_s[at], _fetch_s(other, data_bytes))
            if name in wanted and (there := pool.column.get(other.host)) is not None:
                fetch_s[there] = min(fetch_s[there], _fetch_s(other, data_bytes))
    fetch_s[holders] = -1
    apart = np.zeros(len(pool.names), np.int64)
    for level in pool.tree:
        apart += ~np.isin(level, level[holders])
    return hosts[np.lexsort((usual_s[hosts], apart[hosts], fetch_s[hosts]))]


def _fetch_s(path: HostHealth | Neighbour, data_bytes: int) -> float:
    """A round trip and the transfer. Infinite if what matters for it was not measured."""
    if not data_bytes:
        return np.inf if path.rtt_us is None else path.rtt_us / 1e6
    if not path.bandwidth_bytes_per_s:
        return np.inf
    return (path.rtt_us or 0) / 1e6 + data_bytes / path.bandwidth_bytes_per_s

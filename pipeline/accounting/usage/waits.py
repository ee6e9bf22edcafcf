"""Histograms of waits, as hexadecimal text. Joining two texts merges their histograms.

An entry is a bucket and a count, which is negative for jobs that are taken back. Buckets are one
second wide at first and then widen by a twelfth, so a percentile is off by about 4% at most.
"""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

BUCKETS = 256
FLOORS_S = np.array(list(accumulate(range(1, BUCKETS), lambda s, _: s + s // 12 + 1, initial=0)))

_MIDDLES_S = (FLOORS_S + np.append(FLOORS_S[1:] - 1, FLOORS_S[-1])) / 2
_ENTRY = np.dtype([("bucket", "u1"), ("count", ">i4")])
_ENTRY_CHARS = 2 * _ENTRY.itemsize


def entry(bucket: int, count: int) -> str:
    return np.array((bucket, count), _ENTRY).tobytes().hex()


def compact(histograms: Sequence[str]) -> list[str]:
    """Rewrite each with one entry for every bucket that is not empty, in order."""
    entries = np.frombuffer(bytes.fromhex("".join(histograms)), _ENTRY)
    sizes = np.fromiter(map(len, histograms), np.int64) // _ENTRY_CHARS
    owners = np.repeat(np.arange(len(histograms)), sizes)
    cells, cell_of = np.unique(owners * BUCKETS + entries["bucket"], return_inverse=True)
    counts = np.bincount(cell_of, entries["count"])
    cells, counts = cells[counts != 0], counts[counts != 0]
    merged = np.empty(len(cells), _ENTRY)
    merged["bucket"], merged["count"] = cells % BUCKETS, counts
    text = merged.tobytes().hex()
    cuts = np.searchsorted(cells, np.arange(len(histograms) + 1) * BUCKETS) * _ENTRY_CHARS
    return [text[start:end] for start, end in pairwise(cuts.tolist())]


def percentiles(histogram: str, percents: Sequence[int]) -> list[float | None]:
    """For each, the shortest wait that this share of the jobs did not exceed."""
    if not histogram:
        return [None] * len(percents)
    entries = np.frombuffer(bytes.fromhex(histogram), _ENTRY)
    running = np.bincount(entries["bucket"], entries["count"]).cumsum()
    ranks = [running[-1] * percent / 100 for percent in percents]
    return list(_MIDDLES_S[running.searchsorted(ranks)].tolist())

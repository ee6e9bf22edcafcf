"""`pack` against the known optima, and the best published heuristics, of Vectorpack's instances."""

import argparse
import csv
from collections import defaultdict
from pathlib import Path
from statistics import mean
from time import process_time

from pipeline.allocation.packing.files import read_problem
from pipeline.allocation.packing.solve import pack


def excess(folder, row, seconds):
    """The share of bins over the optimum or bound: ours, and the published heuristics' best."""
    sizes, capacity = read_problem((folder / row["set"] / f"{row['instance']}.vbp").read_bytes())
    bins, bound = pack(sizes, capacity, seconds, process_time)
    assert sorted(item for items in bins for item in items) == list(range(len(sizes)))
    assert all((sizes[items].sum(axis=0) <= capacity).all() for items in bins)
    assert bound <= int(row["optimum"] or len(bins))
    best = int(row["optimum"] or row["lower_bound"])
    return len(bins) / best - 1, int(row["best_published_heuristic"]) / best - 1


def report(title, folder, rows, seconds):
    by_set = defaultdict(list)
    for row in rows:
        by_set[row["set"]].append(excess(folder, row, seconds))
    by_set["all"] = [pair for pairs in by_set.values() for pair in pairs]
    print(f"{title}, {seconds:g} CPU-seconds each")
    for name, pairs in by_set.items():
        ours, published = map(mean, zip(*pairs, strict=True))
        print(f"  {name:10} {len(pairs):4} instances  pack {ours:6.2%}  published {published:6.2%}")
    if ours:
        print(f"  the published heuristics waste {published / ours:.1f} times as many bins")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data/packing"))
    parser.add_argument("--small-seconds", type=float, default=1)
    parser.add_argument("--large-seconds", type=float, default=5)
    parser.add_argument("--every", type=int, default=2, help="take every n-th large instance")
    options = parser.parse_args()
    rows = list(csv.DictReader((options.data / "known.csv").read_text().splitlines()))
    items = [int(row["instance"].split("_")[1]) for row in rows]
    small = [row for row, n in zip(rows, items, strict=True) if n <= 120 and row["optimum"]]
    large = [row for row, n in zip(rows, items, strict=True) if n >= 500][:: options.every]
    report("Up to 120 items, over the optimum", options.data, small, options.small_seconds)
    report("500 items, over the optimum or bound", options.data, large, options.large_seconds)


if __name__ == "__main__":
    main()

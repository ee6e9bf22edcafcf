"""Matches and ranks jobs on synthetic CEs: gridtide's matchmaker beside HTCondor's `classad2`.

Before every query 1% of the CEs publish new state, and that is timed too. Queries take turns among
several jobs. Both sides give the same list of ids and ranks, best first, which is checked.
"""

import argparse
import json
import random
import time
from typing import Any

import classad2

from pipeline.classad.table import AdTable
from pipeline.ranking.jdl.parser import parse_jdl
from pipeline.ranking.match.matchmaker import match

VOS = ["cms", "atlas", "alice", "lhcb", "dteam", "biomed"]
TAGS = [f"VO-app-{number}" for number in range(20)]
JOBS = [
    (
        "cms",
        "other.GlueHostMainMemoryRAMSize >= 4096 && other.GlueCEPolicyMaxWallClockTime > 720"
        ' && Member("VO-app-3", other.GlueHostApplicationSoftwareRunTimeEnvironment)',
        "-other.GlueCEStateEstimatedResponseTime",
    ),
    (
        "atlas",
        '!RegExp("site1[0-9]+", other.GlueCEUniqueID) && other.GlueCEInfoTotalCPUs >= 64'
        ' && (other.GlueCEInfoLRMSType == "slurm" || other.GlueCEInfoLRMSType == "pbs")',
        "other.GlueCEStateWaitingJobs == 0 ? other.GlueCEStateFreeJobSlots"
        " : -other.GlueCEStateWaitingJobs",
    ),
    (
        "dteam",
        "other.GlueCEStateFreeJobSlots > 0 && other.GlueCEStateWaitingJobs < 400"
        " && other.GlueHostMainMemoryRAMSize >= 2048",
        "real(other.GlueCEStateFreeJobSlots) / other.GlueCEInfoTotalCPUs",
    ),
]
# What gridtide adds to every job, written out for classad2.
DEFAULTS = (
    'other.GlueCEStateStatus == "Production"'
    ' && Member("VO:{vo}", other.GlueCEAccessControlBaseRule) && {own}'
    " && (other.GlueCEPolicyMaxTotalJobs == 0"
    " || other.GlueCEStateTotalJobs < other.GlueCEPolicyMaxTotalJobs)"
)

Ad = dict[str, Any]


def state(rng: random.Random) -> Ad:
    return {
        "GlueCEStateStatus": "Production" if rng.random() < 0.9 else "Draining",
        "GlueCEStateEstimatedResponseTime": rng.choice([0, rng.randrange(100_000)]),
        "GlueCEStateFreeJobSlots": rng.randrange(200),
        "GlueCEStateWaitingJobs": rng.choice([0, rng.randrange(500)]),
        "GlueCEStateTotalJobs": rng.randrange(5000),
    }


def synthetic_ce(rng: random.Random, name: str) -> Ad:
    ad = {
        "GlueCEUniqueID": name,
        "GlueCEInfoLRMSType": rng.choice(["slurm", "pbs", "condor", "lsf"]),
        "GlueCEInfoTotalCPUs": 2 ** rng.randrange(4, 14),
        "GlueCEPolicyMaxTotalJobs": rng.choice([0, 4000, 10_000]),
        "GlueCEPolicyMaxWallClockTime": rng.choice([60, 1440, 2880, 4320]),
        "GlueHostMainMemoryRAMSize": 2 ** rng.randrange(10, 18),
        "GlueCEAccessControlBaseRule": [f"VO:{vo}" for vo in rng.sample(VOS, 4)],
        "GlueHostApplicationSoftwareRunTimeEnvironment": rng.sample(TAGS, 12),
        **state(rng),
    }
    if rng.random() < 0.03:
        del ad["GlueHostMainMemoryRAMSize"]
    return ad


class Gridtide:
    def __init__(self, ads: dict[str, Ad]) -> None:
        self.table = AdTable()
        for name, ad in ads.items():
            self.table.put(name, [ad])
        self.jobs = [
            parse_jdl(f"Requirements = {own}; Rank = {rank};", vo=vo)[0] for vo, own, rank in JOBS
        ]

    def query(self, job: int, updates: dict[str, Ad]) -> tuple[list[str], list[float]]:
        for name, ad in updates.items():
            if "GlueCEUniqueID" in ad:
                self.table.put(name, [ad])
            else:
                self.table.update(name, ad)
        matches = match(self.jobs[job], self.table)
        return matches.ces, matches.ranks


class Classad2:
    def __init__(self, ads: dict[str, Ad]) -> None:
        self.ads = {name: classad2.ClassAd(ads[name]) for name in sorted(ads)}
        self.jobs = [
            classad2.ClassAd(f"[Requirements = {DEFAULTS.format(vo=vo, own=own)}; Rank = {rank}]")
            for vo, own, rank in JOBS
        ]

    def query(self, job: int, updates: dict[str, Ad]) -> tuple[list[str], list[float]]:
        for name, changes in updates.items():
            self.ads[name].update(changes)
        ad = self.jobs[job]
        requirements, rank = ad.lookup("Requirements").eval, ad.lookup("Rank").eval
        ranks = {
            name: rank(ad, ce) for name, ce in self.ads.items() if requirements(ad, ce) is True
        }
        best = sorted(ranks, key=ranks.__getitem__, reverse=True)
        return best, [ranks[name] for name in best]


def measure(size: int, queries: int, seed: int, whole: bool) -> None:
    rng = random.Random(seed)
    names = [f"ce{number}.site{number // 4}.example.org:8443/queue" for number in range(size)]
    ads = {name: synthetic_ce(rng, name) for name in names}
    sides = Gridtide(ads), Classad2(ads)
    first_s, later_s, matched = [0.0, 0.0], [0.0, 0.0], 0
    for query in range(len(JOBS) + queries):
        updates = {name: state(rng) for name in rng.sample(names, max(1, size // 100))}
        if whole:
            updates = json.loads(json.dumps({name: ads[name] | updates[name] for name in updates}))
        answers = []
        for at, side in enumerate(sides):
            started = time.process_time()
            answers.append(side.query(query % len(JOBS), updates))
            (first_s if query < len(JOBS) else later_s)[at] += time.process_time() - started
        assert answers[0] == answers[1], "the two sides disagree"
        matched += len(answers[0][0])
    ours, theirs = (seconds / queries * 1e3 for seconds in later_s)
    print(
        f"{size:>7,} {matched / (len(JOBS) + queries) / size:>7.0%} {ours:>11.3f} {theirs:>11.3f}"
        f" {theirs / ours:>7.1f} {first_s[1] / first_s[0]:>18.1f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ces", type=int, nargs="+", default=[100, 1000, 10_000])
    parser.add_argument("--queries", type=int, default=90)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    Gridtide({"ce": synthetic_ce(random.Random(0), "ce")}).query(0, {})  # Imports are not timed.
    for whole in (False, True):
        print("CPU time of a query, with updates of", "whole ads" if whole else "five attributes")
        print("    CEs matched gridtide ms classad2 ms   ratio ratio, first query")
        for size in options.ces:
            measure(size, options.queries, options.seed, whole)


if __name__ == "__main__":
    main()

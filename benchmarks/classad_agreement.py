"""Count the generated expressions on which gridtide and HTCondor's `classad2` differ."""

import argparse
import sys
from collections import Counter

from testbed.classad_oracle import compare


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--expressions", type=int, default=100_000)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    kinds: Counter[str] = Counter()
    differences = {}
    for text, job, ad, ours, theirs in compare(options.expressions, options.seed):
        kinds[theirs.split()[0]] += 1
        if ours != theirs:
            differences[text] = f"{text}\n  job {job}\n  ad {ad}\n  ours {ours}, classad2 {theirs}"
    for text in sorted(differences, key=len)[:20]:
        print(differences[text])
    print(f"{options.expressions:,} expressions, {kinds.total():,} values compared")
    print(", ".join(f"{kind} {n / kinds.total():.0%}" for kind, n in kinds.most_common()))
    print(f"{len(differences):,} expressions differ")
    sys.exit(bool(differences))


if __name__ == "__main__":
    main()

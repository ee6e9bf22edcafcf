"""Which pairs to test, and which to test again."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from math import inf
from statistics import median_low
from typing import TypeVar

from pipeline.nettest.events import Sample

T = TypeVar("T")

MIN_ROUNDS = 4
RETEST_ABOVE = 1.3
MAX_RETESTS = 32
MAX_RETESTS_PER_AGENT = 4


def rounds(hosts: Sequence[T], max_pairs: int) -> list[list[tuple[T, T]]]:
    """Rounds of disjoint pairs, by the circle method: N − 1 of them, or N if N is odd.

    If both ways of every pair come to more than `max_pairs`, evenly spread rounds are taken. They
    are the same each time, so that each sweep replaces the last one's results.
    """
    if len(hosts) < 2:
        return []
    circle = len(hosts) - 1 + len(hosts) % 2
    count = min(circle, max(MIN_ROUNDS, max_pairs // (len(hosts) // 2 * 2)))
    plan = []
    for turn in (number * circle // count for number in range(count)):
        seats = [((turn + k) % circle, (turn - k) % circle) for k in range(1, circle // 2 + 1)]
        if circle < len(hosts):
            seats.append((turn, circle))
        plan.append([(hosts[one], hosts[other]) for one, other in seats])
    return plan


def slowness(sample: Sample) -> float:
    """Seconds for each byte."""
    return 1 / sample.bandwidth_bytes_per_s if sample.bandwidth_bytes_per_s else inf


def worth_retesting(samples: Sequence[Sample]) -> list[int]:
    """The positions of the slowest samples. One slow host does not use up all the retests."""
    alike = defaultdict(list)
    for at, sample in enumerate(samples):
        if sample.timed_out or not sample.error:
            alike[sample.transport, sample.test, sample.size_bytes].append(at)
    suspects = []
    for positions in alike.values():
        usual = median_low(slowness(samples[at]) for at in positions)
        ratios = ((slowness(samples[at]) / usual, at) for at in positions)
        suspects += [(ratio, at) for ratio, at in ratios if ratio > RETEST_ABOVE]
    chosen: list[int] = []
    turns: Counter[str | None] = Counter()
    for _, at in sorted(suspects, reverse=True):
        ends = samples[at].source, samples[at].target
        if len(chosen) < MAX_RETESTS and max(turns[end] for end in ends) < MAX_RETESTS_PER_AGENT:
            chosen.append(at)
            turns.update(ends)
    return chosen

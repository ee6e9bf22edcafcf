import heapq
import random

import numpy as np

from pipeline.ranking.waits.history import CAPACITY, WaitHistory
from testbed.sites import public_data
from testbed.traces import EPOCH_S, Job, predictions, read_trace


def first_come_first_served(count, processors):
    """A synthetic trace of a busy machine that does no backfilling."""
    dice, jobs, running = random.Random(5), [], []
    at = start = EPOCH_S
    free = processors
    for _ in range(count):
        at += round(dice.expovariate(1 / 450))
        cpus, limit_s = dice.choice([1, 4, 16, 32]), dice.choice([1800, 7200])
        start = max(start, at)
        while free < cpus or (running and running[0][0] <= start):
            ended, freed = heapq.heappop(running)
            start, free = max(start, ended), free + freed
        jobs.append(Job(at, start, start + dice.randrange(1, limit_s), cpus, limit_s))
        heapq.heappush(running, (jobs[-1].ended, cpus))
        free -= cpus
    return jobs


def scores(jobs, processors, warm_up):
    waits, bounds = predictions(jobs, processors)[:, warm_up:]
    actual = np.array([job.started - job.submitted for job in jobs[warm_up:]])
    return np.abs(waits - actual).mean() / actual.mean(), (actual <= bounds).mean()


def test_waits_are_learned_under_another_scheduler_and_the_bound_covers_nine_in_ten():
    error, covered = scores(first_come_first_served(3000, 96), 96, 1000)
    assert error < 0.7
    assert 0.87 <= covered <= 0.95


def test_the_start_of_a_real_trace_is_predicted_better_than_by_zero():
    jobs, processors = read_trace(public_data("accounting/swf/KTH-SP2-1996-2.1-cln.swf.gz"))
    error, covered = scores(jobs[:5000], processors, 2000)
    assert error < 0.85
    assert 0.87 <= covered <= 0.95


def test_a_prediction_does_not_depend_on_what_happens_after_it():
    jobs = first_come_first_served(400, 64)
    now = jobs[300].submitted

    def later(at):
        return at + 5000 if at >= now else at

    other = [job._replace(started=later(job.started), ended=later(job.ended)) for job in jobs]
    ours, theirs = predictions(jobs, 64), predictions(other, 64)
    assert (ours[:, :301] == theirs[:, :301]).all()
    assert (ours != theirs).any()


def test_precedents_survive_storage_after_the_oldest_are_overwritten():
    dice, kept, blocks = random.Random(1), WaitHistory((10, 3)), {}
    for number in range(CAPACITY + 100):
        changed = kept.add(number, (dice.randrange(50), dice.randrange(50)))
        blocks[changed] = kept.block(changed)
    restored = WaitHistory((10, 3))
    for number, block in sorted(blocks.items(), reverse=True):
        restored.restore(number, block)
    assert list(restored.nearest((7, 7), 60)) == list(kept.nearest((7, 7), 60))
    assert restored.nearest((7, 7), CAPACITY).min() == 100

"""Whatever the traffic, a view is the same kept in memory, reloaded, or following the store."""

import random
from contextlib import closing

import pytest
import sqlalchemy as sa

from pipeline.accounting.events import USAGE
from pipeline.app.migrations import MIGRATIONS
from pipeline.health.events import HOST_HEALTH
from pipeline.ranking.events import CE_STATE, RANKINGS
from pipeline.ranking.ranker import Ranker
from pipeline.ranking.state.records import VIEW
from pipeline.site.events import ALLOCATIONS
from streams.deadletters import DEAD_LETTERS
from streams.settings import StoreSettings
from streams.store.database import Store
from streams.store.state import ReadCache
from tests.ranking.rig import Rig, cluster, finished, hosts, jobs

EVERYTHING = """Rank = (other.PredictedWaitBoundSeconds ?: 0) + (other.RecentFailureRate ?: 0)
    + (other.LatencyMicroseconds ?: 0) + other.DataAgeSeconds + (other.GlueCEStateFreeCPUs ?: 0)
    + (other.GlueCEStateTotalJobs ?: 0);"""
SETTINGS = {
    "clusters": {
        "alpha": cluster(),
        "beta": cluster(queues={"a": {"ce": "ce0", "hosts": "n[3-6]"}, "b": {}}),
        "gamma": {"queues": {"a": {"ce": "ce1"}}},
    },
    "ranking": {"profiles": {"all": {"jdl": EVERYTHING, "vo": "cms"}}},
}


def traffic(dice, now_ms):
    """One batch of synthetic events, with now and then the largest value that is allowed."""
    pick = dice.choice

    def some(make, most=3):
        return [make() for _ in range(dice.randrange(most))]

    def usual(value, extreme):
        return extreme if dice.random() < 0.03 else value

    def where():
        return pick(["alpha", "alpha", "beta", "gamma", "delta"])

    def host():
        return f"n{dice.randrange(1, 7)}"

    def how():
        live = {"source": "live", "silent_after_s": 120, "at_ms": usual(now_ms, 7 * 10**12)}
        return pick([{}, live, live]) | {"removed": dice.random() < 0.05}

    def ce():
        tie = pick([{}, {"cluster": where(), "queue": pick([None, "a", "c"])}])
        figure = pick([None, 444444, dice.randrange(100)])
        return {"ce": f"ce{dice.randrange(4)}", "response_time_s": figure} | tie | how()

    def report():
        state = {"used_cpus": dice.randrange(9), "closed": pick([None, None, "drain"])}
        return {
            "name": host(),
            "cpus": pick([8, 8, None]),
            "queues": pick([[], ["a"], ["a", "b"]]),
        } | state

    def job():
        return {
            "job_id": str(dice.randrange(40)),
            "state": pick(["running", "running", "waiting", "held"]),
            "queue": pick([None, "a", "a", "a,b", "c"]),
            "submitted_ms": usual(now_ms - 20_000, None),
            "started_ms": usual(now_ms - dice.randrange(20_000), 7 * 10**12),
            "requested_wall_s": usual(pick([None, 600]), 3 * 10**8),
            "cpus": usual(dice.randrange(4), 10**8),
            "tasks": usual(1, 10**7),
            "hosts": pick([None, host(), "n[1-2]"]),
            "allocation_id": pick([None, None, str(dice.randrange(4))]),
        }

    def listing():
        part = {"cluster": where(), "changes_only": dice.random() < 0.4} | how()
        return pick([hosts(*some(report, 6), **part), *[jobs(*some(job, 15), **part)] * 3])

    version = now_ms // 1000 + dice.randrange(-200, 0)

    def health():
        state = {"status": pick(["healthy", "degraded", "down"]), "rtt_us": dice.random()}
        return {"cluster": where(), "host": host(), "version": version} | state

    def allocation():
        name, ce = pick([("alpha", "alpha"), ("alpha", "alpha/a"), ("beta", "ce0")])
        size = {"count": usual(2, 10**6), "cpu": usual(1.5, 10**5), "wall_s": usual(None, 10**9)}
        state = {"status": pick(["placed", "placed", "released"]), "ce": ce, "cluster": name}
        return {"id": str(dice.randrange(4)), "version": version, "at_ms": now_ms} | state | size

    def accounted():
        waits = some(lambda: dice.randrange(1000), 20)
        event = finished(now_ms, waits, version=version, queue=pick([None, "a"]))
        return event | {"cluster": where()}

    return {
        CE_STATE: some(ce) + some(listing, 4),
        HOST_HEALTH: some(health),
        ALLOCATIONS: some(allocation),
        USAGE: some(accounted, 2),
    }


def stored(db):
    return sorted(map(tuple, db.execute(sa.select(VIEW))), key=lambda row: row[:3])


@pytest.mark.parametrize("seed", range(2))
def test_reloading_changes_no_output_and_no_row(each_store, tmp_path, seed):
    dice = random.Random(seed)
    with closing(Store(tmp_path / "other", StoreSettings(), MIGRATIONS)) as other:
        kept, reloaded = Rig(other, **SETTINGS), Rig(each_store, **SETTINGS)
        for number in range(120):
            after_s = dice.choice([1, 30, 30, 200] * 6 + [-7200, -3000, 7200])
            inputs = traffic(dice, kept.now_ms + after_s * 1000)
            options = {"after_s": after_s, "caught_up": dice.random() < 0.9}
            kept.send(inputs, **options)
            reloaded.send(inputs, **options).restart()
            assert not kept.emitted(DEAD_LETTERS)
            assert kept.emitted(RANKINGS) == reloaded.emitted(RANKINGS)
            assert kept.task.progress.deadline_ms == reloaded.task.progress.deadline_ms
            if number % 4 == 0:
                assert kept.rows() == reloaded.rows(ranker=ReadCache("rank", Ranker, {}))
        assert kept.query(stored) == reloaded.query(stored)
        assert any(row[2].startswith("watched 1") for row in kept.query(stored))

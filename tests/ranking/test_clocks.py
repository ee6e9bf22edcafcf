"""The site's clock is false for a while, or a source's is."""

import pytest

from tests.ranking.rig import Rig, cluster, finished, jobs

YEAR_S = 365 * 86_400

jumps = pytest.mark.parametrize("jump_s", [7200, YEAR_S])
either_way = pytest.mark.parametrize("jump_s", [7200, YEAR_S, -7200, -YEAR_S])


@pytest.fixture
def rig(store):
    return Rig(store).send()


@pytest.fixture
def alpha(store):
    return Rig(store, clusters={"alpha": cluster()}).send()


def live(rig, off_s=0, response_time_s=1):
    """A report from a source whose clock differs by so much from the rig's."""
    how = {"source": "bdii:top", "silent_after_s": 150, "at_ms": rig.now_ms + off_s * 1000}
    return {"ce": "a", "response_time_s": response_time_s} | how


def poll(rig, off_s=0, response_time_s=1, after_s=30):
    rig.now_ms += after_s * 1000
    return rig.report(live(rig, off_s, response_time_s))


@either_way
def test_a_false_clock_leaves_a_ce_neither_silent_nor_fresher(rig, jump_s):
    poll(rig).send(after_s=jump_s).rows()
    rig.restart()
    assert rig.send(after_s=100 - jump_s).row("a")["age_s"] == 100 and rig.ranks() == {"a": -1}
    assert rig.send(after_s=50).published() == {"default": []}


@either_way
@pytest.mark.parametrize("shared", [True, False], ids=["same clock", "true source"])
def test_a_report_read_by_a_false_clock_counts_from_now(rig, jump_s, shared):
    poll(poll(rig).send(after_s=jump_s), 0 if shared else -jump_s, 2)
    assert rig.send(after_s=-jump_s).ranks() == {"a": -2}
    assert rig.send(after_s=150).ranks() == {}
    assert poll(rig, 0, 3).ranks() == {"a": -3}


@jumps
def test_a_clock_that_is_behind_revives_no_dead_source(rig, jump_s):
    poll(rig).send(after_s=600)
    assert rig.send(after_s=-jump_s).ranks() == rig.send(after_s=jump_s).ranks() == {}


@either_way
def test_a_placement_is_remembered_across_a_false_clock(alpha, jump_s):
    alpha.allocation("a").send(after_s=jump_s).send().restart()
    assert alpha.send(after_s=100 - jump_s).ranks() == {"alpha": -900}
    assert alpha.task.progress.deadline_ms == alpha.now_ms + 800_000


@jumps
def test_a_placement_from_the_future_fades_on_time(alpha, jump_s):
    assert alpha.send(after_s=jump_s).allocation("a").send(after_s=-jump_s).ranks()["alpha"] == -900
    assert alpha.send(after_s=900).published() == {"default": [("alpha", 0)]}


def test_waits_are_learned_again_after_jobs_that_ended_next_year(alpha):
    alpha.send(after_s=YEAR_S).account(finished(alpha.now_ms, [9000])).send(after_s=-YEAR_S)
    assert alpha.account(finished(alpha.now_ms, [10] * 5, version=2)).ranks() == {"alpha": -10}


def test_a_stall_is_seen_after_a_job_that_started_next_year(alpha):
    alpha.report(jobs({"job_id": "x", "state": "running"}), after_s=YEAR_S).send(after_s=-YEAR_S)
    stuck = [{"job_id": str(n), "state": "waiting", "submitted_ms": alpha.now_ms} for n in range(3)]
    assert alpha.report(jobs(*stuck), after_s=8 * 3600).ranks() == {"alpha": -2 * 3600}


def test_a_query_with_a_false_clock_spoils_no_later_one(alpha):
    right = poll(alpha).allocation("a").rows()
    alpha.now_ms += YEAR_S * 1000
    assert alpha.ranks() == {"alpha": 0}
    alpha.now_ms -= YEAR_S * 1000
    assert alpha.rows() == right


@either_way
def test_a_kept_reader_sees_what_changed_under_a_false_clock(rig, jump_s):
    assert poll(rig).ranks() == {"a": -1}
    rig.report({"ce": "a", "removed": True}, {"ce": "b", "response_time_s": 2}, after_s=jump_s)
    assert rig.send(after_s=-jump_s).ranks() == {"b": -2}


@pytest.mark.parametrize("worker_s", [0, 9 * 3600, YEAR_S])
def test_a_report_from_the_future_blocks_no_later_one(rig, worker_s):
    rig.send(after_s=worker_s)
    ahead = live(rig, 9 * 3600 - worker_s, 1)
    rig.report(ahead, live(rig, -worker_s, 2))
    assert rig.row("a")["published_s"] == 2
    assert poll(rig, -worker_s, 3).report(ahead).row("a")["published_s"] == 3


@pytest.mark.parametrize("slow_s", [180, 3 * 3600])
def test_a_slow_collector_lives_while_it_reports(rig, slow_s):
    for _ in range(8):
        assert poll(rig, -slow_s).ranks() == {"a": -1} and rig.row("a")["age_s"] <= 30
        rig.restart()
    assert rig.send(after_s=150).ranks() == {}
    assert poll(rig, -slow_s, after_s=1).ranks() == poll(rig).ranks() == {"a": -1}


def test_a_collector_that_is_years_slow_is_believed_at_its_second_report(rig):
    assert [len(poll(rig, -5 * YEAR_S).ranks()) for _ in range(3)] == [0, 1, 1]


@pytest.mark.parametrize("slow_s", [0, 3 * 3600])
@pytest.mark.parametrize(("polls", "ranked"), [(60, {}), (120, {"a": -1})])
def test_a_backlog_is_fresh_only_if_its_source_lasted(rig, slow_s, polls, ranked):
    backlog = [live(rig, 30 * (n + 1) - slow_s) for n in range(polls)]
    assert rig.report(*backlog, after_s=3600).ranks() == ranked


def test_the_rest_of_a_backlog_has_not_just_arrived(rig):
    rig.report(live(rig, 30), after_s=3600, caught_up=False).restart()
    assert rig.report(live(rig, -3540)).ranks() == {}


def test_old_reports_that_are_loaded_stay_old(rig):
    saved = [live(rig, 30 * n - 7200) for n in range(60)]
    assert rig.report(*saved).ranks() == rig.report(saved[-1], after_s=5).ranks() == {}
    dump = {"ce": "b", "response_time_s": 1, "at_ms": rig.now_ms - 7_200_000}
    assert rig.report(dump).row("b")["age_s"] == 7200

import pytest

from pipeline.ranking.events import RANKINGS
from pipeline.ranking.settings import RankConfig
from pipeline.ranking.state.records import VIEW, running_jobs
from pipeline.ranking.state.view import CeView
from pipeline.site.resources import Resource
from streams.deadletters import DEAD_LETTERS
from tests.ranking.rig import Rig, cluster, finished, hosts, jobs

LIVE = {"source": "bdii:top", "silent_after_s": 60}


@pytest.fixture
def rig(store):
    return Rig(store, clusters={"alpha": cluster()}).send()


@pytest.fixture
def bare(store):
    return Rig(store).send()


def test_the_default_profile_is_published_even_with_no_ce(bare):
    assert bare.published() == {"default": []}


def test_a_ranking_is_published_only_when_a_rank_or_the_order_changes(bare):
    bare.report({"ce": "b", "response_time_s": 60}, {"ce": "a", "response_time_s": 60})
    assert bare.published() == {"default": [("a", -60), ("b", -60)]}
    bare.restart()
    assert bare.report({"ce": "a", "response_time_s": 60, "free_slots": 3}).published() == {}
    assert bare.report({"ce": "a", "removed": True}).published() == {"default": [("b", -60)]}
    assert bare.task.progress.deadline_ms is None


def test_profiles_follow_the_configuration(rig):
    profiles = {"big": {"jdl": "CpuNumber = 64;"}, "free": "Rank = other.GlueCEStateFreeCPUs;"}
    rig.configure(clusters={"alpha": cluster()}, ranking={"profiles": profiles})
    assert rig.send().published() == {"big": [], "free": [("alpha", 32)]}
    rig.configure(clusters={"alpha": cluster()})
    assert rig.send().published() == {"free": []}


def test_a_long_ranking_lists_the_best_and_counts_all(store):
    rig = Rig(store, ranking={"max_matches": 2})
    rig.report(*({"ce": f"ce{n}", "response_time_s": 9 - n} for n in range(5)))
    [ranking] = rig.emitted(RANKINGS)
    assert ([match.ce for match in ranking.matches], ranking.matched) == (["ce4", "ce3"], 5)


def test_queues_are_ces_with_their_own_terms(store):
    queues = {
        "short": {"max_time": "30m", "hosts": "n[1-2]"},
        "cms": {"vos": ["cms"], "attributes": {"Site": "north"}},
        "old": {"status": "Closed"},
    }
    rig = Rig(store, clusters={"alpha": cluster(queues=queues)}).send()
    assert list(rig.ranks()) == ["alpha/cms", "alpha/short"]
    assert list(rig.ranks(vo="atlas")) == ["alpha/short"]
    for jdl in (
        "Requirements = other.GlueCEPolicyMaxWallClockTime > 30;",
        'Requirements = other.site == "north";',
        "CpuNumber = 17;",
    ):
        assert list(rig.ranks(jdl)) == ["alpha/cms"]


def test_the_configuration_ties_a_published_ce_to_its_hosts(store):
    queues = {"long": {"ce": "grid/long", "hosts": "n[1-2]"}}
    rig = Rig(store, clusters={"alpha": cluster(queues=queues)})
    assert rig.report({"ce": "grid/long", "response_time_s": 60}).ranks() == {"grid/long": -60}
    assert rig.health("n3", "down").published() == {}
    row = rig.health("n1", "down").row("grid/long")
    assert (row["published_s"], row["estimate_s"]) == (60, 60 + 3660)
    assert row["estimate"] == "published 60 s + 61 min for 1 down of 2 hosts"


def test_faults_lower_a_rank_from_zero_and_mending_restores_it(rig):
    assert rig.published() == {"default": [("alpha", 0)]}
    assert rig.health("n1", "degraded").ranks() == {"alpha": -515}
    assert rig.health("n1", "down", 3).ranks() == {"alpha": -1200}
    assert rig.health("n1", "healthy", 2).row()["healthy_share"] == 0.75  # a late arrival
    assert rig.health("storage1", "down").published() == {}
    assert rig.health("n1", "healthy", 4).published() == {"default": [("alpha", 0)]}


def test_a_ce_with_no_host_left_ranks_below_a_busy_one(rig):
    rig.report({"ce": "busy", "response_time_s": 7 * 86_400})
    for number in range(1, 5):
        rig.health(f"n{number}", "down")
    assert list(rig.ranks()) == ["busy", "alpha"]


def test_measurements_are_the_median_over_a_ces_hosts(rig):
    for host, rtt_us in (("n1", 2), ("n2", 3), ("n3", 90)):
        rig.health(host, "healthy", rtt_us=rtt_us, bandwidth_bytes_per_s=1e9)
    assert rig.ranks("Rank = other.BandwidthBytesPerSecond / other.LatencyMicroseconds;") == {
        "alpha": 1e9 / 3
    }


def test_a_placement_counts_until_it_ends_and_a_repeat_does_not_revive_it(rig):
    assert rig.allocation("a").ranks() == {"alpha": -900}
    assert rig.allocation("b", wall_s=400).ranks() == {"alpha": -1000}
    assert rig.allocation("a", "released", 2).ranks() == {"alpha": -100}
    rig.restart()
    assert rig.allocation("a").ranks() == {"alpha": -100}


def test_a_placement_fades_at_a_deadline(rig):
    assert rig.allocation("a").task.progress.deadline_ms == rig.now_ms + 900_000
    assert rig.send(after_s=900).published() == {"default": [("alpha", 0)]}
    assert rig.task.progress.deadline_ms is None


def test_a_placement_that_the_scheduler_lists_counts_once(rig):
    rig.allocation("a")
    ours = {"job_id": "1", "state": "running", "cpus": 8, "hosts": "n1", "allocation_id": "a"}
    assert rig.report(jobs(ours)).row()["placement_delay_s"] == 0


def test_without_evidence_the_result_is_glites(bare):
    bare.report({"ce": "unsure", "response_time_s": 2146660842}, {"ce": "mute"})
    assert bare.ranks() == {"unsure": -2146660842}
    assert "undefined" in bare.row("mute")["reason"]


def test_the_prediction_stands_in_only_for_a_missing_figure_or_a_placeholder(bare):
    tie = {"cluster": "alpha", "queue": "long"}
    bare.report(
        {"ce": "unsure", "response_time_s": 2146660842} | tie,
        {"ce": "mute"} | tie,
        {"ce": "sure", "response_time_s": 5} | tie,
    )
    bare.account(finished(bare.now_ms, [600] * 20, queue="long"))
    assert bare.ranks() == {"sure": -5, "mute": -600, "unsure": -600}
    assert set(bare.ranks("Rank = other.PredictedWaitBoundSeconds;").values()) == {600}


def test_the_predicted_wait_depends_on_the_jobs_size(rig):
    rig.account(
        finished(rig.now_ms, [10] * 40), finished(rig.now_ms, [5000] * 40, cpus=32, version=2)
    )
    assert (rig.ranks(), rig.ranks("CpuNumber = 24;")) == ({"alpha": -10}, {"alpha": -5000})


def test_a_repeat_from_accounting_counts_once(rig):
    failures = finished(rig.now_ms, [0], version=2, state="failed")
    rig.account(finished(rig.now_ms, [0] * 3), failures).restart()
    assert rig.account(failures).ranks("Rank = other.RecentFailureRate;") == {"alpha": 0.25}


def test_old_history_loaded_late_does_not_displace_the_present(rig):
    rig.account(finished(rig.now_ms, [10] * 5))
    rig.account(finished(rig.now_ms - 10**11, [9000] * 200, version=2))
    assert rig.ranks() == {"alpha": -10}


def test_a_stalled_queue_lowers_the_rank_though_no_job_ever_showed_it(rig):
    stuck = [{"job_id": str(n), "state": "waiting", "submitted_ms": rig.now_ms} for n in range(3)]
    assert rig.report(jobs(*stuck, **LIVE)).ranks()["alpha"] > -300
    assert rig.report(jobs(*stuck, **LIVE), after_s=8 * 3600).ranks() == {"alpha": -2 * 3600}


def test_a_silent_source_drops_its_ce_until_it_is_heard_again(bare):
    bare.report({"ce": "live", "response_time_s": 1} | LIVE, {"ce": "file", "response_time_s": 2})
    heartbeat = {"kind": "unchanged", "ces": ["live"]} | LIVE
    assert bare.report(heartbeat, after_s=50).task.progress.deadline_ms == bare.now_ms + 60_000
    assert bare.send(after_s=60).published() == {"default": [("file", -2)]}
    assert "bdii:top is silent" in bare.row("live")["reason"]
    assert bare.row("file")["age_s"] == 110
    assert bare.report(heartbeat).published() == {"default": [("live", -1), ("file", -2)]}


def test_no_source_is_silent_while_its_reports_are_unread(bare):
    old = {"ce": "live", "response_time_s": 1, "at_ms": bare.now_ms - 10**6} | LIVE
    assert bare.report(old, caught_up=False).published() == {"default": [("live", -1)]}
    assert bare.send().published() == {"default": []}


def test_a_query_notices_silence_though_no_consumer_runs(rig):
    rig.report(hosts({"name": "n1"}, **LIVE)).now_ms += 61_000
    assert rig.ranks() == {}


def test_the_same_file_again_keeps_its_age(bare):
    state = {"ce": "a", "response_time_s": 1}
    assert bare.report(state).report(state, after_s=100).row("a")["age_s"] == 100


def test_a_resent_report_does_not_undo_a_later_one(bare):
    first = {"ce": "a", "response_time_s": 1, "at_ms": bare.now_ms - 1000} | LIVE
    bare.report(first, first | {"response_time_s": 2, "at_ms": bare.now_ms}, first)
    assert bare.ranks() == {"a": -2}


def test_partitions_replace_the_whole_cluster_as_ces(rig):
    rig.report(hosts({"name": "n1", "queues": ["a", "b"]}, {"name": "n2", "queues": ["b"]}))
    assert rig.ranks("Rank = other.GlueCEInfoTotalCPUs;") == {"alpha/b": 16, "alpha/a": 8}
    assert rig.report(hosts(removed=True)).ranks() == {"alpha": 0}


def test_a_part_of_a_list_speaks_only_of_its_own_names(bare):
    bare.report(hosts(*({"name": name} for name in "abcde")))
    bare.report(hosts({"name": "c"}, after="a", through="d"))
    assert bare.row()["hosts"] == 3
    assert bare.report(hosts(changes_only=True, gone=["e"])).row()["hosts"] == 2


def test_a_hosts_use_by_our_own_jobs_can_be_left_out(bare):
    ours = {"job_id": "1", "state": "running", "cpus": 4, "ram_bytes": 200, "hosts": "n[1-2]"}
    bare.report(
        hosts({"name": "n1", "used_cpus": 5, "used_ram_bytes": 100}, {"name": "n2"}),
        jobs(ours | {"allocation_id": "a"}, {"job_id": "2", "state": "waiting"}),
    )
    view = bare.query(lambda db: CeView(RankConfig(), db, VIEW))
    n1, n2 = (view.clusters["alpha"].hosts[name] for name in view.ces["alpha"].hosts)
    assert (n1.used_by_others({"a"}), n2.used) == (Resource(0, 0, 3000), Resource(100, 0, 2000))
    assert [(job["job_id"], job["hosts"]) for job in bare.query(running_jobs)] == [("1", "n[1-2]")]


@pytest.mark.parametrize(
    "event",
    [
        {"ce": "a\0"},
        {"ce": "a", "response_time_s": 1e300},
        {"ce": "a", "attributes": {"x": {"y": 1}}},
        {"ce": "a", "subclusters": [{}] * 1000, "views": [{}] * 1000},
        {"kind": "other"},
        jobs({"job_id": "1", "state": "running", "hosts": "n[1-999999999]"}),
        b"[]",
    ],
)
def test_a_bad_event_is_a_dead_letter_and_its_neighbours_go_on(bare, event):
    bare.report(event, {"ce": "good", "response_time_s": 0})
    assert len(bare.emitted(DEAD_LETTERS)) == 1
    assert bare.ranks() == {"good": 0}


def test_a_reader_that_missed_purged_deletions_loads_afresh(bare, monkeypatch):
    monkeypatch.setattr("pipeline.ranking.state.records.PURGE_EVERY", 1)
    assert bare.report({"ce": "a", "response_time_s": 1}).ranks() == {"a": -1}
    bare.report({"ce": "a", "removed": True}).send(after_s=7200)
    assert bare.query(lambda db: db.execute(VIEW.select()).all()) == []
    assert bare.ranks() == {}


def test_aliases_must_pair_up():
    with pytest.raises(ValueError, match=r"ib\[1-3\] has 3 names, but n\[1-4\] has 4"):
        RankConfig(clusters={"alpha": cluster(aliases={"ib[1-3]": "n[1-4]"})})

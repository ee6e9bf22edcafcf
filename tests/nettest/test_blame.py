import csv
import random
from itertools import permutations

import orjson
import pytest
import sqlalchemy as sa
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.nettest import queries
from pipeline.nettest.events import SAMPLES
from pipeline.nettest.probes.schedule import rounds
from pipeline.nettest.tables import METADATA
from pipeline.nettest.watch import NetworkWatch
from pipeline.site.aliases import Aliases
from pipeline.site.clusters import SiteConfig
from pipeline.site.results import as_json
from streams.consumer import Batch
from streams.log.protocols import RecordBatch
from streams.trusted_time import TrustedTime
from testbed.driver import START_MS
from testbed.sites import public_data

RTT, RATE = "rtt_us", "bandwidth_bytes_per_s"
MATRICES = [
    "alaska_ib-gcc9-openmpi4-ucx",
    "csd3_cclake-ib-gcc9-ompi3-ucx",
    "csd3_cclake-roce-gcc9-ompi3-ucx",
]


class Bench:
    """The watch alone, on a store in memory."""

    def __init__(self, switches=lambda cluster, host: (), **site):
        self._site, self._switches = SiteConfig(**site), switches
        self.db = sa.create_engine("sqlite://").connect()
        METADATA.create_all(self.db)
        self.now_ms = START_MS
        self.restart()

    def restart(self):
        aliases = Aliases(self._site)
        self.watch = NetworkWatch(
            self._site, self.db, lambda c, n: aliases.resolve(n, c), self._switches
        )

    def send(self, samples=(), after_s=60):
        """Samples are dated now, unless they say otherwise."""
        self.now_ms += round(after_s * 1000)
        values = [orjson.dumps({"at_ms": self.now_ms} | sample) for sample in samples]
        records = RecordBatch(SAMPLES, 0, list(range(len(values))), values=values)
        batch = Batch(1, self.now_ms, False, 2, True, False, 0, 1, {SAMPLES: records})
        batch.trusted = TrustedTime(self.now_ms)
        self.watch.apply(batch, self.db)
        return self

    @property
    def blamed(self):
        paths = [tuple(sorted((v.host[1], v.target[1]))) for v in self.watch.slow_paths]
        return [host for _, host in self.watch.slow_hosts] + paths

    def report(self):
        return as_json(queries.report(self.db, {}, slice(None)))


def real_matrix(name):
    with public_data(f"nettest/allpairs/{name}.csv").open() as file:
        return [
            {"source": f"n{a}", "target": f"n{b}", RTT: 2 * float(us), RATE: 1e6 * float(mb)}
            for a, b, us, mb in csv.reader(file)
            if a.isdigit()
        ]


def matrix(hosts, pairs=None, seed=0, **fields):
    """Synthetic results of healthy hosts."""
    noise = random.Random(seed)
    return [
        {"source": a, "target": b, RTT: noise.uniform(2, 2.2), RATE: noise.uniform(1.1e10, 1.2e10)}
        | fields
        for a, b in pairs or permutations(names(hosts), 2)
    ]


def names(count):
    return [f"n{number}" for number in range(count)]


def slowed(samples, figure, *hosts, ends=("source", "target"), by=2):
    """Slow every sample that has all of these hosts among its ends."""
    factor = by if figure == RTT else 1 / by
    return [
        one | {figure: one[figure] * factor} if {*hosts} <= {one[end] for end in ends} else one
        for one in samples
    ]


@pytest.mark.parametrize("name", MATRICES)
def test_real_matrices_raise_no_alarm_and_any_slowed_host_is_named_alone(name):
    healthy = real_matrix(name)
    bench = Bench().send(healthy)
    assert bench.blamed == []
    for host in sorted({sample["source"] for sample in healthy}):
        own = [sample for sample in healthy if host in (sample["source"], sample["target"])]
        for figure, metric in ((RATE, "bandwidth"), (RTT, "latency")):
            for ends in (("source", "target"), ("source",), ("target",)):
                assert bench.send(slowed(own, figure, host, ends=ends), 0.1).blamed == [host]
                assert [v.metric for v in bench.watch.slow_hosts["default", host]] == [metric]
        assert bench.send(own, 0.1).blamed == []


@pytest.mark.parametrize("hosts", [3, 4, 5, 12])
def test_a_slow_host_is_named_even_when_it_is_in_most_pairs(hosts):
    bench = Bench().send(slowed(matrix(hosts), RATE, "n1"))
    assert bench.blamed == ["n1"]
    (verdict,) = bench.watch.slow_hosts["default", "n1"]
    assert (verdict.metric, verdict.factor) == ("bandwidth", pytest.approx(2, rel=0.1))


def test_two_hosts_cannot_tell_who_is_slow():
    assert Bench().send(slowed(matrix(2), RTT, "n1", ends=["source"], by=50)).blamed == []


def test_a_slow_path_blames_neither_of_its_ends():
    samples = slowed(slowed(matrix(8), RTT, "n2", "n5"), RATE, "n7")
    assert Bench().send(samples).blamed == ["n7", ("n2", "n5")]


def test_one_origin_can_blame_only_the_path():
    samples = matrix(0, [("n0", target) for target in names(6)[1:]])
    assert Bench().send(slowed(samples, RATE, "n3")).blamed == [("n0", "n3")]


def test_a_sampled_sweep_of_a_large_cluster_names_the_slow_host():
    pairs = [pair for turn in rounds(names(1000), 4000) for pair in turn]
    samples = matrix(0, pairs + [pair[::-1] for pair in pairs])
    assert Bench().send(slowed(samples, RATE, "n617")).blamed == ["n617"]


@pytest.mark.parametrize("field", ["tool", "transport", "test", "size_bytes", "cluster"])
def test_unlike_tests_are_never_compared(field):
    samples = slowed(matrix(6), RTT, "n1", by=20)
    assert Bench().send(samples).blamed == ["n1"]
    other = {field: 4096 if field == "size_bytes" else "other"}
    apart = [one | other if "n1" in one.values() else one for one in samples]
    assert Bench().send(apart).blamed == []


def test_our_own_tcp_probes_blame_no_host_for_the_time_it_takes_to_wake_a_process():
    own = matrix(5, tool="gridtide", transport="tcp", test="pingpong")
    assert Bench().send(slowed(own, RTT, "n1", by=10)).blamed == []
    assert Bench().send(slowed(own, RTT, "n1", by=50)).blamed == ["n1"]
    assert Bench().send(slowed(own, RTT, "n1", by=50, ends=["source"])).blamed == []


def test_a_throttled_run_blames_nobody():
    assert Bench().send(slowed(matrix(6, throttled=True), RATE, "n1")).blamed == []


def with_leaves(leaf_of, far):
    return [
        one if leaf_of(one["source"]) == leaf_of(one["target"]) else one | {RTT: one[RTT] * far}
        for one in matrix(20)
    ]


def test_hosts_on_a_small_leaf_are_far_and_not_slow():
    samples = with_leaves(lambda host: host in ("n0", "n1", "n2"), far=1.8)
    assert Bench().send(samples).blamed == []
    assert Bench().send(slowed(samples, RTT, "n1")).blamed == ["n1"]


def test_the_switch_tree_excuses_a_host_that_is_alone_on_its_leaf():
    samples = with_leaves(lambda host: host == "n0", far=1.8)
    assert Bench().send(samples).blamed == ["n0"]
    placed = Bench(lambda cluster, host: ("leaf0" if host == "n0" else "leaf1", "spine"))
    assert placed.send(samples).blamed == []
    assert placed.send(slowed(samples, RTT, "n0")).blamed == ["n0"]


def test_probes_that_time_out_blame_the_host_and_a_refusal_does_not():
    def failing(**failure):
        lost = {RTT: None, RATE: None, "error": "no"} | failure
        return [one | lost if "n2" in one.values() else one for one in matrix(5)]

    assert Bench().send(failing(timed_out=True)).blamed == ["n2"]
    assert Bench().send(failing()).blamed == []


def test_pairs_that_are_no_longer_tested_do_not_hold_up_a_recovery():
    bench = Bench().send(slowed(matrix(30), RATE, "n1"))
    assert bench.blamed == ["n1"]
    assert bench.send(matrix(4), after_s=900).blamed == []


def test_a_verdict_lapses_within_a_day_at_the_deadline_that_was_asked_for():
    bench = Bench().send(slowed(matrix(5), RATE, "n1"))
    left_s = (bench.watch.deadline_ms - bench.now_ms) / 1000
    assert 23 * 3600 < left_s <= 24 * 3600
    assert bench.send(after_s=left_s - 1).blamed == ["n1"]
    assert bench.send(after_s=1).blamed == []
    assert (bench.watch.deadline_ms, bench.watch.measurement(("default", "n1"))) == (None, None)


def test_old_results_are_reported_and_blame_nobody():
    bench = Bench().send(slowed(matrix(5, at_ms=START_MS - 10**9), RATE, "n1"))
    assert (bench.blamed, len(bench.report())) == ([], 20)


def test_a_clock_far_ahead_does_not_hide_later_samples():
    bench = Bench().send(slowed(matrix(5, at_ms=START_MS + 10**11), RATE, "n1"))
    assert bench.blamed == ["n1"]
    assert bench.send(matrix(5)).blamed == []


def test_a_host_is_measured_under_the_schedulers_name_in_its_own_cluster():
    group = {"names": "n[0-3]", "cpu": 1, "ram": "1GiB"}
    bench = Bench(clusters={"a": {}, "b": {"hosts": [group], "aliases": {"192.0.2.9": "n3"}}})
    ends = {"n1.example:7471": 9, "N2": 3, "192.0.2.9:7471": 5}
    bench.send({"source": "n0:7471", "target": end, RTT: us} for end, us in ends.items())
    rtt_us, _, nearest = bench.watch.measurement(("b", "n0"))
    assert (rtt_us, [peer[:2] for peer in nearest]) == (5, [("n2", 3), ("n3", 5), ("n1", 9)])


@pytest.mark.parametrize("at_ms", [START_MS, None])
def test_a_repeat_changes_nothing(at_ms):
    samples = matrix(3, at_ms=at_ms)
    bench = Bench().send(samples + samples)
    before = bench.report()
    assert {row["samples"] for row in before} == {1}
    assert bench.send(samples, after_s=3600).report() == before


def test_a_series_reports_its_latest_sample_and_its_usual_value_whatever_the_order():
    samples = [{"source": "a", "at_ms": START_MS + n, RTT: us} for n, us in enumerate([1, 2, 9])]
    for order in permutations(samples):
        (row,) = Bench().send(order).report()
        assert (row[RTT], row["usual_rtt_us"], row["samples"]) == (9, 2, 3)


def test_a_repeat_of_more_samples_than_a_series_remembers_counts_once():
    samples = [{"source": "a", "at_ms": START_MS + n, RTT: 1} for n in range(100)]
    assert Bench().send(samples).send(samples).report()[0]["samples"] == 100


def test_a_heat_map_of_many_hosts_shows_each_cells_worst_pair():
    bench = Bench().send(slowed(matrix(12), RTT, "n2", "n11", by=10))
    heat = queries.heat_map(bench.db, None, RTT, 4)
    assert heat["hosts"] == ["n0 to n2", "n3 to n5", "n6 to n8", "n9 to n11"]
    hot = {(a, b) for a in range(4) for b in range(4) if heat["values"][a][b] > 19}
    assert hot == {(0, 3), (3, 0)}
    assert queries.heat_map(bench.db, "elsewhere", RTT, 4)["hosts"] == []


any_sample = st.fixed_dictionaries(
    {"source": st.sampled_from(names(4)), "target": st.sampled_from([*names(4), "n1:2", None])},
    optional={
        RTT: st.sampled_from([1e-3, 1, 5, 1e12]),
        RATE: st.sampled_from([0, 1e9, 1e16]),
        "at_ms": st.sampled_from([None, 0, START_MS, 7 * 10**12]),
        "error": st.just("lost"),
        "timed_out": st.booleans(),
    },
)


@settings(max_examples=60)
@given(st.lists(st.tuples(st.lists(any_sample, max_size=25), st.sampled_from([1, 700, 50_000]))))
def test_a_reload_changes_no_verdict_measurement_or_deadline(batches):
    def state(watch):
        hosts = {host: watch.measurement(host) for host in watch.measured()}
        return watch.slow_hosts, watch.slow_paths, hosts, watch.deadline_ms

    steady, reloaded = Bench(), Bench()
    for samples, after_s in batches:
        reloaded.restart()
        one, other = (bench.send(samples, after_s).watch for bench in (steady, reloaded))
        assert state(one) == state(other)

from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.nettest.endpoints import expand_endpoints
from pipeline.nettest.events import Sample
from pipeline.nettest.probes.schedule import rounds, worth_retesting


@given(st.integers(2, 40))
def test_every_pair_meets_once_and_no_host_has_two_tests_at_a_time(count):
    plan = rounds(range(count), 10**6)
    assert len(plan) == count - 1 + count % 2
    assert all(len({host for pair in turn for host in pair}) == 2 * len(turn) for turn in plan)
    met = sorted(tuple(sorted(pair)) for turn in plan for pair in turn)
    assert met == list(combinations(range(count), 2))


def test_a_large_cluster_is_sampled_within_the_budget_and_no_host_is_left_out():
    plan = rounds(range(2000), 20_000)
    assert sum(map(len, plan)) == 10_000
    assert all(len({host for pair in turn for host in pair}) == 2000 for turn in plan)


def test_one_slow_host_leaves_retests_for_a_congested_pair():
    def rate(pair):
        return 1 if "0" in pair else 5 if pair == ("7", "8") else 10

    pairs = list(combinations(map(str, range(50)), 2))
    samples = [Sample(source=a, target=b, bandwidth_bytes_per_s=rate((a, b))) for a, b in pairs]
    assert [rate(pairs[at]) for at in worth_retesting(samples)] == [1, 1, 1, 1, 5]


def test_endpoints_are_host_lists_with_an_optional_port():
    lists = ["n[1-2]", "n[2-3]:80", "[::1]:80", "::1", "n1"]
    assert expand_endpoints(lists, 7) == ["n1:7", "n2:7", "n2:80", "n3:80", "[::1]:80", "[::1]:7"]


@pytest.mark.parametrize("text", ["", "n1:", "n1:0", "n1:99999", "n1:http", "http://n1:80", "n[1"])
def test_what_is_no_endpoint_is_refused(text):
    with pytest.raises(ValueError, match=r"is not a|no valid port"):
        expand_endpoints([text], 7)

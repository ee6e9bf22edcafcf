import random

import pytest
from ClusterShell.NodeSet import NodeSet, NodeSetException
from hypothesis import given
from hypothesis import strategies as st

from pipeline.site.hostlists import count_hosts, expand_hosts, fold_hosts


def test_lists_expand_with_their_padding():
    assert expand_hosts("n[08-10], gpu7,r[1-2]c[1,3]") == [
        *("n08", "n09", "n10", "gpu7", "r1c1", "r1c3", "r2c1", "r2c3")
    ]


def test_digits_beside_a_range_are_no_part_of_it():
    assert expand_hosts("n999999[9-10],m[1-2]0") == ["n9999999", "n99999910", "m10", "m20"]


def test_names_and_their_order_are_clustershells():
    dice = random.Random(1)

    def ranges():
        ends = sorted(dice.sample([0, 1, 2, 8, 9, 10, 11, 12], 4), reverse=dice.random() < 0.1)
        width = dice.randrange(4)
        ends = [str(end).zfill(width + (dice.random() < 0.1)) for end in ends]
        return dice.choice(["[{}]", "[{}-{}]", "[{}-{},{}]", "[{}-{},{}-{}]"]).format(*ends)

    for _ in range(1500):
        item = dice.choice(["n", "r1n", ""])
        for _ in range(dice.randint(1, 2)):
            item += ranges() + dice.choice(["c", "-ib", "c1n"])
        try:
            expected = list(NodeSet(item))
        except NodeSetException:
            with pytest.raises(ValueError, match="not a host list"):
                expand_hosts(item)
        else:
            assert expand_hosts(item) == expected, item


@pytest.mark.parametrize(
    "hostlist",
    ["n[1-999999999999]", "a[1-999]b[1-999]", "n[1-", "@group", "n" * 400 + "[1-200000]"],
    ids=lambda hostlist: hostlist[:20],
)
def test_a_huge_or_malformed_list_is_refused_without_expanding_it(hostlist):
    with pytest.raises(ValueError, match="host"):
        expand_hosts(hostlist)


@given(st.sets(st.from_regex(r"[a-c]{1,2}[0-9]{1,3}(-[a-b][0-9])?", fullmatch=True), min_size=1))
def test_folding_loses_no_host(names):
    folded = fold_hosts(names)
    assert (set(expand_hosts(folded)), count_hosts(folded)) == (names, len(names))

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.site.hostlists import count_hosts, expand_hosts, fold_hosts


def test_lists_expand_with_their_padding():
    assert expand_hosts("n[08-10], gpu7,r[1-2]c[1,3]") == [
        *("n08", "n09", "n10", "gpu7", "r1c1", "r1c3", "r2c1", "r2c3")
    ]


@pytest.mark.parametrize("hostlist", ["n[1-999999999999]", "a[1-999]b[1-999]", "n[1-", "@group"])
def test_a_huge_or_malformed_list_is_refused_without_expanding_it(hostlist):
    with pytest.raises(ValueError, match="host"):
        expand_hosts(hostlist)


@given(st.sets(st.from_regex(r"[a-c]{1,2}[0-9]{1,3}(-[a-b][0-9])?", fullmatch=True), min_size=1))
def test_folding_loses_no_host(names):
    folded = fold_hosts(names)
    assert (set(expand_hosts(folded)), count_hosts(folded)) == (names, len(names))

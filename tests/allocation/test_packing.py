import json
import random
from itertools import count, product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.allocation.packing.bounds import greedy
from pipeline.allocation.packing.files import read_problem
from pipeline.allocation.packing.solve import pack
from streams.errors import BadInput
from testbed.sites import public_data

VBP = "2\n10 10\n3\n6 2 2\n4 8 2\n1 1 1\n"


def packed(sizes, capacity, steps):
    """The clock counts steps, so that the result does not depend on the machine."""
    sizes, capacity = np.array(sizes), np.array(capacity)
    bins, bound = pack(sizes, capacity, steps, count().__next__)
    assert sorted(item for items in bins for item in items) == list(range(len(sizes)))
    assert all(items and (sizes[items].sum(axis=0) <= capacity).all() for items in bins)
    return len(bins), bound


def optimum(sizes, capacity):
    for bins in range(1, len(sizes)):
        for homes in product(range(bins), repeat=len(sizes)):
            loads = np.zeros((bins, len(capacity)))
            np.add.at(loads, list(homes), sizes)
            if (loads <= capacity).all():
                return bins
    return len(sizes)


@settings(max_examples=60)
@given(st.lists(st.tuples(st.integers(-1, 10), st.integers(0, 12)), min_size=1, max_size=5))
def test_the_optimum_lies_between_the_bound_and_the_packing(sizes):
    bins, bound = packed(sizes, [10, 12], 200)
    assert bound <= optimum(sizes, [10, 12]) <= bins


@pytest.mark.parametrize(("pieces", "waste"), [(3, 0), (3, 1), (5, 60)])
def test_bins_that_were_cut_up_are_put_together_again(pieces, waste):
    chance, sizes = random.Random(1), []
    for bin_ in range(12):
        size = 1000 - (waste if pieces > 3 or not bin_ else 0)
        cuts = [[0, *sorted(chance.sample(range(1, size), pieces - 1)), size] for _ in range(3)]
        sizes += np.diff(cuts).T.tolist()
    assert len(greedy(np.array(sizes), np.array([1000] * 3))) > 12
    assert packed(sizes, [1000] * 3, 20_000) == (12, 12)


@pytest.mark.parametrize(
    ("name", "best"), [("Triplet/classC_60_3_0", 20), ("New/class3_120_3_0", 38)]
)
def test_published_instances_reach_their_optimum(name, best):
    assert packed(*read_problem(public_data(f"packing/{name}.vbp").read_bytes()), 10_000)[0] == best


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + VBP.replace("\n", "\r\n"),
        VBP.replace("\n", "\r").replace(" ", "\t"),
        "# tasks\n\n" + VBP.replace(" ", ", ").rstrip(),
    ],
)
def test_a_vbp_file_reads_the_same_however_it_was_saved(text):
    sizes, capacity = read_problem(text.encode())
    assert (sizes.tolist(), capacity.tolist()) == ([[6, 2]] * 2 + [[4, 8]] * 2 + [[1, 1]], [10, 10])


@pytest.mark.parametrize(
    ("text", "reason", "line"),
    [
        ("", "ends before", None),
        (VBP[:-6], "ends before an item", None),
        (VBP[:-3], "3 whole numbers", 6),
        (VBP + "1 1 1\n", "more item lines", 7),
        (VBP.replace("4 8", "4 11"), "larger than a bin", 5),
        (VBP.replace("8 2", "8 999999"), "more than 100,000", None),
        ('{"host": {"cpu": 1}, "tasks": [{"memory": 1}]}', "tasks.0.memory", None),
        ('{"host": {"cpu": 1}, "tasks": [{"gpus": 1}]}', "tasks.0 needs 1 GPU", None),
        ("[" * 100_000, "Invalid JSON", None),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_file_is_refused_with_the_cause(text, reason, line):
    with pytest.raises(BadInput, match=reason) as error:
        read_problem(text.encode())
    assert error.value.line == line


def test_the_command_numbers_items_in_the_files_order(site):
    tasks = [{"cpu": 0.1, "ram": "3GiB", "count": 2}, {"cpu": 0.2, "ram_bytes": 2**30, "count": 2}]
    given = {"host": {"cpu": 0.3, "ram": "4GiB"}, "tasks": tasks}
    result = site.json("pack", "-", stdin=json.dumps(given))
    assert [[item // 2 for item in items] for items in result["bins"]] == [[0, 1], [0, 1]]
    assert result["lower_bound"] == 2
    assert site.json("pack", "-", stdin=json.dumps(given | {"tasks": []}))["bins"] == []
    assert "-:4: expected" in site.run("pack", "-", stdin="1\n5\n1\nx 1", status=1).stderr


def test_sizes_may_be_plain_lists():
    sizes, capacity = read_problem(b'{"capacity": [10, 9], "items": [[6, 2], [4, 7]]}')
    assert (sizes.tolist(), capacity.tolist()) == ([[6, 2], [4, 7]], [10, 9])
    for item in ("[1]", "[1, 10]", "[1, -1]"):
        with pytest.raises(BadInput, match=r"(tasks|items)\.0"):
            read_problem(f'{{"capacity": [10, 9], "items": [{item}]}}'.encode())

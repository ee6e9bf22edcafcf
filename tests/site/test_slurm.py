import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.site import slurm


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("90", 5400),
        ("02:07.5", 127.5),
        ("1:02:03", 3723),
        ("2-3", 183_600),
        ("2-3:04", 183_840),
        ("UNLIMITED", None),
    ],
)
def test_durations(text, seconds):
    assert slurm.duration_s(text) == seconds


@given(st.integers(0, 10**9))
def test_a_duration_reads_back(seconds):
    assert slurm.duration_s(slurm.format_duration(seconds)) == seconds


@pytest.mark.parametrize(
    ("text", "gpus"),
    [
        ("gpu:a100:4(S:0,1),gpu:v100:2", 6),
        ("gres/gpu=2", 2),
        ("gres:gpu:2", 2),
        ("gpu:a100", 1),
        ("gpumem:9,mps:100", 0),
        ("(null)", 0),
    ],
)
def test_gpus_in_gres(text, gpus):
    assert slurm.gres_gpus(text) == gpus


@pytest.mark.parametrize(
    "text", ["gres/gpu=3", "gres/gpu:a=1,gres/gpu:b=2", "gres/gpu:a=3,gres/gpu=3"]
)
def test_a_total_of_gpus_is_not_added_to_its_models(text):
    assert slurm.tres_gpus(slurm.parse_tres(f"cpu=1,{text}")) == 3


@pytest.mark.parametrize(
    ("text", "mib"), [("100", 100), ("1Gc", 8192), ("1Gn", 2048), ("2147486648Mn", 24_000)]
)
def test_memory_requests(text, mib):
    assert slurm.memory_bytes(text, cpus=8, nodes=2) == mib * slurm.MIB


@pytest.mark.parametrize(
    ("comment", "id_"),
    [
        ("gridtide:run 2", "run 2"),
        ("x; gridtide:a b", "a"),
        ("notgridtide:a", None),
        ("gridtide:", None),
    ],
)
def test_the_allocation_in_a_comment(comment, id_):
    assert slurm.allocation_in(comment) == id_


@pytest.mark.parametrize(
    "value",
    [None, True, "7", -2, 0xFFFFFFFE, {"set": False, "number": 0}, {"infinite": True, "number": 0}],
)
def test_what_json_leaves_unset_is_no_number(value):
    assert slurm.json_number(value) is None

import json

import orjson
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from pipeline.accounting.events import JOBS, Forget, Job
from streams.columns import conform, decode, encode_frame, faults, without

LEAST = {"cluster": "a", "job_id": "1", "ended_ms": 5}
scalars = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(-3, 2**33),
    st.floats(-1, 1e6).map(lambda number: round(number, 3)),
    st.sampled_from(["completed", "7", "", '"extra":{}}', "a\\", "\0", "x" * 256]),
    st.text(max_size=5),
)
objects = st.dictionaries(st.text(max_size=3), scalars | st.lists(scalars, max_size=2), max_size=2)
names = st.sampled_from([*Job.model_fields, "unheard_of"])
records = st.builds(
    lambda some, extra: LEAST | some | extra,
    st.dictionaries(names, scalars, max_size=2),
    st.fixed_dictionaries({}, optional={"extra": objects}),
)
spellings = st.sampled_from(
    [orjson.dumps, lambda r: json.dumps(r).encode(), lambda r: json.dumps(r, indent=1).encode()]
)
payloads = st.builds(lambda r, interval: interval(r), records, spellings) | st.binary(max_size=8)


def as_jobs(frame):
    rows = frame.drop("row").to_dicts()
    return [Job(**row | {"extra": row["extra"] and json.loads(row["extra"])}) for row in rows]


@given(st.lists(payloads, max_size=12))
def test_a_batch_decodes_as_the_declaration_decodes_each_event_alone(values):
    good, bad = {}, []
    for row, value in enumerate(values):
        try:
            good[row] = JOBS.decode(value)
        except ValidationError:
            bad.append(row)
    decoded = decode(values, JOBS, Job)
    assert dict(zip(decoded.frame["row"], as_jobs(decoded.frame), strict=True)) == good
    assert [row for row, _ in decoded.rejected] == bad
    assert [JOBS.decode(v) for v in encode_frame(decoded.frame, JOBS, Job).values] == [
        *good.values()
    ]


@pytest.mark.parametrize(
    "tail",
    [
        b',"cpu_s":1e400}',
        b',"cpus":99999999999999999999999}',
        b',"cpus":1.5}',
        b',"name":"\\ud800"}',
        b',"name":"\xff"}',
        b',"extra":{"n":' + b"9" * 400 + b"}}",
        b',"extra":{"n":"' + b"9" * 70_000 + b'"}}',
        b',"extra":' + b'{"a":' * 5000 + b"1" + b"}" * 5001,
        b"}\n" + orjson.dumps(LEAST),
    ],
    ids=lambda tail: repr(tail[:20]),
)
def test_an_odd_event_costs_only_itself(tail):
    plain = orjson.dumps(LEAST)
    decoded = decode([plain, plain[:-1] + tail, plain], JOBS, Job)
    assert decoded.frame["row"].to_list() == [0, 2]
    assert [row for row, _ in decoded.rejected] == [1]


def test_events_of_another_class_keep_their_place():
    values = JOBS.encode([Job(**LEAST), Forget(cluster="a")]).values
    assert decode(values, JOBS, Job).others == [(1, Forget(cluster="a"))]


def test_each_bad_row_is_given_its_reason():
    frame = pl.DataFrame(
        {"cluster": ["a", None, "b", "b"], "job_id": "1", "ended_ms": 5, "cpus": [1, 1, -1, None]}
    )
    frame = conform(frame, Job)
    found = faults(frame, Job)
    assert found == [(1, "cluster: is required"), (2, "cpus: must be at least 0")]
    assert encode_frame(without(frame, found), JOBS, Job).keys == [b"a", b"b"]

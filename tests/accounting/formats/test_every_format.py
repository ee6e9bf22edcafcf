"""What holds for all formats alike."""

import gzip
import json
import zlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.accounting.formats import FORMATS
from pipeline.accounting.formats.shared import elements, lines
from tests.accounting.formats import samples
from tests.accounting.formats.reading import has, read
from tests.accounting.formats.samples import END, FILES, START, SUBMIT, file_of, numbers

every_format = pytest.mark.parametrize("name", FILES)
by_lines = pytest.mark.parametrize(
    "name",
    sorted(
        FILES.keys() - {"loadleveler", "ogf-ur", "sacct-json", "htcondor", "htcondor-xml", "qacct"}
    ),
)


def test_these_tests_know_every_format():
    assert {known.name for known in FORMATS} == set(FILES)


@every_format
def test_it_is_recognised_and_gives_the_same_job(name):
    reading = read(file_of(name), site={"clusters": {"alpha": {}}}, cluster="beta")
    assert (reading.upload.format.name, reading.reasons, numbers(reading.jobs)) == (
        name,
        [],
        [1, 2, 3],
    )
    times = {"submitted_ms": SUBMIT * 1000, "started_ms": START * 1000, "ended_ms": END * 1000}
    has(reading.jobs[0], cluster="beta", cpus=4, state="completed", **times)
    assert not reading.upload.notes


@every_format
@pytest.mark.parametrize(
    "saved",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.rstrip("\n"),
        lambda text: f"\n{text}\n  \n\n",
        lambda text: gzip.compress(text.encode()),
    ],
    ids=["windows", "no last line end", "blank lines", "gzip"],
)
def test_how_a_file_was_saved_makes_no_difference(name, saved):
    reading = read(saved(file_of(name)))
    assert (reading.jobs, reading.reasons) == (read(file_of(name)).jobs, [])


@every_format
def test_the_size_of_blocks_makes_no_difference(name, monkeypatch):
    whole = read(file_of(name, 5)).jobs
    monkeypatch.setattr(lines, "BLOCK_LINES", 1)
    monkeypatch.setattr("pipeline.ingest.uploads.PIECE_CHARS", 97)
    monkeypatch.setattr(lines, "FRAME_RECORDS", 2)
    monkeypatch.setattr(elements, "FEED_BYTES", 97)
    assert read(file_of(name, 5), name).jobs == whole


@every_format
def test_a_cut_file_keeps_its_complete_records_and_gives_no_half_one(name):
    text, whole = file_of(name), read(file_of(name)).jobs
    second_ends = len(file_of(name, 2)) - len(FILES[name][2])
    last_record = len(FILES[name][1](3))
    for size in range(second_ends + 1, second_ends + last_record, max(last_record // 25, 1)):
        reading = read(text[:size], name)
        assert reading.jobs in (whole[:2], whole), text[:size]
        assert reading.jobs == whole or reading.reasons, text[:size]


@every_format
def test_a_cut_gzip_file_gives_no_half_record(name):
    text = file_of(name)
    packer = zlib.compressobj(wbits=31)
    data = packer.compress(text[: -len(FILES[name][2]) - 50].encode()) + packer.flush(
        zlib.Z_FULL_FLUSH
    )
    reading = read(data, name)
    assert numbers(reading.jobs) == [1, 2]
    assert "gzip file is cut short" in reading.reasons[-1]


@by_lines
def test_a_bad_line_is_reported_by_its_number_and_the_others_go_on(name):
    opening, record, _ = FILES[name]
    reading = read(f"{opening}{record(1)}not|a:record,at;all\n{record(2)}")
    [letter] = reading.letters
    assert (numbers(reading.jobs), letter.origin) == ([1, 2], f"f:{opening.count(chr(10)) + 2}")


@every_format
@settings(max_examples=25)
@given(data=st.data())
def test_no_damage_raises_or_gives_an_event_that_the_consumer_would_refuse(name, data):
    text = file_of(name).encode()
    junk = st.sampled_from(
        [b"9" * 40, b"-1", b"1e999", b"nan", b"\0", b"\xff", b"\n", b'"', b"|", b":", b"[", b""]
    )
    for _ in range(data.draw(st.integers(1, 4))):
        at = data.draw(st.integers(0, len(text)))
        text = text[:at] + data.draw(junk) + text[at + data.draw(st.integers(0, 12)) :]
    reading = read(text, name)  # which decodes every event as the consumer does
    assert len(reading.jobs) <= 3


@every_format
def test_an_empty_file_gives_no_job(name):
    assert read("", name).jobs == []


@pytest.mark.parametrize(
    "text",
    [
        samples.SACCT_HEADER + samples.sacct(comment="gridtide:run 2"),
        f'{{"jobs": [{samples.sacct_json(comment="gridtide:run 2")}]}}',
        samples.jobcomp(comment="gridtide:run 2"),
        samples.jsonl(allocation_id="run 2"),
        samples.pbs(more='comment="gridtide:run 2"'),
        samples.lsf(comment="gridtide:run 2"),
        samples.htcondor(comment="gridtide:run 2"),
        samples.loadleveler(more="<LL_StepComment>gridtide:run 2</LL_StepComment>"),
    ],
)
def test_a_comment_ties_a_job_to_its_allocation(text):
    has(read(text).job, allocation_id="run 2")


@pytest.mark.parametrize("value", ["many", -4, 10**30, 1.5, [4]])
def test_an_unreadable_optional_value_is_mentioned_and_does_not_cost_the_job(value):
    reading = read(samples.jsonl(1) + samples.jsonl(2, cpus=value))
    assert ([job["cpus"] for job in reading.jobs], reading.reasons) == ([4, None], [])
    assert reading.upload.notes == {"an unreadable cpus was left empty, first at line 2": 1}


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"ended_ms": None}, "ended_ms: is required"),
        ({"job_id": "x" * 256}, "job_id: is longer than 255 characters"),
        ({"started_ms": END * 1000 + 1}, "it ends before it starts"),
    ],
)
def test_what_the_consumer_would_refuse_is_rejected_with_its_line(changes, reason):
    reading = read(samples.jsonl(1) + samples.jsonl(2, **changes))
    assert (reading.ids, reading.reasons) == (["1"], [f"f:2: {reason}"])
    assert json.loads(reading.letters[0].payload)["user"] == "alice"


def test_the_cluster_is_the_option_else_the_files_else_the_only_one_else_default():
    def cluster(own, **options):
        return read(samples.jsonl(cluster=own), **options).job["cluster"]

    one = {"clusters": {"only": {}}}
    assert cluster("own", cluster="option", site=one) == "option"
    assert cluster("own", site=one) == "own"
    assert cluster(None, site=one) == "only"
    assert cluster(None) == "default"


def test_names_are_the_same_with_padding_or_separate_accents():
    has(read(samples.jsonl(user=" Zoe\u0308 ", queue="")).job, user="Zo\u00eb", queue=None)


def test_our_csv_from_a_spreadsheet_has_decimal_commas_and_may_have_lost_digits():
    reading = read(f"job_id;ended_ms;cpus;cpu_s\n1;{END}000;4;2,5\n2;1,70929E+12;4;1\n")
    has(reading.jobs[0], cpus=4, cpu_s=2.5)
    assert reading.reasons == ["f:3: ended_ms: '1,70929E+12' is not epoch milliseconds in full"]

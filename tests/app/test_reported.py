"""Small inputs after faults met in public files, each with its model-labelled answer."""

import json

import pytest

from testbed.sites import ROOT, public_data

CASES = ROOT.parent / "shared" / "data" / "reported" / "cases.jsonl"
LINES = CASES.read_text().splitlines() if CASES.exists() else ["{}"]


@pytest.mark.parametrize("case", list(map(json.loads, LINES)), ids=lambda case: case.get("file"))
def test_a_reported_case_gives_its_answer(site, case):
    folder = public_data("reported")
    want, file = dict(case["want"]), folder / case["file"]
    loaded = ROOT / case["ingest_instead"] if "ingest_instead" in case else file
    done = site.run("ingest", loaded, *case["ingest_args"], status=want.pop("exit", 0))
    assert want.pop("stderr", "") in done.stderr
    if want:
        answer = site.json(*(file if word == file.name else word for word in case["query"]))
        first = answer[0] if isinstance(answer, list) else answer
        assert {field: first[field] for field in want} == want

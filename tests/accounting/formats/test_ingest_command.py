import json

import pytest

from testbed.sites import ROOT
from tests.accounting.formats.samples import END, jobcomp, jsonl, sacct_json


def test_a_dry_run_says_what_it_would_load_and_publishes_nothing(site):
    options = [
        "--columns",
        "JobID,NCPUS,End,State",
        "--timezone",
        "Asia/Tokyo",
        "--cluster",
        "east",
    ]
    text = "1|4|2024-03-01T20:00:00|FAILED\n2|4|Unknown|RUNNING\n3|4|never|FAILED\n"
    done = site.run("ingest", "-", "--dry-run", *options, "-o", "json", stdin=text, status=1)
    [summary] = json.loads(done.stdout)
    expected = {"cluster": "east", "timezone": "Asia/Tokyo", "last_ms": END * 1000}
    assert summary.items() >= (expected | {"records": 1, "passed_over": 1, "rejected": 1}).items()
    assert "stdin:3: the end 'never'" in done.stderr
    assert site.events("accounting.jobs") == site.events("dead-letters") == []


@pytest.mark.parametrize("output", ["json", "csv"])
def test_what_jobs_prints_loads_back(site, output):
    site.ingest(ROOT / "examples/loadleveler.xml")
    site.ingest("-", stdin=jsonl(name='=1+1,"a"\nb', subjob=False, extra={"a": [1, "\n"]}))
    printed = site.run("jobs", "--output", output).stdout
    site.ingest("-", "--cluster", "copy", stdin=printed)
    original, copy = (site.json("jobs", "--cluster", name) for name in ("default", "copy"))
    assert len(original) == 5
    assert [job | {"cluster": "default"} for job in copy] == original


def test_a_suspended_slurm_run_is_one_job_through_three_formats_in_any_order(site):
    times = {"start": END - 3600, "end": END, "elapsed": 3000}
    texts = [
        f"JobID|Start|End|ElapsedRaw|TotalCPU|NCPUS\n7|{END - 3600}|{END}|3000|00:10:00|4\n",
        f'{{"jobs": [{sacct_json(time=times)}]}}',
        jobcomp(),
    ]
    files = [site.folder / f"{n}.txt" for n in range(3)]
    for path, text in zip(files, texts, strict=True):
        path.write_text(text)
    site.ingest(*files, "--cluster", "forwards")
    site.ingest(*reversed(files), "--cluster", "backwards")
    first, second = (job | {"cluster": None} for job in site.json("jobs"))
    assert first == second
    assert (first["core_s"], first["cpu_s"]) == (12_000, 600)

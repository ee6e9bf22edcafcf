"""What holds for every format: tags, prompts, long first records and other encodings."""

import json
from itertools import chain, zip_longest

import pytest

from testbed.sites import ROOT, public_data

SAMPLES = [
    "accounting/slurm/26.05/sacct.psv",
    "accounting/slurm/22.05/sacct.json",
    "accounting/ogf-ur/JobUsageRecord02.xml",
    "fabric/ufm-small.txt",
    "ranking/ldif/glue13-nebraska.ldif",
    "nettest/osu/pkb_latency.txt",
    "reported/nccl-pair-hosts.txt",
]
TAGS = {
    "pdsh": "login1: ",
    "srun": " 0: ",
    "kubectl": "[pod/tests-7d9/main] 2026-03-01T10:00:00.123456789Z ",
    "mpirun": "[1,0]<stdout>:",
    "journalctl": "Mar  1 10:00:00 login1 run.sh[71]: ",
    "compose": "tests-1  | ",
    "ts": "2026-03-01 10:00:00 ",
    "clock": "[10:00:01] [g1] ",
    "container": "2026-03-01T10:00:00.123456789Z stdout F ",
}
JOB = "{}|{}|2026-03-01T10:00:00|2026-03-01T11:00:00|4|COMPLETED"
HEADER = "JobID|User|Start|End|AllocCPUS|State"


def summary(site, data, *options, status=0):
    (file := site.folder / "file").write_bytes(data if isinstance(data, bytes) else data.encode())
    done = site.run("ingest", file, "--dry-run", "-o", "json", *options, status=status)
    rows = [{k: v for k, v in row.items() if "_ms" not in k} for row in json.loads(done.stdout)]
    return rows, done.stderr


@pytest.mark.parametrize("sample", SAMPLES)
def test_tags_and_prompts_cost_no_record(site, sample):
    text = public_data(sample).read_text().rstrip() + "\n"
    clean = summary(site, text)[0]
    assert clean[0]["records"]
    for name, tag in TAGS.items():
        tagged = "".join(f"{tag}{line}\r\n" for line in text.splitlines())
        assert summary(site, tagged)[0] == clean, name
    for prompt in (
        "[ada@login1 ~]$ ",
        "(base) ada@login1:~/runs$ ",
        "login1:~ # ",
        "head% ",
        "\x1b[32m[login1 ~]\x1b[0m$ ",
    ):
        assert summary(site, f"{prompt}cat file\n{text}{prompt}")[0] == clean, prompt


@pytest.mark.parametrize("sample", SAMPLES)
def test_utf16_is_refused_by_name(site, sample):
    text = public_data(sample).read_text()
    [row] = summary(site, text)[0][:1]
    for options in ((), ("--format", row["format"])):
        if not (options and sample.endswith(".xml")):
            data = text.encode("utf-16")
            assert "not UTF-8" in summary(site, data, *options, status=1)[1]


def test_hosts_that_answer_at_once_are_sorted_apart_and_errors_name_the_files_line(site):
    def ad(host, number):
        fields = f"ClusterId = {number}", "ProcId = 0", "JobStatus = 4", f'Owner = "{host}"'
        return [f"{host}: {line}\n" for line in (*fields, "CompletionDate = 1772359200", "")]

    mixed = chain.from_iterable(zip_longest(ad("a", 1), ad("b", 2)))
    site.run("ingest", "-", stdin="".join(mixed))
    assert {(job["job_id"], job["user"]) for job in site.json("jobs")} == {
        ("1.0", "a"),
        ("2.0", "b"),
    }
    lines = (
        f"a: {HEADER}",
        f"b: {HEADER}",
        "b: 3|ada|soon|late|4|COMPLETED",
        f"a: {JOB.format(4, 'ada')}",
    )
    [row], said = summary(site, "\n".join(lines) + "\n", status=1)
    assert (row["records"], "file:3: " in said) == (1, True)


@pytest.mark.parametrize("first", ["# saved on Monday", "sacct: warning: no such user"])
def test_comments_and_warnings_around_json_cost_no_record(site, first):
    text = public_data("accounting/slurm/22.05/sacct.json").read_text()
    assert summary(site, f"{first}\n{text}\n# end\n")[0][0]["records"] == 14


def test_a_first_column_before_a_spaced_bar_is_no_tag(site):
    rows = HEADER, *(JOB.format(f"7_{task}", "ada") for task in range(30))
    site.run("ingest", "-", stdin="\n".join(rows).replace("|", " | ") + "\n")
    assert {job["job_id"] for job in site.json("jobs")} == {f"7_{task}" for task in range(30)}


def test_a_first_column_of_times_is_no_tag(site):
    rows = "End JobID Start NCPUS", "2026-03-01T11:00:00 7 2026-03-01T10:00:00 4"
    aligned = [" ".join(cell.ljust(19) for cell in row.split()) + "\n" for row in rows]
    rule = " ".join(["-" * 19] * 4) + "\n"
    assert summary(site, aligned[0] + rule + aligned[1] * 30)[0][0]["records"] == 30


def test_stray_bytes_are_kept_and_named(site):
    [row], said = summary(site, f"{HEADER}\n{JOB.format(1, 'josé')}\n".encode("latin-1"))
    assert row["records"] == 1
    assert "not UTF-8" in said
    assert r"jos\xe9" in said


def test_xml_in_an_encoding_that_it_does_not_declare_is_named(site):
    text = (ROOT / "examples" / "loadleveler.xml").read_text().replace("</", "é</", 1)
    assert "not UTF-8" in summary(site, text.encode("latin-1"), status=1)[1]


@pytest.mark.parametrize("size", [100_000, 3_000_000])
def test_the_telling_key_may_follow_a_long_first_record(site, size):
    job = {"script": "x" * size, "jobid": 7, "@start": "2026-03-01T10:00:00", "state": "COMPLETED"}
    text = json.dumps(job | {"@end": "2026-03-01T11:00:00"}) + "\n"
    assert summary(site, text)[0][0]["records"] == 1


def test_a_followed_file_may_have_tags(site):
    site.configure(accounting={"follow": [{"path": "jobs.txt"}]})
    for lines in ([HEADER, JOB.format(1, "ada")], [JOB.format(2, "bob")]):
        with (site.folder / "jobs.txt").open("a") as file:
            file.writelines(f"login1: {line}\n" for line in lines)
        site.run("run", "--once")
    assert sorted(job["job_id"] for job in site.json("jobs")) == ["1", "2"]

"""What docs/architecture.md says is enough to add something, tried on a copy of the source."""

import ast
import graphlib
import json
import shutil
import subprocess
import sys
from collections import Counter

import grimp
import pytest

from testbed.sites import ROOT

PACKAGES = ("gridtide", "pipeline", "streams")
JOB = {"cluster": "alpha", "job_id": "1", "ended_ms": 1_700_000_000_000}


@pytest.fixture
def edit(tmp_path_factory):
    """`edit(site, path, old, new)` has the site run from a changed copy."""
    copy = tmp_path_factory.mktemp("source")
    for package in PACKAGES:
        shutil.copytree(ROOT / package, copy / package)

    def change(site, path, old, new):
        text = (copy / path).read_text() if (copy / path).exists() else ""
        assert old in text
        (copy / path).write_text(text.replace(old, new, 1))
        site.in_process, site.env["PYTHONPATH"] = False, str(copy)

    return change


def test_a_field_added_to_the_jobs_class_alone_reaches_an_existing_store(each_site, edit):
    each_site.ingest("-", stdin=json.dumps(JOB) + "\n")
    each_site.run("jobs")
    events, last = "pipeline/accounting/events.py", 'in up to 64 KiB."""\n'
    edit(each_site, events, "    name: Text", "    billing: Count | None = None\n    name: Text")
    edit(
        each_site, events, last, f"{last}    qos: str | None = None\n    spot: bool | None = None\n"
    )
    more = {"billing": 7, "qos": "high", "spot": True, "extra": {"a": 1}}
    lines = [JOB | {"billing": 3}, JOB | {"job_id": "2"} | more]
    each_site.ingest("-", stdin="".join(json.dumps(line) + "\n" for line in lines))
    new, corrected = each_site.json("jobs")
    assert ({name: new[name] for name in more}, corrected["billing"]) == (more, 3)
    assert "billing" in each_site.run("schema", "accounting.jobs").stdout


FORMAT = """
import polars as pl
from pipeline.accounting.formats.shared.normaliser import job_format

def frames(upload):
    rows = [(at, line, *line.split()[1:]) for at, line in upload.lines()]
    yield pl.DataFrame(rows, ["line", "raw", "job_id", "ended_ms"], orient="row")

FORMAT = job_format("tiny", lambda head: head.startswith("tiny "), frames)
"""


def test_a_format_is_one_file_and_its_place_in_the_table(site, edit):
    edit(site, "pipeline/accounting/formats/tiny.py", "", FORMAT)
    table = "pipeline/accounting/formats/__init__.py"
    edit(site, table, "    swf,\n", "    swf,\n    tiny,\n")
    edit(site, table, "    swf.FORMAT,\n", "    swf.FORMAT,\n    tiny.FORMAT,\n")
    (site.folder / "log").write_text("tiny 7 1700000000000\n")
    site.configure(accounting={"follow": [{"path": "log", "format": "tiny"}]})
    site.run("run", "--once")
    assert [job["job_id"] for job in site.json("jobs")] == ["7"]


def test_a_format_that_is_not_known_fails_the_check_of_the_configuration(site):
    site.configure(accounting={"follow": [{"path": "log", "format": "tiny"}]})
    assert "accounting.follow.format" in site.run("config", "check", status=2).stderr


QUERY = '''
class LongestQuery(Query, JobFilter, command="longest"):
    """Show the longest job."""

    async def run(self, app: App) -> list[results.JobRecord]:
        from pipeline.accounting.usage.queries import latest_jobs
        from pipeline.accounting.usage.results import JobRecord

        jobs = await app.query("usage", lambda db: list(latest_jobs(db, self.selection)))
        return [JobRecord(**max(jobs, key=lambda job: job["wall_s"]))]


class UsageQuery('''


def test_one_declaration_gives_a_command_a_route_and_a_method(site, edit, serving):
    lines = [JOB | {"job_id": str(wall_s), "wall_s": wall_s} for wall_s in (5, 9, 7)]
    site.ingest("-", stdin="".join(json.dumps(line) + "\n" for line in lines))
    edit(site, "pipeline/app/api/accounting.py", "class UsageQuery(", QUERY)
    with serving(site) as web:
        [job] = site.json("longest", "--cluster", "alpha", "--server", web.url)
        assert (job["job_id"], web.get("/api/longest?since=2020-01").json()) == ("9", [job])
    script = "import gridtide; print(gridtide.open().longest()[0].wall_s)"
    said = subprocess.check_output([sys.executable, "-c", script], cwd=site.folder, env=site.env)
    assert said == b"9.0\n"


def test_no_modules_import_each_other_in_a_circle():
    graph = grimp.build_graph(*PACKAGES, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    graphlib.TopologicalSorter(imports).prepare()


def test_no_two_types_share_a_name():
    names = Counter()
    for path in (path for package in PACKAGES for path in (ROOT / package).rglob("*.py")):
        for node in ast.parse(path.read_text()).body:
            match node:
                case ast.ClassDef(name):
                    names[name] += 1
                case ast.Assign([ast.Name(name)]) if name[0].isupper() and not name.isupper():
                    names[name] += 1
    assert [name for name, count in names.items() if count > 1] == []

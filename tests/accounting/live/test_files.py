import os
import time
from pathlib import Path

import pytest

from streams.sources.files import list_files
from testbed.services.servers import wait_for
from tests.accounting.formats.samples import FILES, file_of, numbers, pbs


def append(path, text):
    with path.open("a") as file:
        file.write(text)


def test_every_format_is_followed_across_a_restart_in_the_middle_of_a_record(site):
    site.configure(accounting={"follow": [{"path": name, "cluster": name} for name in FILES]})
    growing = [name for name, (_, _, closing) in FILES.items() if not closing and name != "qacct"]
    for name in FILES:
        append(site.folder / name, file_of(name, 2)[: -20 if name in growing else None])
    site.run("run", "--once", "--only", "sources")
    for name in growing:
        append(site.folder / name, file_of(name, 2)[-20:])
    site.run("run", "--once", "--only", "sources")
    events = site.events("accounting.jobs")
    found = {name: numbers(job for job in events if job["cluster"] == name) for name in FILES}
    assert found == {name: [1, 2] for name in FILES}
    assert len({job["ended_ms"] for job in events}) == 1
    assert site.events("dead-letters") == []


def test_a_running_site_follows_a_rotation_while_another_source_fails(each_site):
    site, path = each_site, each_site.folder / "sacct.log"
    header, record, _ = FILES["sacct"]
    follow = [{"path": "sacct.log", "every": 0.1}, {"path": "missing/*.log"}]
    site.configure(accounting={"follow": follow})
    append(path, header + record(1))
    with site.running("--only", "sources,usage"):
        wait_for(lambda: site.events("accounting.jobs"), "the first job")
        append(path, f"2|cut|short\n{record(3)}")
        path.rename(site.folder / "sacct.log.1")
        append(path, header + record(4))
        wait_for(lambda: len(site.json("jobs")) == 3, "the later jobs")
    assert sorted(numbers(site.events("accounting.jobs"))) == [1, 3, 4]
    [letter] = site.events("dead-letters")
    assert letter["origin"].endswith(":3")
    errors = {state["name"]: state["error"] for state in site.events("sources")}
    assert errors == {
        f"jobs:{path}": None,
        f"jobs:{site.folder}/missing/*.log": f"{site.folder}/missing does not exist",
    }


def test_files_that_were_written_while_the_clock_was_ahead_are_read_to_their_ends(site):
    site.configure(accounting={"follow": [{"path": "*.log"}]})
    append(site.folder / "1.log", file_of("sacct", 2).rstrip("\n"))
    os.utime(site.folder / "1.log", (time.time() + 10**7,) * 2)
    site.run("run", "--once", "--only", "sources")
    append(site.folder / "2.log", pbs())
    site.run("run", "--once", "--only", "sources")
    assert numbers(site.events("accounting.jobs")) == [1, 2, 7]


def test_a_file_of_no_known_format_does_not_stop_its_folder(site):
    (site.folder / "in").mkdir()
    append(site.folder / "in/README", "Accounting logs go here.\n")
    append(site.folder / "in/20240301", pbs())
    site.configure(accounting={"follow": [{"path": "in"}]})
    for _ in range(2):
        site.run("run", "--once", "--only", "sources")
    assert numbers(site.events("accounting.jobs")) == [7]
    [letter] = site.events("dead-letters")
    assert "not recognised" in letter["reason"]


@pytest.mark.parametrize(
    ("section", "complaint"),
    [
        ({"sacct": [{}, {}]}, "two sources are both sacct"),
        (
            {"follow": [{"path": "x", "format": "torque"}]},
            "format: no format is called torque; the known formats are csv,",
        ),
        ({"jobcomp": [{"topic": "slurm"}]}, "kafka.bootstrap_servers"),
    ],
)
def test_a_wrong_source_is_named_at_start(site, section, complaint):
    site.configure(accounting=section)
    assert complaint in site.run("run", "--once", status=2).stderr


def test_a_file_that_is_rotated_while_its_folder_is_listed_is_not_missed(tmp_path, monkeypatch):
    (path := tmp_path / "sacct.log").write_text("old")
    inode, iterdir = path.stat().st_ino, Path.iterdir

    def list_and_rotate(folder):
        listed = list(iterdir(folder))
        path.rename(tmp_path / "sacct.log.1")
        path.write_text("new")
        return listed

    monkeypatch.setattr(Path, "iterdir", list_and_rotate)
    wanted, _ = list_files(path)
    assert inode in {stamp.inode for stamp in wanted.values()}

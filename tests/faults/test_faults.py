import json
import os
import shutil
import subprocess

import pytest

from testbed.services.servers import missing, wait_for
from testbed.storm import weather


async def test_nothing_is_lost_or_counted_twice_through_every_kind_of_fault(tmp_path):
    storm = await weather(tmp_path, seed=1, faults=9, pause_s=0.5, every_s=0.4)
    assert len(storm.faults) == 9


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=48m", "tmpfs", disk]
    if os.geteuid() or subprocess.run(mount).returncode:
        missing("the right to mount a small disk", "run the tests as root")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def jobs(start, stop):
    job = {"cluster": "alpha", "ended_ms": 1_700_000_000_000, "cpus": 2, "wall_s": 5}
    return "".join(json.dumps(job | {"job_id": str(n)}) + "\n" for n in range(start, stop))


def fill(disk, spare_bytes=0):
    with (disk / "ballast").open("ab") as ballast:
        os.posix_fallocate(ballast.fileno(), 0, shutil.disk_usage(disk).free - spare_bytes)


def test_a_full_disk_is_one_clear_line_and_loses_nothing(site, small_disk):
    site.configure(data_dir=str(small_disk / "data"))
    site.ingest("-", stdin=jobs(0, 20_000))
    fill(small_disk)
    for command, stdin in ((["usage"], None), (["ingest", "-"], jobs(20_000, 40_000))):
        [line] = site.run(*command, stdin=stdin, status=3).stderr.splitlines()
        assert "cannot use" in line
    (small_disk / "ballast").unlink()
    site.ingest("-", stdin=jobs(20_000, 40_000))
    assert site.json("usage")[0]["core_s"] == 400_000


def test_a_running_pipeline_waits_out_a_full_disk(site, small_disk):
    site.configure(data_dir=str(small_disk / "data"))
    site.run("run", "--once")
    site.ingest("-", stdin=jobs(0, 50_000))
    fill(small_disk, spare_bytes=2**20)
    with site.running("--only", "usage") as process:
        wait_for(lambda: "full" in (site.folder / "stderr.log").read_text(), "the disk to fill")
        (small_disk / "ballast").unlink()
        assert site.json("usage")[0]["core_s"] == 500_000
        assert process.poll() is None
    site.run("replay", "--verify")

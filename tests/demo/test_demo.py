import re
import subprocess
import sys
import zipfile

from testbed.services.servers import free_port
from testbed.sites import ROOT


def test_a_failed_cable_moves_the_ranking_and_the_next_placement(site):
    site.configure(kafka={"bootstrap_servers": f"127.0.0.1:{free_port()}"})  # never contacted
    for _ in range(2):  # the second demo replaces the first
        story = site.run("demo", "--no-serve").stdout
        assert re.findall(r"(first|second) +placed +(\w+)", story) == [
            ("first", "birch"),
            ("second", "cedar"),
        ]
        assert re.findall(r"ESTIMATE\n(\w+)", story) == ["birch", "cedar"]
    assert not (site.folder / "data").exists()


def test_a_folder_with_other_files_is_left_alone(site):
    assert "holds other files" in site.run("demo", "--folder", ".", status=2).stderr
    assert [path.name for path in site.folder.iterdir()] == ["config.yaml"]


def test_the_wheel_holds_all_that_the_demo_needs(site, tmp_path_factory):
    built = tmp_path_factory.mktemp("wheel")
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", built],
        cwd=ROOT,
        check=True,
    )
    with zipfile.ZipFile(next(built.glob("*.whl"))) as wheel:
        wheel.extractall(built)
        shipped = set(wheel.namelist())
    sources = [
        path
        for package in ("gridtide", "pipeline", "streams")
        for path in (ROOT / package).rglob("*.*")
    ]
    assert {str(p.relative_to(ROOT)) for p in sources if p.suffix != ".pyc"} <= shipped
    site.in_process = False
    site.env["PYTHONPATH"] = str(built)
    assert "placed" in site.run("demo", "--no-serve").stdout

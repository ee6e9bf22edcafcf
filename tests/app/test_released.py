"""A data folder that a release wrote, from synthetic input, must open whole in every later one."""

import shutil
from pathlib import Path

import pytest

FOLDERS = sorted(Path(__file__).with_name("released").glob("*.tar.xz"))


@pytest.mark.parametrize("kept", ["store and log", "log"])
@pytest.mark.parametrize("archive", FOLDERS, ids=lambda path: path.name)
def test_a_released_data_folder_gives_the_same_answers(site, archive, kept):
    shutil.unpack_archive(archive, site.folder)
    for path in (site.folder / "data").iterdir():
        if kept == "log" and path.name != "log.sqlite":
            path.unlink()
    [usage] = site.json("usage")
    assert (usage["jobs"], usage["core_s"]) == (6, 16_590_600)
    assert [(row["id"], row["status"]) for row in site.json("allocations")] == [("kept", "placed")]
    assert [row["host"] for row in site.json("hosts") if row["status"] == "down"] == ["birch01"]
    assert (len(site.json("rank")), len(site.json("nettest", "report"))) == (3, 96)
    assert site.json("budgets")[0]["reserved"] == 24

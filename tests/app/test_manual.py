"""What the README and the shipped configuration say can be done as written."""

import re
import shlex
import shutil

import pytest

from pipeline.app.config.loading import load_config
from testbed.sites import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_shipped_configuration_is_valid_with_every_example_switched_on(tmp_path):
    assert load_config(ROOT / "config.yaml").clusters == {}
    _, _, keys = (ROOT / "config.yaml").read_text().partition("\n\n")
    (tmp_path / "config.yaml").write_text(re.sub(r"(?m)^# ", "", keys))
    assert len(load_config(tmp_path / "config.yaml").clusters["alpha"].capacities()) == 4


def test_the_readmes_commands_work(site):
    shutil.copytree(ROOT / "examples", site.folder / "examples")
    commands = re.findall(r"(?m)^\.venv/bin/gridtide (.*)", PAGES[0].read_text())
    assert len(commands) == 3
    for command in commands:
        assert len(site.run(*shlex.split(command, comments=True)).stdout.splitlines()) > 1


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text())
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]

import json
import shutil

import pytest

from testbed.fat_tree import FatTree
from testbed.serving import serve
from testbed.sites import ROOT, Site

HOSTS = [{"names": "n[0001-0008]", "cpu": 8, "ram": "16GiB"}]


def job_lines(ids, **fields):
    job = {"cluster": "alpha", "cpus": 2, "wall_s": 1800, "account": "physics", **fields}
    ends = ({"job_id": str(id_), "ended_ms": 1_700_000_000_000 + id_} for id_ in ids)
    return "".join(json.dumps(job | end) + "\n" for end in ends)


@pytest.fixture
def jobs():
    return job_lines


@pytest.fixture(scope="module")
def lived(tmp_path_factory):
    """A running site with a little of everything. Tests may add to it, but take nothing away."""
    site = Site(tmp_path_factory.mktemp("lived"), in_process=True)
    settings = {
        "clusters": {"alpha": {"hosts": HOSTS}},
        "timezone": "Asia/Tokyo",
        "usage": {
            "apel": {"site": "EXAMPLE", "outgoing": "spool", "clusters": {"alpha": {"score": 10}}}
        },
        "allocation": {"budgets": [{"account": "physics", "granted": 1, "since": "2020-01-01"}]},
    }
    shutil.copy(ROOT / "examples" / "ces.ldif", site.folder)
    with serve(site, **settings) as site.web:
        site.run("ingest", "ces.ldif", "-", stdin=(fabric := FatTree(8, radix=8)).dump())
        fabric.unplug("n0002 HCA-1")
        site.run("ingest", "-", stdin=fabric.dump())
        lines = job_lines(range(3), extra={"a": [1]})
        site.run("ingest", "-", stdin=lines + "{}\n", status=1)
        site.run("allocate", "kept", "--cpu", 1, "--ram", "1GiB")
        yield site


@pytest.fixture
def login(lived, tmp_path):
    """A login node, with no configuration and no data."""
    node = Site(tmp_path, in_process=True)
    (tmp_path / "config.yaml").unlink()
    node.env["GRIDTIDE_SERVER"] = lived.web.url
    return node

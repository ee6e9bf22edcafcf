import pytest

from testbed.cabling import two_level
from testbed.services.ibsim import Ibsim


@pytest.fixture
def simulate(tmp_path):
    """Start ibsim on a dump, and attach a site's commands to it."""
    started = []

    def start(site, dump):
        started.append(sim := Ibsim(tmp_path / "ibsim", dump))
        site.env |= sim.env
        site.in_process = False
        return sim

    yield start
    for sim in started:
        sim.stop()


@pytest.fixture
def cabling():
    """Six hosts on three leaves under two spines. The collector is on n01, under leaf1."""
    return two_level()


@pytest.fixture
def sim(site, cabling, simulate, tmp_path):
    return simulate(site, cabling.write(tmp_path / "fabric.txt"))

"""The simulated site: three clusters, and the folder that the demo keeps them in."""

import fcntl
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import yaml

from pipeline.app.config.model import Config
from streams.errors import BadConfig
from streams.outages import outages

MARKER = "SIMULATED"
HOSTS_PER_LEAF = 8


@dataclass(frozen=True)
class Machine:
    name: str
    size: int
    cores: int
    gpus: int
    usual_wait_s: int
    link: str
    rtt_us: float
    bytes_per_s: float

    @property
    def hosts(self) -> list[str]:
        return [f"{self.name}{number:02}" for number in range(1, self.size + 1)]


BIRCH = Machine("birch", 32, 64, 0, 20, "4xHDR", 2.2, 23e9)
CEDAR = Machine("cedar", 48, 48, 0, 50, "4xEDR", 2.8, 11.5e9)
MAPLE = Machine("maple", 16, 96, 4, 900, "4xNDR", 2.0, 46e9)
MACHINES = (BIRCH, CEDAR, MAPLE)
BUDGETS = {"astro": 1_500_000, "climate": 1_100_000, "genomics": 800_000, "materials": 2_400_000}


@contextmanager
def demo_folder(folder: Path) -> Iterator[None]:
    """Empty the folder of an earlier demo. One that holds anything else is left alone."""
    marker = folder / MARKER
    with outages(folder):
        folder.mkdir(parents=True, exist_ok=True)
        if not marker.exists() and any(folder.iterdir()):
            raise BadConfig(f"{folder} holds other files; name an empty one with --folder")
        marker.write_text("All data here is simulated. `gridtide demo` replaces it.\n")
    with marker.open() as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise BadConfig(f"a demo is running in {folder}; name another with --folder") from None
        for part in ("data", "input"):
            shutil.rmtree(folder / part, ignore_errors=True)
        (folder / "input").mkdir()
        yield


def demo_config(folder: Path, own: Config) -> Config:
    """Of the user's configuration, only how to serve is taken: never the log or the store."""

    def hosts(of: Machine) -> dict[str, object]:
        names = f"{of.name}[01-{of.size}]"
        return {"names": names, "cpu": of.cores, "ram": f"{4 * of.cores}GiB", "gpus": of.gpus}

    settings = {
        "clusters": {machine.name: {"hosts": [hosts(machine)]} for machine in MACHINES},
        "allocation": {"budgets": [{"account": a, "granted": g} for a, g in BUDGETS.items()]},
    }
    text = yaml.safe_dump({"data_dir": "data"} | settings, default_flow_style=None, sort_keys=False)
    (folder / "config.yaml").write_text(f"# A simulated site.\n{text}")
    return Config.model_validate(settings | {"data_dir": folder / "data", "web": own.web})

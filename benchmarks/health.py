"""The CPU time of the `health` consumer and of the fabric commands, on a synthetic fat tree.

With --dump, on that file instead.
"""

import argparse
import os
import resource
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path
from statistics import median
from time import process_time

from pipeline.app.migrations import MIGRATIONS
from pipeline.app.wiring import HEALTH_CONSUMER
from pipeline.fabric.compare import Observation
from pipeline.fabric.events import CHANGES
from pipeline.fabric.parts import Port
from pipeline.fabric.tracker import Tracker
from pipeline.health.events import HOST_HEALTH
from streams.settings import StoreSettings
from streams.store.database import Store
from testbed.driver import Driver
from testbed.fat_tree import FatTree, parsed
from testbed.sites import GRIDTIDE

ROUNDS = 15


def time_consumer(dump: str, folder: Path) -> None:
    seen = parsed(dump).observation(10**12)
    tracker = Tracker("ib")
    first = tracker.observe(seen)
    known, clock = tracker.topology, iter(range(10**12 + 10**6, 10**13, 10**6))
    levels = known.tree.levels
    with closing(Store(folder, StoreSettings(), MIGRATIONS)) as store:
        driver = Driver(HEALTH_CONSUMER, store)

        def send(records: list) -> tuple[float, int]:
            encoded = list(CHANGES.encode(records).values)
            began = process_time()
            driver.send({CHANGES: encoded})
            return (process_time() - began) * 1000, len(driver.emitted(HOST_HEALTH))

        def report(what: str, results: list[tuple[float, int]]) -> None:
            took, hosts = (median(column) for column in zip(*results, strict=True))
            print(f"{what:<44}{took:9.1f} ms  {hosts:6.0f} hosts published")

        def pull(ports: list[Port]) -> tuple[float, int]:
            links = [known.link_at(port) for port in ports]
            root = [node for node in seen.nodes if levels.get(node.guid) == 0][:1]
            result = send(tracker.observe(Observation(next(clock), root, down=ports)))
            send(tracker.observe(Observation(next(clock), root, links)))
            return result

        def cables(level: int) -> list[Port]:
            lower = (min(ends, key=lambda p: levels.get(p.guid, -1)) for ends in known.links)
            wanted = (p for p in lower if level >= 0 or known.nodes[p.guid].host)
            return [port for port in wanted if levels.get(port.guid, -1) == level]

        print(", ".join(f"{known.counts()[name]:,} {name}" for name in ("switches", "adapters")))
        report("first checkpoint", [send(first)])
        driver.restart()
        report("restart", [send([])])
        for what, level in (
            ("a host's cable", -1),
            ("a leaf's uplink", 0),
            ("a spine's uplink", 1),
        ):
            if ports := cables(level)[-ROUNDS:]:
                report(f"pull {what}", [pull([port]) for port in ports])
        leaves = [guid for guid, level in levels.items() if level == 0][-ROUNDS:]
        report("a leaf dies", [pull([k.far(g) for k in known.links_of(g)]) for g in leaves])
        dark = cables(-1)[: len(cables(-1)) // 10]
        send(tracker.observe(Observation(next(clock), down=dark)))
        report("pull a host's cable, with a tenth down", [pull([p]) for p in cables(-1)[-ROUNDS:]])


def time_commands(dump: str, folder: Path) -> None:
    (folder / "dump.txt").write_text(dump)
    env = {name: value for name, value in os.environ.items() if not name.startswith("GRIDTIDE_")}
    for command in (
        "ingest dump.txt",
        "ingest dump.txt",
        "fabric show",
        "fabric changes",
        "hosts",
        "alerts",
        "fabric export --as slurm",
        "fabric export --as xml",
        "fabric export --as dot",
    ):
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        subprocess.run(
            [GRIDTIDE, *command.split()], cwd=folder, env=env, check=True, capture_output=True
        )
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        took = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
        print(f"gridtide {command:<35}{took:9.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--adapters", type=int, default=10_000)
    parser.add_argument("--dump", type=Path, help="an ibnetdiscover dump")
    options = parser.parse_args()
    dump = options.dump.read_text() if options.dump else FatTree(options.adapters).dump()
    with tempfile.TemporaryDirectory() as folder:
        time_consumer(dump, Path(folder) / "store")
        time_commands(dump, Path(folder))


if __name__ == "__main__":
    main()

"""Events per CPU-second of the `usage` consumer and its peers, on one broker and one topic.

The peers keep every job, count it once, and sum by cluster, day, account, user and queue. They are
timed over the second half of the run, when they are warm. gridtide is timed over all of it, less
what a run with nothing to read costs. The broker's CPU counts for nobody; PostgreSQL's counts.

The first run fetches the peers into the user's cache, and needs a JDK and Maven.
"""

import argparse
import asyncio
import json
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import ExitStack
from datetime import date
from pathlib import Path

from benchmarks.usage_jobs import consume, measure, publish_jobs, tree_cpu_s
from testbed.services.kafka import Kafka, kafka_jars
from testbed.services.postgres import Postgres
from testbed.sites import Site

PEERS = Path(__file__).with_name("usage_peers").absolute()
CONTENDERS = ("sqlite", "kafka-streams", "postgresql", "quix", "bare")


def cached(name, make):
    folder = kafka_jars().with_name(name)
    if not (folder / "complete").exists():
        for command in make(folder):
            subprocess.run(command, check=True)
        (folder / "complete").touch()
    return folder


def peer_command(name, folder):
    if name == "bare":
        return [sys.executable, PEERS / "bare.py"]
    if name == "quix":
        venv = cached(
            "quixstreams-3.28",
            lambda at: [
                [sys.executable, "-m", "venv", at],
                [at / "bin/pip", "install", "-q", "quixstreams==3.28.*"],
            ],
        )
        return [venv / "bin/python", PEERS / "quix.py"]
    fetch = ["mvn", "-q", "-f", PEERS / "pom.xml", "dependency:copy-dependencies"]
    jars = cached("kafka-streams-4.4.0", lambda at: [[*fetch, f"-DoutputDirectory={at}"]])
    subprocess.run(["javac", "-cp", f"{jars}/*", "-d", folder, PEERS / "Usage.java"], check=True)
    return ["java", "-Xmx1g", "-XX:+UseParallelGC", "-cp", f"{jars}/*:{folder}", "Usage"]


def comparable(rows):
    """Jobs by every key, and seconds by all but the day: only gridtide spreads them over days."""
    jobs, seconds = Counter(), Counter()
    for (cluster, day, *names), (count, core_s, cpu_s) in rows:
        jobs[cluster, day, *names] += count
        seconds["core", cluster, *names] += core_s
        seconds["cpu", cluster, *names] += cpu_s
    return +jobs, {key: round(value * 100) for key, value in seconds.items()}


def run_peer(name, folder, kafka, events):
    arguments = kafka.address, "sqlite.accounting.jobs", events, "result.json"
    cost = measure([*peer_command(name, folder), *arguments], cwd=folder)
    result = json.loads((folder / "result.json").read_text())
    rows = []
    for key, sums in result["sums"].items():
        cluster, day, *names = key.split("|")
        day = date.fromordinal(date(1970, 1, 1).toordinal() + int(day))
        rows.append(((cluster, str(day), *names), sums))
    return events / 2 / result["cpu_s"], cost.peak_mb, comparable(rows)


def run_gridtide(site, events, server_cpu_s=lambda: 0):
    before = server_cpu_s()
    cost = consume(site)
    cpu_s = cost.cpu_s + server_cpu_s() - before - consume(site).cpu_s
    keys = ("cluster", "day", "account", "user", "queue")
    rows = site.json("usage", "--by", ",".join(keys))
    pairs = (([r[key] for key in keys], (r["jobs"], r["core_s"], r["cpu_s"])) for r in rows)
    return events / cpu_s, cost.peak_mb, comparable(pairs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=2_000_000)
    parser.add_argument("--only", nargs="+", choices=CONTENDERS, default=CONTENDERS)
    options = parser.parse_args()
    results = {}
    with ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        for name in ("broker", *CONTENDERS):
            (root / name).mkdir()
        kafka = Kafka(root / "broker")
        stack.callback(kafka.stop)

        def filled(name, **more):
            """A journal belongs to one store, so each store has its own copy of the topic."""
            log = {"bootstrap_servers": kafka.address, "topic_prefix": f"{name}."}
            rates = [{"core_hour": 0.02, "gpu_hour": 0.5}]
            site = Site(root / name, kafka=log, usage={"rates": rates}, **more)
            consume(site)
            asyncio.run(publish_jobs(site, 0, options.events))
            return site

        site = filled("sqlite")
        for name in options.only:
            if name == "sqlite":
                results[name] = run_gridtide(site, options.events)
            elif name == "postgresql":
                server = Postgres()
                stack.callback(server.remove)
                results[name] = run_gridtide(
                    filled(name, store={"url": server.new_database()}),
                    options.events,
                    lambda pid=server.process.pid: tree_cpu_s(pid),
                )
            else:
                results[name] = run_peer(name, root / name, kafka, options.events)
            rate, peak_mb, _ = results[name]
            print(f"{name:14}{rate:9,.0f} events per CPU-second {peak_mb:6,.0f} MB", flush=True)
    first, *others = (totals for _, _, totals in results.values())
    assert all(totals == first for totals in others), "the totals differ"
    print(f"All count {first[0].total():,} jobs, with the same totals in {len(first[0]):,} groups.")
    stores = [name for name in results if name in ("sqlite", "postgresql")]
    for store in stores:
        for peer in (name for name in results if name not in stores):
            print(f"gridtide on {store} / {peer}: {results[store][0] / results[peer][0]:.2f}")


if __name__ == "__main__":
    main()

"""Small events that stand for very much are taken cheaply, or refused quickly."""

import resource
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from multiprocessing import get_context
from pathlib import Path
from time import process_time

from pipeline.allocation.events import REQUESTS
from pipeline.app.migrations import MIGRATIONS
from pipeline.ranking.events import CE_STATE
from streams.deadletters import DEAD_LETTERS
from streams.settings import StoreSettings
from streams.store.database import Store
from tests.allocation.ledgers import Allocator, cluster
from tests.ranking.rig import Rig, hosts, jobs

MORE_BYTES = 400 * 2**20
MOST_S = 5


def running(*hostlists, **more):
    listed = ({"job_id": one[:99], "state": "running", "hosts": one} for one in hostlists)
    return jobs(*listed, cluster="a", **more)


def waiting(count, queues_of):
    queues = (",".join(map(str, queues_of(n))) for n in range(count))
    return jobs(*({"job_id": str(n), "state": "waiting", "queue": q} for n, q in enumerate(queues)))


def reports():
    """Each with how many of its events are refused."""
    yield [running("z0[1-200000]", "z1[1-200000]")], 0
    yield [running("z" + "[1-2]x" * 17, "z" * 20_000 + "[1-40000]")], 0
    yield [running(f"z{n}x[1-200000]", changes_only=True) for n in range(30)], 21
    yield [running()], 0
    yield [waiting(5000, lambda n: range(40))], 0
    yield [waiting(5000, lambda n: range(36 * n, 36 * n + 36))], 1
    yield [hosts(queues={str(n): {} for n in range(10_000)})], 1
    wide = {"queues": list(map(str, range(200))), "attributes": {f"a{n}": 1 for n in range(500)}}
    yield [hosts(*({"name": f"n{n}", "cpus": n + 1} | wide for n in range(100)))], 1
    yield [{"ce": "c", "subclusters": [{}] * 1000, "views": [{}] * 30}], 1
    yield [{"ce": "c", "subclusters": [{}] * 1000, "attributes": {"x": [1] * 20_000}}], 1


def requests():
    """Each with the status that they get."""
    many = 'JobType = "Parametric"; Parameters = 9999; x = {};'
    yield [{"id": f"p{n}", "jdl": many.format(n)} for n in range(100)], "refused"
    text = f'a = "{"abbabaaab" * 500}"; text = strcat({", ".join("a" * 50)});'
    searches = " || ".join(f'regexp("a[ab]{{900}}c{n}", text)' for n in range(300))
    jdl = f"{text} Requirements = {searches};"
    yield [{"id": f"r{n}", "jdl": jdl + " " * n} for n in range(4)], "refused"
    yield [{"id": "all", "count": 10**6, "cpu": 0.008, "near": "n[1-1000]"}], "placed"


def try_under_a_cap(folder):
    held = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (held + MORE_BYTES,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (60, 60))

    def send(driver, topic, events):
        began_s = process_time()
        driver.send({topic: events})
        assert process_time() - began_s < MOST_S, str(events)[:200]
        return driver

    with closing(Store(folder, StoreSettings(), MIGRATIONS)) as store:
        clusters = {"a": cluster("n[1-1000]")}
        rank = Rig(store, clusters=clusters, ranking={"profiles": {"cms": {"vo": "cms"}}})
        for events, refused in reports():
            assert len(send(rank, CE_STATE, events).emitted(DEAD_LETTERS)) == refused
        site = Allocator(store, clusters=clusters)
        for events, status in requests():
            assert send(site, REQUESTS, events).status(events[-1]["id"]) == [status]


def test_small_events_need_little_memory_and_time(tmp_path):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        pool.submit(try_under_a_cap, tmp_path).result()


def test_a_job_is_counted_on_a_host_that_is_listed_after_it(allocator):
    job = {"job_id": "1", "state": "running", "hosts": "n[1-4]", "cpus": 12}
    site = allocator(clusters={})
    for names in ([], ["n1"], ["n2"], ["n1", "n2"]):
        site.scheduler([{"name": name, "cpus": 8} for name in names], [job])
    assert site.ask("x", cpu=6).status == "waiting"
    site.scheduler([{"name": "n1", "cpus": 8}], [])
    assert site.status("x") == ["placed"]


def test_waiters_with_costly_jdls_do_not_slow_every_batch(allocator):
    sums = "".join(f"a{n} = a{n + 1} + a{n + 1};" for n in range(12))
    site = allocator(clusters={"a": cluster("n1")})
    site.ask("full", cpu=8)
    began_s = process_time()
    site.send(
        {REQUESTS: [{"id": str(n), "jdl": f"{sums} a12 = {n}; Rank = a0;"} for n in range(20)]}
    )
    all_s, began_s = process_time() - began_s, process_time()
    site.health("n1")
    assert process_time() - began_s < all_s / 2

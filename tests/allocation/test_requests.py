import shlex
import subprocess

import pytest

from pipeline.allocation.events import REQUESTS
from pipeline.ranking.events import CE_STATE
from pipeline.site.events import ALLOCATIONS
from pipeline.site.resources import Resource
from streams.deadletters import DEAD_LETTERS
from tests.allocation.ledgers import GIB, cluster, hosts_of

TWO = {"a": cluster(), "b": cluster("m[1-2]")}


def test_a_resource_is_equal_whatever_its_id():
    one = Resource(1, 2, 3, id="x")
    assert one == Resource(1, 2, 3) and hash(one) == hash(Resource(1, 2, 3, id="y"))
    assert (one.with_ram(9).amounts(), one.with_ram(9).id) == ((9, 2, 3, 0), "x")


def test_an_id_alone_or_with_nulls_asks_for_one_core(allocator):
    nulls = dict.fromkeys(
        ["action", "count", "cpu", "ram_bytes", "disk_bytes", "gpus", "wall_s", "account", "jdl"]
    )
    site = allocator().send({REQUESTS: [{"id": "x"}, {"id": "y", "other": 1} | nulls]})
    assert [(s.status, s.count, s.cpu) for s in site.states.values()] == [("placed", 1, 1)] * 2


def test_the_best_ranked_ce_with_room_is_taken_and_the_reason_says_so(allocator):
    site = allocator(clusters=TWO).send({CE_STATE: [{"ce": "a", "response_time_s": 600}]})
    first, second = site.ask("x", cpu=8, count=2), site.ask("y", cpu=8)
    assert (first.ce, hosts_of(first), second.ce) == ("b", {"m1": 1, "m2": 1}, "a")
    assert "b ranks best" in first.reason


def test_a_jdl_chooses_among_the_ces(allocator):
    site = allocator(clusters=TWO)
    for ce in "abab":
        jdl = f'Requirements = other.GlueCEUniqueID == "{ce}";'
        assert site.ask(f"{ce}{site.version()}", jdl=jdl).ce == ce


def test_a_queue_limits_the_hosts_and_names_the_partition(allocator):
    placed = allocator(clusters={"a": cluster() | {"queues": {"short": {"hosts": "n2"}}}}).ask("x")
    assert (placed.ce, hosts_of(placed)) == ("a/short", {"n2": 1})
    assert "--partition=short" in placed.sbatch


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"cpu": 9}, "never fit: no host has 9 CPU"),
        ({"gpus": 1}, "never fit: no host has 1 CPU, 1 GPU"),
        ({"cpu": 3, "count": 5}, "never fit: a holds 4 × (3 CPU) at most"),
        ({"cpu": 8, "padding": 0.1}, "never fit: no host has 8.8 CPU"),
        ({"ram_bytes": 2**53, "count": 10**6, "padding": 10}, "never fit"),
        ({"cpu": 0}, "asks for no CPU"),
        ({"jdl": "Requirements = false;"}, "no CE with hosts matches"),
        ({"jdl": "Requirements = (;"}, "JDL, line 1"),
    ],
)
def test_what_can_never_be_placed_is_refused_with_the_reason(allocator, fields, reason):
    site = allocator()
    refused = site.ask("x", **fields)
    assert (refused.status, refused.placements) == ("refused", []) and reason in refused.reason
    assert site.ask("all", cpu=8, count=2).status == "placed"


def test_a_site_without_hosts_says_where_to_get_them(allocator):
    assert "no hosts are known" in allocator(clusters={}).ask("x").reason


def test_a_repeated_id_books_nothing_and_gets_the_same_state(allocator):
    site = allocator()
    first = site.ask("x", cpu=8)
    site.send({REQUESTS: [{"id": "x", "cpu": 1}, {"id": "y", "cpu": 8}, {"id": "y", "cpu": 8}]})
    assert first in site.emitted(ALLOCATIONS) and site.status("y") == ["placed"]
    released = site.ask("x", "release")
    site.restart()
    assert site.ask("x", cpu=8) == released == site.ask("x", "release")


def test_each_token_gets_its_own_answer(allocator):
    requests = [{"id": "x"}, {"id": "x", "action": "resize", "cpu": 99}, {"id": "x"}]
    site = allocator().send({REQUESTS: [r | {"token": f"t{n}"} for n, r in enumerate(requests)]})
    answers = [(a.token, bool(a.refusal), a.repeat) for a in site.states["x"].answers]
    assert answers == [("t0", False, False), ("t1", True, False), ("t2", False, True)]
    assert (site.states["x"].status, site.states["x"].cpu) == ("placed", 1)


def test_releasing_an_unknown_id_is_refused_and_leaves_the_id_free(allocator):
    site = allocator()
    assert site.ask("x", "release").reason == "no allocation has the id x"
    assert site.ask("x").status == "placed"


@pytest.mark.parametrize(
    "bad", [{"cpu": -1}, {"count": 0}, {"id": "a\nb"}, {"account": "\0"}, {"near": "n[3-1]"}]
)
def test_a_bad_request_is_a_dead_letter_and_its_neighbours_go_on(allocator, bad):
    site = allocator().send({REQUESTS: [{"id": "bad"} | bad, {"id": "good"}]})
    assert len(site.emitted(DEAD_LETTERS)) == 1 and list(site.states) == ["good"]


def test_sbatch_options_match_an_even_plan(allocator):
    site = allocator(clusters={"a": cluster(gpus=2, disk="1TB")})
    fields = {"cpu": 4, "ram_bytes": GIB, "disk_bytes": GIB, "gpus": 1, "wall_s": 5400}
    assert site.ask("x", count=4, account="phys", **fields).sbatch == (
        "--comment=gridtide:x --account=phys --nodelist=n1,n2 --nodes=2 --ntasks=4 "
        "--ntasks-per-node=2 --cpus-per-task=4 --mem=2048 --tmp=2048 --gpus-per-task=1 "
        "--time=01:30:00"
    )


def test_an_uneven_plan_asks_for_memory_by_cpu(allocator):
    options = allocator().ask("x", count=3, cpu=4, ram_bytes=GIB).sbatch.split()
    assert "--mem-per-cpu=256" in options and not any(o.startswith("--mem=") for o in options)


def test_names_stay_text_in_a_shell(allocator, tmp_path):
    name = "a b'; touch gotcha; echo \"$(touch gotcha)` *"
    site = allocator(clusters={"a": cluster("n[01-40]")})
    options = site.ask(name, account=name, count=40, cpu=8).sbatch
    words = subprocess.check_output(["sh", "-c", f"printf '%s\\n' {options}"], cwd=tmp_path)
    assert words.decode().splitlines() == shlex.split(options)
    expected = [f"--comment=gridtide:{name}", f"--account={name}", "--nodelist=n[01-40]"]
    assert shlex.split(options)[:3] == expected and not (tmp_path / "gotcha").exists()

import pytest

from pipeline.accounting.events import USAGE
from pipeline.allocation.events import REQUESTS
from pipeline.site.events import ALLOCATIONS
from tests.allocation.ledgers import GIB, cluster, hosts_of

ONE = {"a": cluster("n1")}


def slurm_host(used=0, **more):
    return {"name": "n1", "cpus": 8, "ram_bytes": 32 * GIB, "used_cpus": used, **more}


def running(id_, cpus):
    return {"job_id": "7", "state": "running", "cpus": cpus, "hosts": "n1", "allocation_id": id_}


def test_what_other_jobs_use_is_not_free(allocator):
    site = allocator(clusters={}).scheduler([slurm_host(used=6)])
    assert (site.ask("x", cpu=2).status, site.ask("y", cpu=1).status) == ("placed", "waiting")
    assert site.scheduler([slurm_host(used=5)]).status("y") == ["placed"]


def test_a_job_known_both_ways_counts_once(allocator):
    site = allocator(clusters=ONE)
    site.ask("x", cpu=4)
    site.scheduler([slurm_host(used=5)], [running("x", 4)])
    [load] = site.loads()
    parts = [load[f"cpu{part}"] for part in ("", "_allocated", "_other", "_free")]
    assert (parts, load["allocations"]) == ([8, 4, 1, 3], ["x"])
    assert (site.ask("y", cpu=3).status, site.ask("z", cpu=1).status) == ("placed", "waiting")


def test_a_job_that_outlives_its_allocation_still_holds_its_cores(allocator):
    site = allocator(clusters=ONE)
    site.ask("x", cpu=8)
    site.scheduler([slurm_host(used=8)], [running("x", 8)]).ask("x", "release")
    assert site.ask("y").status == "waiting"


def test_the_accounting_record_ends_an_allocation(allocator):
    site = allocator(clusters=ONE)
    site.ask("x", cpu=8), site.ask("y", cpu=8)
    assert site.charge(None, 1, "x", "unknown").status("x", "y") == ["released", "placed"]


def test_a_record_that_is_read_with_its_request_still_ends_it(allocator):
    ended = {"kind": "charges", "version": 1, "cluster": "a", "account": None, "days": {}}
    inputs = {REQUESTS: [{"id": "x"}], USAGE: [ended | {"ended_allocations": ["x"]}]}
    assert allocator().send(inputs).status("x") == ["released"]


def test_a_lease_expires_only_once_the_inputs_are_caught_up(allocator):
    site = allocator(clusters=ONE)
    assert site.ask("x", cpu=8, lease_s=60).expires_ms == site.task.progress.deadline_ms
    site.ask("y", cpu=8, lease_s=10)
    assert site.send(after_s=61, caught_up=False).status("x") == ["placed"]
    assert site.ask("x", "renew").expires_ms == site.now_ms + 60_000
    assert site.send(after_s=59).status("x", "y") == ["placed", "waiting"]
    assert site.send(after_s=1).status("x", "y") == ["expired", "placed"]
    assert site.send(after_s=10).status("y") == ["expired"]
    assert site.task.progress.deadline_ms is None
    assert "is expired" in site.ask("x", "renew").answers[0].refusal


def test_a_resize_keeps_its_hosts_and_frees_what_it_gives_up(allocator):
    site = allocator()
    [host] = hosts_of(site.ask("x", cpu=4, ram_bytes=GIB))
    assert hosts_of(site.ask("x", "resize", count=2)) == {host: 2}
    grown = site.ask("x", "resize", count=3)
    assert (hosts_of(grown)[host], grown.ram_bytes) == (2, GIB) and "--ntasks=3" in grown.sbatch
    assert site.ask("y", cpu=8).status == "waiting"
    assert hosts_of(site.ask("x", "resize", count=2)) == {host: 2}
    assert site.status("y") == ["placed"]


def test_a_resize_that_does_not_fit_changes_nothing(allocator):
    site = allocator(clusters=ONE)
    before, _ = site.ask("x", cpu=4), site.ask("y", cpu=2)
    after = site.ask("x", "resize", cpu=7)
    assert "no room" in after.answers[0].refusal
    assert after.model_copy(update={"version": before.version, "answers": []}) == before


def test_a_host_that_goes_down_flags_its_allocations_until_it_is_back(allocator):
    site = allocator(clusters={"a": cluster("n[1-3]")})
    site.ask("x", cpu=8, count=2)
    flagged = site.health("n1", "down").states["x"]
    assert (flagged.status, flagged.down_hosts) == ("placed", ["n1"])
    assert [(one.host, one.count) for one in flagged.replacement] == [("n3", 1)]
    site.ask("y", cpu=8)
    assert (site.states["x"].down_hosts, site.states["x"].replacement) == (["n1"], [])
    assert site.health("n1").states["x"].down_hosts == []


def test_a_resize_moves_an_allocation_off_its_down_hosts(allocator):
    site = allocator(clusters={"a": cluster("n[1-3]")})
    site.ask("x", cpu=8, count=2)
    moved = site.health("n1", "down").ask("x", "resize")
    assert (hosts_of(moved), moved.down_hosts) == ({"n2": 1, "n3": 1}, [])
    assert hosts_of(site.health("n1").ask("y", cpu=8)) == {"n1": 1}


def test_a_replacement_stays_under_the_jobs_switch(allocator):
    site = allocator(clusters={"a": cluster("n[1-7]")})
    for n, leaf in enumerate("aaaabbb", 1):
        site.health(f"n{n}", switches=[leaf])
    assert list(hosts_of(site.ask("x", cpu=8, count=2))) == ["n5", "n6"]
    site.health("n5", "down", switches=["b"])
    assert [one.host for one in site.states["x"].replacement] == ["n7"]


def test_two_allocations_are_not_offered_the_same_replacement(allocator):
    site = allocator()
    site.ask("x", cpu=4), site.ask("y", cpu=4), site.ask("z", cpu=4)
    site.health("n1", "down")
    assert [len(site.states[id_].replacement) for id_ in "xy"] == [1, 0]


@pytest.mark.parametrize(("jobs", "down"), [([running("x", 1)], []), ([], ["n1"])])
def test_a_drained_host_takes_nothing_new_but_finishes_its_jobs(allocator, jobs, down):
    site = allocator(clusters=ONE)
    site.ask("x")
    site.scheduler([slurm_host(closed="drain")], jobs)
    assert (site.states["x"].down_hosts, site.ask("y").status) == (down, "waiting")


def test_a_host_that_leaves_the_configuration_counts_as_down(allocator):
    site = allocator()
    site.ask("x", cpu=8, count=2), site.ask("y", cpu=8, count=2)
    site.configure(clusters=ONE)
    assert site.send().states["x"].down_hosts == ["n2"] and site.status("y") == ["waiting"]
    assert site.ask("x", "release").status == "released"


def test_a_recorded_placement_is_taken_as_it_is(allocator):
    recorded = {"id": "x", "version": 1, "at_ms": 5, "status": "placed", "sequence": 1, "cpu": 8}
    recorded |= {"count": 1, "ce": "a", "cluster": "a", "placements": [{"host": "n2", "count": 1}]}
    site = allocator().send({REQUESTS: [{"id": "x"}]}, recorded={ALLOCATIONS: [recorded]})
    assert hosts_of(site.states["x"]) == {"n2": 1}
    assert (hosts_of(site.ask("y", cpu=8)), site.ask("z").status) == ({"n1": 1}, "waiting")

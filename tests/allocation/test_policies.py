from hypothesis import given
from hypothesis import strategies as st

from pipeline.allocation.ledger.host_arrays import HostArrays
from pipeline.allocation.placement.policies import POLICIES, Demand, place
from pipeline.health.events import HostHealth


def pool_of(free, **health):
    """Hosts with (RAM, cores) or (RAM, cores, GPUs) free."""
    pool = HostArrays(
        {name: (ram, 0, cores, sum(gpus)) for name, (ram, cores, *gpus) in free.items()}
    )
    for at, name in enumerate(pool.names):
        fields = {"cluster": "a", "host": name, "version": 1, "status": "healthy"}
        pool.set_state(at, True, HostHealth(**fields | health.get(name, {})))
        pool.set_free(at, pool.capacity[:, at].tolist())
    return pool


def placed(pool, count=1, policy="aligned", need=(1, 0, 1, 0), **more):
    plan = place(pool, pool.free, pool.open, Demand(need, count, policy, **more))
    return plan and {pool.names[at]: instances for at, instances in plan.items()}


def tree_of(**leaves):
    """Leaves with so many hosts of one slot. A leaf's first letter names the switch above it."""
    hosts = {f"{leaf}_{n}": leaf for leaf, size in leaves.items() for n in range(size)}
    health = {host: {"switches": [leaf, leaf[0], "core"]} for host, leaf in hosts.items()}
    return pool_of(dict.fromkeys(hosts, (1, 1)), **health)


def leaves_of(plan):
    return {host.partition("_")[0] for host in plan}


def test_first_fit_goes_by_name_and_best_fit_by_the_least_free():
    pool = pool_of({"n10": (2, 2), "n2": (4, 4), "n30": (1, 1)})
    assert placed(pool, 5, "first-fit") == {"n2": 4, "n10": 1}
    assert placed(pool, 2, "best-fit") == {"n30": 1, "n10": 1}


def test_round_robin_deals_evenly_and_respects_capacity():
    pool = pool_of({"a": (1, 1), "b": (9, 9), "c": (9, 9)})
    assert placed(pool, 8, "round-robin") == {"a": 1, "b": 4, "c": 3}
    assert [placed(pool, 1, "round-robin", turn=n) for n in range(4)] == [{h: 1} for h in "abca"]


def test_the_default_matches_a_demand_to_hosts_of_its_shape():
    pool = pool_of({"fat": (1024, 48), "gpu": (256, 64, 4), "thin": (256, 128)})
    assert placed(pool, need=(128, 0, 4, 0)) == {"fat": 1}
    assert placed(pool, need=(32, 0, 16, 0)) == {"thin": 1}


def test_the_default_keeps_empty_hosts_whole():
    assert placed(pool_of({"empty": (256, 64), "used": (128, 32)}), need=(4, 0, 1, 0)) == {
        "used": 1
    }


def test_the_default_takes_the_lowest_switch_and_the_fewest_leaves():
    pool = tree_of(a1=2, a2=2, a3=2, b1=3, b2=4, b3=1, c1=5)
    assert leaves_of(placed(pool, 3)) == {"b1"}
    assert leaves_of(placed(pool, 6)) == {"b1", "b2"}
    assert leaves_of(placed(pool, 9)) == {"b2", "c1"}


def test_data_locality_weighs_latency_against_bandwidth():
    nearest = [
        {"host": "quick", "rtt_us": 1, "bandwidth_bytes_per_s": 1e6},
        {"host": "wide", "rtt_us": 500, "bandwidth_bytes_per_s": 1e10},
    ]
    pool = pool_of(
        dict.fromkeys(["data", "far", "neighbour", "quick", "wide"], (1, 1)),
        data={"nearest": nearest, "switches": ["leaf"]},
        neighbour={"switches": ["leaf"]},
    )
    for size, order in [(100, ["quick", "wide"]), (10**9, ["wide", "quick"])]:
        plan = placed(pool, 4, "data-locality", near=["data"], data_bytes=size)
        assert list(plan) == ["data", *order, "neighbour"]


@given(
    st.lists(
        st.tuples(st.integers(0, 9), st.integers(0, 9), st.booleans(), st.text("ab", max_size=3)),
        min_size=1,
        max_size=12,
    ),
    st.tuples(st.integers(0, 4), st.just(0), st.integers(1, 3), st.just(0)),
    st.integers(1, 15),
)
def test_every_policy_places_all_that_fits_and_takes_degraded_hosts_last(hosts, need, count):
    free = {f"n{n}": host[:2] for n, host in enumerate(hosts)}
    slow = {f"n{n}" for n, host in enumerate(hosts) if host[2]}
    health = {
        name: {"status": "degraded" if name in slow else "healthy", "switches": list(host[3])}
        for name, host in zip(free, hosts, strict=True)
    }
    room = {n: min(r // need[0] if need[0] else 99, c // need[2]) for n, (r, c) in free.items()}
    sound = sum(slots for name, slots in room.items() if name not in slow)
    for policy in POLICIES:
        plan = placed(pool_of(free, **health), count, policy, need, near=["n1"])
        assert bool(plan) == (sum(room.values()) >= count)
        if plan:
            assert sum(plan.values()) == count and all(0 < plan[n] <= room[n] for n in plan)
            assert sum(plan.get(name, 0) for name in slow) == max(0, count - sound)

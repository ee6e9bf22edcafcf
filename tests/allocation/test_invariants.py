"""Random histories, checked by arithmetic that shares no code with the ledger.

Three consumers get the same batches. One keeps its memory, one is restarted, and one takes the
first one's decisions as recorded for a while, as a lost store does. All must publish the same.
"""

from collections import Counter
from contextlib import ExitStack, closing
from fractions import Fraction
from math import ceil, floor
from pathlib import Path
from shutil import copytree
from tempfile import TemporaryDirectory

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule, run_state_machine_as_test

from pipeline.accounting.events import USAGE
from pipeline.allocation.events import REQUESTS
from pipeline.allocation.placement.policies import POLICIES
from pipeline.app.migrations import MIGRATIONS
from pipeline.health.events import HOST_HEALTH
from pipeline.ranking.events import CE_STATE
from pipeline.site.events import ALERTS, ALLOCATIONS
from streams.settings import StoreSettings
from streams.store.database import Store
from tests.allocation.ledgers import TODAY, Allocator

HOSTS = {  # cores, RAM, disk, GPUs
    ("a", "n1"): (8, 64, 100, 0),
    ("a", "n2"): (8, 64, 100, 0),
    ("a", "n3"): (4, 128, 50, 2),
    ("b", "n1"): (16, 32, 100, 1),
}
GRANTED = 40
SETTINGS = {
    "clusters": {
        cluster: {
            "hosts": [
                dict(zip(("names", "cpu", "ram", "disk", "gpus"), (name, *offer), strict=True))
                for (owner, name), offer in HOSTS.items()
                if owner == cluster
            ]
        }
        for cluster in "ab"
    },
    "allocation": {"overtakes": 3, "budgets": [{"account": "phys", "granted": GRANTED}]},
}

SHAPES = {
    "count": st.integers(1, 4),
    "cpu": st.sampled_from([0.5, 1, 2, 4, 8]),
    "ram_bytes": st.sampled_from([0, 8, 32, 64]),
    "disk_bytes": st.sampled_from([0, 40]),
    "gpus": st.sampled_from([0, 0, 1]),
    "padding": st.sampled_from([0, 0, 0.25]),
    "wall_s": st.sampled_from([3600, 7200]),
    "lease_s": st.sampled_from([10, 100]),
}
NEW = st.fixed_dictionaries(
    SHAPES
    | {
        "lease_s": st.none() | SHAPES["lease_s"],
        "account": st.sampled_from([None, "phys"]),
        "policy": st.sampled_from(list(POLICIES)),
    }
)
AMENDMENT = st.fixed_dictionaries(
    {
        "id": st.integers(0, 99),
        "action": st.sampled_from(["allocate", "renew", "resize", "release"]),
    },
    optional=SHAPES,
)


def need_of(state):
    padded = (state.cpu, state.ram_bytes, state.disk_bytes)
    return [*(Fraction(n) * (1 + Fraction(state.padding)) for n in padded), state.gpus]


def cost_of(state):
    cores = max(ceil(state.cpu), floor(need_of(state)[0]))
    return cores * state.count * Fraction(state.wall_s) / 3600


class History(RuleBasedStateMachine):
    def __init__(self, empty_store, seen):
        super().__init__()
        self.seen = seen
        self.cleanup = ExitStack()
        folder = Path(self.cleanup.enter_context(TemporaryDirectory()))
        stores = (
            Store(copytree(empty_store, folder / n), StoreSettings(), MIGRATIONS) for n in "123"
        )
        self.live, self.restarted, self.restored = (
            Allocator(self.cleanup.enter_context(closing(store)), **SETTINGS) for store in stores
        )
        self.restoring = True
        self.ids = []
        self.down, self.others, self.charged = set(), Counter(), Counter()

    def some_id(self, number):
        """Mostly one that is placed or waits."""
        live = [i for i, s in self.live.states.items() if s.status in ("placed", "waiting")]
        ids = (live if number % 5 else self.ids) or ["unknown"]
        return ids[number % len(ids)]

    @rule(requests=st.lists(NEW | AMENDMENT, min_size=1, max_size=6))
    def request(self, requests):
        sent = []
        for request in requests:
            if "id" not in request:
                self.ids.append(f"r{len(self.ids)}")
            id_ = self.some_id(request["id"]) if "id" in request else self.ids[-1]
            sent.append(request | {"id": id_, "token": "t"})
        self.step({REQUESTS: sent})
        answers = sum(len(event.answers) for event in self.live.emitted(ALLOCATIONS))
        assert answers == len(sent)

    @rule(seconds=st.sampled_from([5, 20, 200, -70, -200]), caught_up=st.booleans())
    def wait(self, seconds, caught_up):
        self.step({}, after_s=seconds, caught_up=caught_up)

    @rule(
        place=st.sampled_from(list(HOSTS)), status=st.sampled_from(["down", "degraded", "healthy"])
    )
    def change_health(self, place, status):
        self.down = self.down | {place} if status == "down" else self.down - {place}
        event = {"cluster": place[0], "host": place[1], "status": status}
        self.step({HOST_HEALTH: [event | {"version": self.live.version()}]})

    @rule(cores=st.sampled_from([0, 4, 16]))
    def run_other_jobs(self, cores):
        self.others["b", "n1"] = cores
        host = {"name": "n1", "cpus": 16, "used_cpus": cores}
        self.step({CE_STATE: [{"kind": "hosts", "cluster": "b", "hosts": [host]}]})

    @rule(number=st.integers(0, 99), cluster=st.sampled_from("ab"), amount=st.integers(0, 12))
    def finish_job(self, number, cluster, amount):
        self.charged[cluster] += amount
        id_ = self.some_id(number)
        event = {"kind": "charges", "version": self.live.version(), "cluster": cluster}
        event |= {"account": "phys", "days": {TODAY: self.charged[cluster]}}
        self.step({USAGE: [event | {"ended_allocations": [id_]}]})
        assert id_ not in self.placed()

    @rule(restored=st.booleans())
    def restart(self, restored):
        self.restarted.restart()
        self.restoring &= not restored

    def placed(self):
        return {id_: state for id_, state in self.live.states.items() if state.status == "placed"}

    def booked(self):
        booked = {place: [0, 0, 0, 0] for place in HOSTS}
        for state in self.placed().values():
            assert sum(one.count for one in state.placements) == state.count
            for one in state.placements:
                for row, amount in enumerate(need_of(state)):
                    booked[state.cluster, one.host][row] += one.count * amount
        return booked

    def step(self, inputs, **options):
        before, states = self.placed(), dict(self.live.states)
        self.live.send(inputs, **options)
        outputs = {topic: self.live.emitted(topic) for topic in (ALLOCATIONS, ALERTS)}
        self.restarted.send(inputs, **options)
        self.restored.send(inputs, **options, recorded=outputs if self.restoring else None)
        for twin in (self.restarted, self.restored):
            assert {topic: twin.emitted(topic) for topic in outputs} == outputs
            assert twin.task.progress.deadline_ms == self.live.task.progress.deadline_ms
        for event in outputs[ALLOCATIONS]:
            was = states.get(event.id)
            self.seen[was and was.status, event.status] += 1
            reinstated = was and was.status == "expired" and options.get("after_s", 0) < 0
            if was and was.sequence and was.status not in ("placed", "waiting") and not reinstated:
                assert event.status == was.status
            if event.status == "expired" and was.status == "placed":
                assert options.get("caught_up", True) and event.expires_ms <= self.live.now_ms
        self.check(before, options.get("caught_up", True))

    def check(self, before, caught_up):
        booked, placed = self.booked(), self.placed()
        for place, offer in HOSTS.items():
            assert all(b <= o for b, o in zip(booked[place], offer, strict=True))
        reserved = sum(cost_of(state) for state in placed.values() if state.account)
        for id_, state in placed.items():
            places = [(state.cluster, one.host) for one in state.placements]
            assert state.down_hosts == [place[1] for place in places if place in self.down]
            if state.expires_ms:
                left_ms = state.expires_ms - self.live.task.progress.at_ms
                assert (left_ms > 0 or not caught_up) and left_ms <= state.lease_s * 1000
            if id_ not in before and "set back" not in state.reason:
                assert not state.down_hosts
                assert all(booked[p][0] + self.others[p] <= HOSTS[p][0] for p in places)
            if state.account and (id_ not in before or cost_of(state) > cost_of(before[id_])):
                assert self.charged.total() + reserved <= GRANTED
        waiting = [state for state in self.live.states.values() if state.status == "waiting"]
        if waiting:  # nothing holds the oldest back, so it waits only for lack of room
            oldest = min(waiting, key=lambda state: state.sequence)
            affordable = self.charged.total() + reserved + cost_of(oldest) <= GRANTED
            if affordable or not oldest.account:
                assert all(self.room(c, need_of(oldest), booked) < oldest.count for c in "ab")

    def room(self, cluster, need, booked):
        total = 0
        for place in (p for p in HOSTS if p[0] == cluster and p not in self.down):
            free = [o - b for o, b in zip(HOSTS[place], booked[place], strict=True)]
            free[0] -= self.others[place]
            total += max(0, min(f // n for f, n in zip(free, need, strict=True) if n))
        return total

    @rule()
    def count_what_is_booked(self):
        loads = self.live.loads()
        keys = "cpu_allocated", "ram_allocated_bytes", "disk_allocated_bytes", "gpus_allocated"
        assert {(r["cluster"], r["host"]): [r[k] for k in keys] for r in loads} == self.booked()

    def nothing_leaks(self):
        """With all released, the whole site and all that is left of the budget can be had."""
        self.step({REQUESTS: [{"id": id_, "action": "release"} for id_ in self.live.states]})
        self.run_other_jobs(0)
        for place in sorted(self.down):
            self.change_health(place, "healthy")
        if (left := GRANTED - self.charged.total()) > 0:
            assert self.live.ask("rest", account="phys", wall_s=3600 * left).status == "placed"
            self.live.ask("rest", "release")
        for n, place in enumerate([("b", "n1"), ("a", "n3"), ("a", "n1"), ("a", "n2")]):
            whole = dict(zip(("cpu", "ram_bytes", "disk_bytes", "gpus"), HOSTS[place], strict=True))
            assert self.live.ask(f"whole{n}", **whole).status == "placed"

    def teardown(self):
        with self.cleanup:
            self.nothing_leaks()


def test_no_history_overbooks_leaks_or_overdraws(store, tmp_path):
    with store.read("allocate"):
        pass
    store.close()
    seen = Counter()
    run_state_machine_as_test(
        lambda: History(tmp_path / "store", seen),
        settings=settings(
            max_examples=max(40, settings().max_examples // 3),
            stateful_step_count=40,
            suppress_health_check=list(HealthCheck),
        ),
    )
    ends = [("waiting", "placed"), ("placed", "expired"), ("placed", "released"), (None, "refused")]
    assert all(seen[change] for change in ends), seen

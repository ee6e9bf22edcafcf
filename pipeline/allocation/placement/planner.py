"""Decide whether a request is placed, waits or is refused, and say why. Nothing is booked here."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from typing import Any

import numpy as np

from pipeline.allocation.ledger.allocations import DEPTH, Ledger
from pipeline.allocation.ledger.bookings import Target
from pipeline.allocation.ledger.host_arrays import Mask, Plan, slots, take
from pipeline.allocation.placement.fairness import Fairness
from pipeline.allocation.placement.policies import Demand, place, place_beside
from pipeline.allocation.placement.sbatch import cpus_per_task, sbatch_options
from pipeline.allocation.settings import AllocateConfig
from pipeline.bank.budgets import Budgets, to_micro
from pipeline.ranking.jdl.job import JdlJob
from pipeline.ranking.jdl.parser import jobs_of
from pipeline.ranking.state.view import CeView
from pipeline.site.events import Allocation, Placement, Policy
from pipeline.site.hostlists import expand_hosts
from pipeline.site.resources import Resource
from streams.clock import day_of
from streams.consumer import Batch
from streams.errors import BadInput

MAX_HOSTS = 20_000
"""The most hosts of one allocation, whose event has to fit the log."""
NAMED_CES = 3
NEVER = "it can never fit"

FieldChanges = dict[str, Any]
"""New values for an allocation's fields."""


class Refusal(Exception):
    """The message is the reason."""


def demand_of(asked: Allocation, need: Resource) -> Demand:
    return Demand(
        need.amounts(),
        asked.count or 1,
        asked.policy or "aligned",
        (asked.sequence or 1) - 1,
        expand_hosts(asked.near) if asked.near else (),
        asked.data_bytes or 0,
    )


def _cpus(asked: Allocation, need: Resource) -> int:
    return cpus_per_task(asked, need) * (asked.count or 1)


@contextmanager
def _job_of(asked: Allocation) -> Iterator[JdlJob]:
    """What is wrong with its JDL, when it is read or evaluated, refuses the request."""
    try:
        job, *others = jobs_of(asked.jdl, most=2)
        if others:
            raise BadInput("it holds several jobs; send a request for each")
        yield job
    except BadInput as error:
        line = f", line {error.line}" if error.line else ""
        raise Refusal(f"JDL{line}: {error}"[:2000].replace("\0", "")) from None


def _holds(target: Target, among: Mask, demand: Demand) -> bool:
    """Whether it would fit on these of a CE's hosts if they were empty."""
    room = slots(target.pool.capacity, demand.need, target.members & among, demand.instances)
    return bool(room.sum() >= demand.instances)


class Planner:
    """It lasts for one batch."""

    def __init__(
        self, config: AllocateConfig, view: CeView, ledger: Ledger, budgets: Budgets, batch: Batch
    ) -> None:
        self._config = config
        self._view = view
        self._ledger = ledger
        self._budgets = budgets
        self._fairness = Fairness(ledger, config.allocation.overtakes)
        self._rules = batch.rules
        self.today = self.day_of(batch.at_ms)

    def day_of(self, at_ms: int) -> date:
        return day_of(at_ms, self._config.timezone)

    def decide(self, asked: Allocation) -> FieldChanges:
        """Place it on the best-ranked CE that has room, or else find it a queue to wait in."""
        need = asked.need()
        demand = demand_of(asked, need)
        passed: list[Target] = []
        blocker = None
        for target, rank in self._ranked(asked, need):
            if not self._objection(asked, need, target):
                plan, behind = self._plan(asked, demand, target)
                if plan:
                    reason = _why_there(target, rank, passed, plan, demand.policy)
                    return self._placed(asked, need, target, plan) | {"reason": reason}
                blocker = blocker or behind
            passed.append(target)
        try:
            waits_for = self._ce_to_wait_for(asked, demand, passed)
        except Refusal as refusal:
            if self._rules < 2 or asked.id not in self._ledger.live or self._overdraws(asked, need):
                raise
            # It was possible when it came. What it lacks now, such as a host, may come back.
            reason = str(refusal).replace(NEVER, "it does not fit the hosts that are listed now")
            return {"status": "waiting", "waits_for": None, "reason": reason}
        if blocker:
            reason = f"the free room is kept for {blocker.id}, which has waited longer"
        elif waits_for:
            reason = f"no CE has room for {asked.count} × ({need}) now"
        else:
            reason = "the CEs that it fits on are closed, or too many of their hosts are down"
        return {"status": "waiting", "waits_for": waits_for, "reason": reason}

    def tries(self, waiter: Allocation) -> int:
        """As how many tries it counts when it has not fitted: a costly JDL counts as many."""
        if not waiter.jdl or self._rules < 2:
            return 1
        with _job_of(waiter) as job:
            share = self._view.work_share(job, _cpus(waiter, waiter.need()), waiter.wall_s)
        return max(int(share * DEPTH), 1)

    def check(self, asked: Allocation) -> None:
        """Refuse a new size for a waiting request if it could never be placed."""
        need = asked.need()
        targets = [target for target, _ in self._ranked(asked, need)]
        self._ce_to_wait_for(asked, demand_of(asked, need), targets)

    def resize(self, old: Allocation, asked: Allocation) -> FieldChanges:
        """Stay on the same CE and, as far as possible, on the same hosts."""
        need = asked.need()
        target = self._same_target(old, asked, need)
        pool, demand = target.pool, demand_of(asked, need)
        heads = self._fairness.ahead(old, target)
        free = self._fairness.spare(heads, target)
        lost = set(self._ledger.hosts.lost(old))
        held = pool.plan_of([one for one in old.placements if one.host not in lost])
        take(free, held, [-amount for amount in old.need().amounts()])
        room = slots(free, demand.need, np.ones_like(pool.open), demand.instances)
        plan, left = {}, demand.instances
        for at, count in held.items():
            if kept := min(count, left, int(room[at])):
                plan[at], left = kept, left - kept
        if left:
            take(free, plan, demand.need)
            more = place_beside(pool, free, target.members, demand._replace(instances=left), plan)
            if not more:
                waiting = f", besides what is kept for {heads[0].id}" if heads else ""
                raise Refusal(f"{old.ce} has no room for {asked.count} × ({need}){waiting}")
            plan |= {at: plan.get(at, 0) + count for at, count in more.items()}
        return self._placed(asked, need, target, plan) | {"reason": f"resized on {old.ce}"}

    def retime(self, old: Allocation, asked: Allocation) -> FieldChanges:
        """Give a placed allocation another run time, where it is."""
        need = asked.need()
        return self._terms(asked, need, self._same_target(old, asked, need), old.placements)

    def _same_target(self, old: Allocation, asked: Allocation, need: Resource) -> Target:
        """The CE that an allocation is placed on, if it allows the change."""
        if not (target := self._ledger.hosts.targets.get(old.ce or "")):
            raise Refusal(f"{old.ce} has no hosts any more")
        if objection := self._objection(asked, need, target, old):
            raise Refusal(objection)
        return target

    def _ranked(self, asked: Allocation, need: Resource) -> Iterator[tuple[Target, float]]:
        if not any(need.amounts()):
            raise Refusal("it asks for no CPU, RAM, disk or GPU")
        targets = self._ledger.hosts.targets
        with _job_of(asked) as job:
            for match in self._view.ranked(job, asked.id, _cpus(asked, need), asked.wall_s):
                if target := targets.get(match.ce):
                    yield target, match.rank

    def _silent(self, asked: Allocation, need: Resource) -> list[Target]:
        """The CEs that only the silence of their sources keeps from matching."""
        targets = self._ledger.hosts.targets
        with _job_of(asked) as job:
            silent = self._view.silent_matches(job, _cpus(asked, need), asked.wall_s)
        return [targets[ce] for ce in silent if ce in targets]

    def _plan(
        self, asked: Allocation, demand: Demand, target: Target
    ) -> tuple[Plan | None, Allocation | None]:
        """A plan, or else the waiter for whose sake there is none, if that is why."""
        pool, fairness = target.pool, self._fairness
        plan = place(pool, pool.free, target.members, demand)
        if not plan or not (heads := fairness.ahead(asked, target)):
            return plan, None
        if blocker := next((h for h in heads if not fairness.may_pass(h, asked, plan)), None):
            plan = place(pool, fairness.spare(heads, target), target.members, demand)
        return plan, blocker

    def _placed(
        self, asked: Allocation, need: Resource, target: Target, plan: Plan
    ) -> FieldChanges:
        if len(plan) > MAX_HOSTS:
            raise Refusal(f"it would span {len(plan):,} hosts, over the limit of {MAX_HOSTS:,}")
        placements = target.pool.placements_of(plan)
        return {
            "status": "placed",
            "ce": target.ce,
            "cluster": target.cluster,
            "placements": placements,
            "waits_for": None,
            **self._terms(asked, need, target, placements),
        }

    def _terms(
        self, asked: Allocation, need: Resource, target: Target, placements: Sequence[Placement]
    ) -> FieldChanges:
        sbatch = sbatch_options(asked, need, placements, target.queue)
        return {"sbatch": sbatch, "reserved": self._cost(asked, need, target, self.today)}

    def _cost(self, asked: Allocation, need: Resource, target: Target, day: date) -> float | None:
        """What the job is charged if it runs, with the options that it is given, to its limit."""
        if asked.wall_s is None:
            return None
        cpus, gpus = (each * (asked.count or 1) for each in (cpus_per_task(asked, need), need.gpus))
        usage = self._config.usage
        return float(usage.cost(target.cluster, target.queue, day, cpus, gpus, asked.wall_s))

    def _objection(
        self, asked: Allocation, need: Resource, target: Target, old: Allocation | None = None
    ) -> str | None:
        """What speaks against a CE, however much room it has."""
        if asked.wall_s and target.max_wall_s and asked.wall_s > target.max_wall_s:
            return f"{target.ce} runs no job for longer than {target.max_wall_s:,.0f} s"
        if asked.account not in self._budgets.grants:
            return None
        return self._too_dear(asked, need, target, self.today, old)

    def _too_dear(
        self,
        asked: Allocation,
        need: Resource,
        target: Target,
        day: date,
        old: Allocation | None = None,
    ) -> str | None:
        cost, held = self._cost(asked, need, target, day), old.reserved if old else None
        if old and (cost or 0) <= (held or 0):
            return None
        reserved = self._ledger.reserved[asked.account] - to_micro(held or 0)
        return self._budgets.objection(asked.account, cost, reserved, day)

    def _overdraws(self, waiter: Allocation, need: Resource) -> bool:
        """Whether its money has gone, and not just a cheap CE or, by a false clock, the day."""
        target = self._ledger.hosts.targets.get(waiter.waits_for or "")
        days = self.today, self.day_of(waiter.requested_ms or 0)
        return target is not None and all(
            self._budgets.grant_on(waiter.account, day)
            and self._too_dear(waiter, need, target, day)
            for day in days
        )

    def _ce_to_wait_for(
        self, asked: Allocation, demand: Demand, matching: list[Target]
    ) -> str | None:
        """None if it fits only where hosts are down or a CE is closed."""
        need = asked.need()
        # A new request that no CE matches is refused. Otherwise a CE may just be closed for now.
        strict = asked.jdl and asked.id not in self._ledger.live
        hosts = self._ledger.hosts
        objection = None
        # It stays in its queue while it can: ranks that swing must not cost it its protection.
        for target in sorted(matching, key=lambda target: target.ce != asked.waits_for):
            fits = _holds(target, target.pool.open, demand)
            if fits and not self._objection(asked, need, target):
                return target.ce
        if strict and self._rules >= 2:
            matching = matching + self._silent(asked, need)
        targets = matching if strict else [hosts.targets[ce] for ce in sorted(hosts.targets)]
        for target in targets:
            if _holds(target, target.members, demand):
                if not (against := self._objection(asked, need, target)):
                    return None
                objection = objection or against
        raise Refusal(objection or _why_never(asked, targets, bool(hosts.targets)))


def _why_there(
    target: Target, rank: float, passed: Sequence[Target], plan: Plan, policy: Policy
) -> str:
    pool = target.pool
    reason = f"{target.ce} ranks best ({rank + 0.0:g})"
    if passed:
        names = ", ".join(one.ce for one in passed[:NAMED_CES])
        more = f" and {len(passed) - NAMED_CES} more" if len(passed) > NAMED_CES else ""
        reason += f" after {names}{more}, which could not take it"
    reason += f"; the {policy} policy chose {_counted(len(plan), 'host', 'hosts')}"
    if len(plan) > 1 and all(pool.leaf_of(at) for at in plan):
        leaves = len({pool.leaf_of(at) for at in plan})
        reason += f" under {_counted(leaves, 'leaf switch', 'leaf switches')}"
    if degraded := sum(bool(pool.degraded[at]) for at in plan):
        reason += f", {degraded} of them degraded, as the others had no room"
    return reason


def _why_never(asked: Allocation, targets: Sequence[Target], any_hosts: bool) -> str:
    if not any_hosts:
        return (
            "no hosts are known: list them under `clusters` in the configuration, or ingest sinfo"
        )
    if not targets:
        return "no CE with hosts matches the JDL; `gridtide rank --explain` says why"
    need, count = asked.need(), asked.count or 1
    rooms = (slots(t.pool.capacity, need.amounts(), t.members, count).sum() for t in targets)
    most, roomiest = max(zip(rooms, targets, strict=True), key=lambda pair: pair[0])
    if most:
        return f"{NEVER}: {roomiest.ce} holds {most:,} × ({need}) at most, not {count:,}"
    offers = [target.pool.capacity[:, target.members].max(axis=1).tolist() for target in targets]
    largest = Resource(*map(max, zip(*offers, strict=True)))
    return f"{NEVER}: no host has {need} (the most of each on any host: {largest})"


def _counted(count: int, one: str, several: str) -> str:
    return f"{count:,} {one if count == 1 else several}"

"""Rebuild a consumer's tables from the log, and check them against what was recorded."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any

import sqlalchemy as sa

from streams.consumer import ConsumerSpec
from streams.errors import BadConfig
from streams.log.protocols import Log
from streams.replay.rerun import Outcome, Rerun
from streams.replay.table_diff import first_difference
from streams.runtime.journal import digest, entries
from streams.runtime.store_check import load_live
from streams.runtime.task import Stale, Task, tasks_of
from streams.store.database import Store, upsert
from streams.store.progress import REPLAYED

BatchObserver = Callable[[Rerun, Outcome], Awaitable[None]]


@dataclass
class Difference(Exception):
    where: str
    recorded: object
    replayed: object
    damaged: bool = False
    """No change of code could explain it."""


@dataclass
class ReplayReport:
    consumer: str
    batches: int = 0
    events: int = 0
    inputs_expired: int = 0
    """Batches whose decisions were taken as recorded, because measurements have expired."""
    missing: int = 0
    """Batches that the live store lacks."""
    codes: set[str] = field(default_factory=set)
    """The versions of the code that first ran the batches."""
    difference: Difference | None = None


@dataclass(frozen=True)
class Replay:
    """One consumer's replay into a store."""

    log: Log
    store: Store
    spec: ConsumerSpec
    code: str
    until_ms: int | None = None
    on_events: Callable[[int], None] = lambda count: None
    threads: Executor | None = None
    """Where its batches run, if not in the threads that live workers use."""

    def mark(self, snapshot: str | None) -> None:
        """Claim the store for this replay. Only a plain rebuild may go on from an earlier one."""
        name = self.spec.name
        tasks = self._tasks(self.store)
        with self.store.write(name) as db:
            for task in tasks:
                task.load(db)
            old = db.scalar(sa.select(REPLAYED.c.snapshot).where(REPLAYED.c.consumer == name))
            if old or (snapshot and any(task.progress.batch for task in tasks)):
                raise BadConfig(f"{self.store.place(name)} is in use; replay into an empty store")
            upsert(db, REPLAYED, [{"consumer": name, "snapshot": snapshot}])

    async def rebuild(
        self, settings: dict[str, Any] | None = None, watch: BatchObserver | None = None
    ) -> ReplayReport:
        """Run what the store lacks, with decisions as recorded; or, given settings, a what-if."""
        report = ReplayReport(self.spec.name)
        for task in self._tasks(self.store):
            await self._rebuild(task, report, settings, watch)
        return report

    async def restore(self) -> ReplayReport:
        """Rebuild the live store, on which workers may be doing the same."""
        report = ReplayReport(self.spec.name)
        for task in self._tasks(self.store):
            await load_live(self.log, task)
            while True:
                with suppress(Stale):
                    await self._rebuild(task, report, None, None)
                    break
        return report

    async def _rebuild(
        self,
        task: Task,
        report: ReplayReport,
        settings: dict[str, Any] | None,
        watch: BatchObserver | None,
    ) -> None:
        await asyncio.to_thread(task.load)
        async with Rerun(self.log, task, settings is None, settings, self.threads) as rerun:
            async for outcome in rerun.run(until_ms=self.until_ms):
                self._count(outcome, report)
                if watch:
                    await watch(rerun, outcome)

    async def verify(self, live: Store) -> ReplayReport:
        """Decide everything again; compare each output, and the tables where `live` stands."""
        report = ReplayReport(self.spec.name)
        tasks = self._tasks(self.store)
        for task in tasks:
            task.load()
            if task.progress.batch:
                place = self.store.place(self.spec.name)
                raise BadConfig(f"{place} is in use; replay into an empty store")
        reruns = [Rerun(self.log, task, use_recorded=False) for task in tasks]
        try:
            if self.until_ms is None:
                held = [await task.journalled(self.log) for task in tasks]
                with live.read(self.spec.name) as db:
                    for theirs, ours, rerun in zip(self._tasks(live), tasks, reruns, strict=True):
                        unsent = theirs.load(db)
                        after, offsets = theirs.progress.batch, held[ours.partition]
                        async for _ in entries(self.log, theirs.journal, after, offsets):
                            report.missing += 1
                        await self._reach(theirs, ours, rerun, report, patient=bool(unsent))
                    await asyncio.to_thread(self._compare_tables, db, report)
            for rerun in reruns:
                await self._compare_outputs(rerun, report)
        except Difference as difference:
            report.difference = difference
        return report

    def _tasks(self, store: Store) -> list[Task]:
        return tasks_of(self.spec, self.log, store, self.code)

    def _count(self, outcome: Outcome, report: ReplayReport) -> None:
        events = sum(span.stop - span.start for span in outcome.recorded.inputs.values())
        report.batches += 1
        report.events += events
        report.inputs_expired += outcome.inputs_expired
        report.codes.add(outcome.code or self.code)
        self.on_events(events)

    async def _reach(
        self, theirs: Task, ours: Task, rerun: Rerun, report: ReplayReport, *, patient: bool
    ) -> None:
        """Replay up to the live store's batch, whose journal entry may be on its way."""
        for _ in range(50 if patient else 1):
            await self._compare_outputs(rerun, report, theirs.progress.batch)
            if ours.progress.batch == theirs.progress.batch:
                return
            await asyncio.sleep(0.1)
        advice = " (its outbox is unsent: `gridtide run` sends it)" if patient else ""
        where = f"the last batch of {ours}{advice}"
        raise Difference(where, theirs.progress.batch, ours.progress.batch, damaged=True)

    async def _compare_outputs(
        self, rerun: Rerun, report: ReplayReport, until_batch: int | None = None
    ) -> None:
        async with rerun:
            async for outcome in rerun.run(until_ms=self.until_ms, until_batch=until_batch):
                self._count(outcome, report)
                await self._compare_batch(rerun, outcome)

    async def _compare_batch(self, rerun: Rerun, outcome: Outcome) -> None:
        entry = outcome.recorded
        where = f"batch {entry.batch} of {rerun.task}"
        made = {records.topic: records.values for records in outcome.outputs}
        for topic in self.spec.outputs:
            recorded = await rerun.recorded(entry, topic)
            count, expected = entry.outputs.get(topic.name, (0, digest([])))
            if outcome.last and len(recorded) < count:
                continue  # still in the outbox; the digest is checked below
            for old, new in zip_longest(recorded, made.get(topic, ())):
                if old != new:
                    shown = (value and value.decode(errors="replace") for value in (old, new))
                    altered = digest(recorded) != expected
                    raise Difference(f"{where}, on {topic.name}", next(shown), next(shown), altered)
        if entry.outputs != outcome.repeated.outputs and not outcome.inputs_expired:
            summaries = (one.model_dump()["outputs"] for one in (entry, outcome.repeated))
            where += ", in its outputs' counts and digests"
            raise Difference(where, next(summaries), next(summaries))

    def _compare_tables(self, live: sa.Connection, report: ReplayReport) -> None:
        with self.store.read(self.spec.name) as ours:
            for table in self.spec.tables.sorted_tables:
                if report.inputs_expired and table.info.get("expires"):
                    continue
                if rows := first_difference(table, live, ours):
                    raise Difference(f"table {table.name}", *rows)

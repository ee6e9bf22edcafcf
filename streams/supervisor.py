"""A consumer's workers in this process: one for each partition that the group gives it."""

import asyncio
from collections.abc import Callable, Iterable
from functools import partial
from time import monotonic
from typing import Any

from streams.consumer import ConsumerSpec, SettingsSource
from streams.errors import Unreachable
from streams.log.protocols import Group, Log
from streams.runtime.retry import Readiness, retry_forever
from streams.runtime.store_check import check_tables
from streams.runtime.task import Task
from streams.store.database import Store
from streams.topic import Topic
from streams.worker import Worker

OWNERSHIP_POLL_S = 0.25
DUE_S = 1.5
STALLED_S = 14.0


class Supervisor:
    def __init__(
        self,
        log: Log,
        store: Store,
        spec: ConsumerSpec,
        settings: SettingsSource,
        code: str,
        *,
        skip_lost: bool = False,
    ) -> None:
        self._log = log
        self._spec = spec
        self._settings = settings
        self._check_tables = partial(asyncio.to_thread, check_tables, store, spec)
        self._worker: Callable[[int], Worker] = lambda partition: Worker(
            log, Task(spec, partition, log.partitions, store, code), settings, skip_lost=skip_lost
        )

    async def serve(self, readiness: Readiness) -> None:
        """Work until cancelled, outlasting outages of the log and the store."""
        await retry_forever(self._spec.name, lambda: self._serve(readiness), readiness)

    async def _serve(self, readiness: Readiness) -> None:
        await self._check_tables()
        tasks: dict[int, asyncio.Task[None]] = {}
        async with self._log.group(self._spec.name, self._spec.inputs, one_shot=False) as group:
            readiness.pop(self._spec.name, None)
            try:
                while True:
                    owned = await group.owned()
                    await _stop([tasks.pop(partition) for partition in tasks.keys() - owned])
                    for partition in owned - tasks.keys():
                        work = self._work(partition, group, readiness)
                        tasks[partition] = asyncio.create_task(work)
                    await asyncio.sleep(OWNERSHIP_POLL_S)
                    for task in tasks.values():
                        if task.done():
                            task.result()
            finally:
                await _stop(tasks.values())

    async def _work(self, partition: int, group: Group, readiness: Readiness) -> None:
        name = f"{self._spec.name}/{partition}"
        ready = partial(readiness.pop, name, None)
        await retry_forever(
            name, lambda: self._worker(partition).run(group, None, ready), readiness
        )

    async def check(self) -> None:
        """Raise what would stop a worker of this consumer, changing nothing."""
        await self._check_tables()
        for partition in self._spec.partitions(self._log.partitions):
            await self._worker(partition).check()

    async def catch_up(self) -> int:
        """See that all that the inputs hold now is applied and its outputs published.

        Whoever owns the partitions does the work. Return the number of batches run here.
        """
        await self._check_tables()
        until = {topic: await self._log.bounds(topic) for topic in self._spec.inputs}
        workers = list(map(self._worker, self._spec.partitions(self._log.partitions)))
        async with self._log.group(self._spec.name, self._spec.inputs, one_shot=True) as group:
            if await self._done_elsewhere(group, workers, until):
                return 0
            for worker in workers:
                await worker.run(group, until)
        return sum(worker.batches for worker in workers)

    async def _done_elsewhere(
        self, group: Group, workers: list[Worker], until: dict[Topic[Any], list[range]]
    ) -> bool:
        """Wait until the owner of the partitions has caught up, or has left them to us."""
        name = self._spec.name
        batches, moved_at = -1, monotonic()
        while not await group.owned():
            reached = all([await worker.reached(until) for worker in workers])
            if (now := sum(worker.task.progress.batch for worker in workers)) != batches:
                batches, moved_at = now, monotonic()
            await self._settings.refresh()
            # By the owner's clock nothing may be due.
            owed = Worker.outdated if monotonic() - moved_at > DUE_S else Worker.due
            if reached and not any(map(owed, workers)):
                return True
            if monotonic() - moved_at > STALLED_S:
                raise Unreachable(
                    f"another gridtide holds {name}.lock in the data folder and has finished "
                    f"nothing for {STALLED_S:.0f} s; it is suspended, or very busy"
                )
            await asyncio.sleep(0.02)
        return False


async def _stop(tasks: Iterable[asyncio.Task[None]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)

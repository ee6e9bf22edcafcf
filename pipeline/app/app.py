"""A site's log and store, opened from its configuration."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager, closing
from dataclasses import dataclass, field
from typing import Concatenate, ParamSpec, TypeVar

import sqlalchemy as sa

from pipeline.app.config.loading import remember_file
from pipeline.app.config.model import Config
from pipeline.app.migrations import MIGRATIONS
from pipeline.app.version import code_version
from pipeline.app.wiring import CONSUMERS, TOPICS
from streams.consumer import ConsumerSpec
from streams.errors import Detached
from streams.log.embedded import EmbeddedLog
from streams.log.protocols import Log
from streams.runtime.lag import lag
from streams.runtime.retry import Readiness
from streams.store.database import Store
from streams.supervisor import Supervisor

logger = logging.getLogger(__name__)

P = ParamSpec("P")
T = TypeVar("T")


@dataclass
class App:
    config: Config
    log: Log
    store: Store
    serving: bool = False
    """This process is a long-running one, whose queries answer at once from the store."""
    readiness: Readiness = field(default_factory=dict)

    @property
    def embedded(self) -> bool:
        return not self.config.kafka.bootstrap_servers

    def supervisor(self, spec: ConsumerSpec, *, skip_lost: bool = False) -> Supervisor:
        remember_file(self.config)
        settings = self.config.settings_of(spec)
        return Supervisor(self.log, self.store, spec, settings, code_version(), skip_lost=skip_lost)

    async def catch_up(self, *specs: ConsumerSpec) -> None:
        """Bring these consumers, and those that feed them, up to date.

        On Kafka that is the work of `gridtide run`, so this only says when they lag.
        """
        if self.serving:
            return
        try:
            for spec in _with_feeders(specs):
                if not self.embedded:
                    await self._warn_of_lag(spec)
                elif await self.supervisor(spec).catch_up() and spec.inputs[0].partitioned:
                    await self.supervisor(
                        spec
                    ).catch_up()  # what one partition passed on to another
        except Detached as detached:
            logger.warning("%s", detached)

    async def _warn_of_lag(self, spec: ConsumerSpec) -> None:
        behind = await lag(self.log, self.store, spec)
        if unread := sum(one.unread for one in behind):
            logger.warning(
                "the results lag: %s has %s events to read (`gridtide run` reads them)",
                spec.name,
                f"{unread:,}",
            )

    async def query(
        self,
        spec: ConsumerSpec,
        read: Callable[Concatenate[sa.Connection, P], T],
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        """Let a consumer catch up, then call `read` on one consistent view of its tables."""
        await self.catch_up(spec)

        def call() -> T:
            with self.store.read(spec.name) as db:
                return read(db, *args, **kwargs)

        return await asyncio.to_thread(call)


def _with_feeders(specs: tuple[ConsumerSpec, ...]) -> list[ConsumerSpec]:
    needed = set(specs)
    for spec in reversed(CONSUMERS):
        if any(topic in reader.inputs for reader in needed for topic in spec.outputs):
            needed.add(spec)
    return [spec for spec in CONSUMERS if spec in needed]


@asynccontextmanager
async def open_app(config: Config, *, connect: bool = True) -> AsyncIterator[App]:
    """The store opens when it is first used, so a producer needs none."""
    log: Log
    if config.kafka.bootstrap_servers:
        from streams.log.kafka import KafkaLog

        log = KafkaLog(config.kafka)
    else:
        log = EmbeddedLog(config.data_dir)
    async with aclosing(log):
        with closing(Store(config.data_dir, config.store, MIGRATIONS)) as store:
            if connect:
                await log.prepare(TOPICS)
            yield App(config, log, store)

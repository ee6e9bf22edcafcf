"""A site's log and store, opened from its configuration."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager, closing
from dataclasses import dataclass, field
from typing import Concatenate, ParamSpec, TypeVar

import sqlalchemy as sa

from pipeline.app.config import Config
from pipeline.app.config_file import remember_file
from pipeline.app.migrations import MIGRATIONS
from pipeline.app.version import code_version
from pipeline.app.wiring import ROLES, TOPICS
from streams.consumer import Role
from streams.crew import Crew
from streams.embedded import EmbeddedLog
from streams.errors import Detached
from streams.lag import lag
from streams.log import Log
from streams.retry import Readiness
from streams.store import Store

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

    def crew(self, role: Role, *, skip_lost: bool = False) -> Crew:
        remember_file(self.config)
        settings = self.config.settings_of(role)
        return Crew(self.log, self.store, role, settings, code_version(), skip_lost=skip_lost)

    async def catch_up(self, *roles: Role) -> None:
        """Bring these consumers, and those that feed them, up to date.

        On Kafka that is the work of `gridtide run`, so this only says when they lag.
        """
        if self.serving:
            return
        try:
            for role in _with_feeders(roles):
                if not self.embedded:
                    await self._warn_of_lag(role)
                elif await self.crew(role).catch_up() and role.inputs[0].partitioned:
                    await self.crew(role).catch_up()  # what one partition passed on to another
        except Detached as detached:
            logger.warning("%s", detached)

    async def _warn_of_lag(self, role: Role) -> None:
        behind = await lag(self.log, self.store, role)
        if unread := sum(one.unread for one in behind):
            logger.warning(
                "the results lag: %s has %s events to read (`gridtide run` reads them)",
                role.name,
                f"{unread:,}",
            )

    async def query(
        self,
        role: Role,
        read: Callable[Concatenate[sa.Connection, P], T],
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        """Let a consumer catch up, then call `read` on one consistent view of its tables."""
        await self.catch_up(role)

        def call() -> T:
            with self.store.read(role.name) as db:
                return read(db, *args, **kwargs)

        return await asyncio.to_thread(call)


def _with_feeders(roles: tuple[Role, ...]) -> list[Role]:
    needed = set(roles)
    for role in reversed(ROLES):
        if any(topic in reader.inputs for reader in needed for topic in role.outputs):
            needed.add(role)
    return [role for role in ROLES if role in needed]


@asynccontextmanager
async def open_app(config: Config, *, connect: bool = True) -> AsyncIterator[App]:
    """The store opens when it is first used, so a producer needs none."""
    log: Log
    if config.kafka.bootstrap_servers:
        from streams.kafka import KafkaLog

        log = KafkaLog(config.kafka)
    else:
        log = EmbeddedLog(config.data_dir)
    async with aclosing(log):
        with closing(Store(config.data_dir, config.store, MIGRATIONS)) as store:
            if connect:
                await log.prepare(TOPICS)
            yield App(config, log, store)

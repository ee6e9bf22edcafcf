"""A site's log and store, opened from its configuration."""

import asyncio
import os
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Collection, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import (
    AsyncExitStack,
    aclosing,
    asynccontextmanager,
    closing,
    contextmanager,
    suppress,
)
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Concatenate, ParamSpec, TypeVar

import sqlalchemy as sa

from pipeline.app.config.in_force import SettingsInForce
from pipeline.app.config.model import Config
from pipeline.app.migrations import MIGRATIONS
from pipeline.app.version import code_version
from pipeline.app.wiring import CONSUMERS, SPECS, TOPICS, with_feeders
from pipeline.site.results import as_json
from pipeline.site.users import user_name
from streams.deadletters import DeadLetterIndex
from streams.errors import BadConfig, Damaged, Detached, Unreachable
from streams.log.embedded import EmbeddedLog
from streams.log.protocols import Log
from streams.replay.replayer import Replay
from streams.runtime.retry import Readiness
from streams.runtime.store_check import check_origin, lag, wait_until_read
from streams.runtime.task import tasks_of
from streams.settings import StoreSettings, is_postgresql
from streams.store.database import Store
from streams.store.state import M, ReadCache
from streams.supervisor import Supervisor
from streams.topic import ProducerBatch, Topic

P = ParamSpec("P")
T = TypeVar("T")

QUERY_THREADS, OPERATOR_THREADS = 8, 4
PAGE_ROWS = 5000
MAX_LISTINGS = 16
"""How many lists of several pages may be open at once. Each holds a connection to the store."""


@dataclass
class App:
    settings: SettingsInForce
    log: Log
    store: Store
    dead_letters: DeadLetterIndex
    threads: ThreadPoolExecutor
    """For queries alone. However slow they are, the consumers keep the loop's own threads."""
    operator_threads: ThreadPoolExecutor
    """For uploads, exports and searches, which would keep the queries waiting."""
    serving: bool = False
    """Queries answer at once from the store, without waiting for the consumers."""
    remote: bool = False
    """The caller is on the other side of HTTP."""
    caller: str = field(default_factory=lambda: user_name(os.getuid()))
    """Who gives the command, as events record it."""
    note: Callable[[str], None] = lambda text: None
    """Tells the caller something beside the result. Any thread may call this and the next."""
    advance: Callable[[float, float | None], None] = lambda done, total: None
    readiness: Readiness = field(default_factory=dict)
    _caches: dict[type, ReadCache[Any]] = field(default_factory=dict)
    _checked: set[str] = field(default_factory=set)
    _listings: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(MAX_LISTINGS))

    @property
    def config(self) -> Config:
        return self.settings.config

    @property
    def embedded(self) -> bool:
        return not self.config.kafka.bootstrap_servers

    async def prepare(self) -> None:
        """Open the log, or make it."""
        if await self.log.prepare(TOPICS):
            self.note(f"Created a new site {place_of(self.config)}.")

    async def answer(self, asked: Any) -> AsyncGenerator[Any, None]:
        """A validated operation's result in plain values: in one part, or a stream's in many."""
        if asked.uses_log:
            await self.settings.load()
        app = replace(self, threads=self.operator_threads) if asked.access == "operator" else self
        if asked.streams():
            async with aclosing(asked.run(app)) as parts:
                async for part in parts:
                    yield as_json(part)
        elif isinstance(result := await asked.run(app), list) and len(result) > PAGE_ROWS:
            yield await self.compute(as_json, result)
        else:
            yield as_json(result)

    def topic(self, name: str) -> Topic[Any]:
        for topic in TOPICS:
            if name.lower() in (topic.name, self.config.kafka.topic_prefix.lower() + topic.name):
                return topic
        raise BadConfig(f"no topic is called {name}; they are {', '.join(t.name for t in TOPICS)}")

    def supervisor(self, consumer: str, *, skip_lost: bool = False) -> Supervisor:
        spec, code = SPECS[consumer], code_version()
        return Supervisor(self.log, self.store, spec, self.settings, code, skip_lost=skip_lost)

    async def check_store(self, *consumers: str) -> None:
        """Refuse a file or database of another log before any of its tables is read or written."""
        folder = self.config.store.folder
        if (
            folder
            and folder.resolve() != self.config.data_dir.resolve()
            and EmbeddedLog(folder).path.exists()
        ):
            raise Damaged(f"store.folder: {folder} belongs to another log, which it holds")
        first = [name for name in SPECS if folder and Path(self.store.place(name)).exists()]
        for name in dict.fromkeys((*first, *consumers, *(SPECS if self.config.store.url else ()))):
            for task in tasks_of(SPECS[name], self.log, self.store, code_version()):
                if (place := self.store.place(name)) not in self._checked:
                    with suppress(Detached):
                        await check_origin(self.log, task)
                    if task.progress.batch:
                        self._checked.add(place)

    async def unread(self, consumer: str) -> int:
        return sum(one.unread for one in await lag(self.log, self.store, SPECS[consumer]))

    async def catch_up(self, *consumers: str) -> None:
        """Bring these consumers and those that feed them up to date, or else all.

        On Kafka that is the work of `gridtide run`, so this only says when they lag.
        """
        if self.serving:
            return
        apart = self.config.store.url or self.config.store.folder
        if apart or not self.embedded:  # else each worker checks its own file
            await self.check_store(*consumers or SPECS)
        try:
            for spec in with_feeders(consumers or SPECS):
                if self.embedded:
                    supervisor = self.supervisor(spec.name)
                    if await supervisor.catch_up() and spec.inputs[0].partitioned:
                        await supervisor.catch_up()  # what one partition passed on to another
                elif unread := await self.unread(spec.name):
                    behind = f"{spec.name} has {unread:,} events to read"
                    self.note(f"the results lag: {behind} (`gridtide run` reads them)")
        except Detached as detached:
            self.note(str(detached))

    async def wait_for(self, consumer: str) -> None:
        """Return only once a consumer has applied all that the log holds now."""
        if self.embedded and not self.serving:
            await self.catch_up(consumer)
        else:
            await self.check_store(consumer)
            for spec in with_feeders([consumer]):
                await wait_until_read(self.log, self.store, spec)

    async def deliver(self, topics: Collection[Topic[Any]]) -> None:
        """On the embedded log, which may have no daemon, have these topics read now."""
        readers = [spec.name for spec in CONSUMERS if set(spec.inputs) & set(topics)]
        if self.embedded and readers:
            await self.catch_up(*readers)

    async def publish(self, batch: ProducerBatch) -> None:
        await self.log.publish(batch)
        await self.deliver([batch.topic])

    async def compute(self, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        call = partial(work, *args, **kwargs)
        return await asyncio.get_running_loop().run_in_executor(self.threads, call)

    async def query(
        self,
        consumer: str,
        read: Callable[Concatenate[sa.Connection, P], T],
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        """Let a consumer catch up, then call `read` on one consistent view of its tables."""
        await self.catch_up(consumer)

        def call() -> T:
            with self.store.read(consumer) as db:
                try:
                    return read(db, *args, **kwargs)
                except OSError as error:  # of a file that it writes, and no outage of the store
                    failure = error
            raise failure

        return await self.compute(call)

    async def query_model(self, consumer: str, model: type[M], ask: Callable[[M], T]) -> T:
        """The same, on a model that is kept between queries."""
        settings = self.config.settings_of(SPECS[consumer])
        if model not in self._caches:
            self._caches[model] = ReadCache(consumer, model, settings)
        cache = self._caches[model]
        cache.first_settings = settings
        return await self.query(consumer, cache.read, ask)

    async def pages(
        self,
        consumer: str,
        read: Callable[Concatenate[sa.Connection, P], Generator[T, None, None]],
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> AsyncGenerator[list[T], None]:
        """The same, for more rows than memory holds. A slow reader holds no thread."""
        await self.catch_up(consumer)

        def paged() -> Iterator[list[T]]:
            with self.store.read(consumer) as db, closing(read(db, *args, **kwargs)) as rows:
                while len(page := list(islice(rows, PAGE_ROWS))) == PAGE_ROWS:
                    yield page
            yield page

        pages = paged()
        async with AsyncExitStack() as long_list:
            page = await self.compute(pages.__next__)
            if len(page) == PAGE_ROWS:
                if self._listings.locked():
                    raise Unreachable(f"{MAX_LISTINGS} long lists are being read; try again later")
                await long_list.enter_async_context(self._listings)
            while len(page) == PAGE_ROWS:
                yield page
                page = await self.compute(pages.__next__)
        yield page

    @contextmanager
    def other_store(self, place: str | None) -> Iterator[Store]:
        """The store at a folder or a PostgreSQL URL; or else a scratch one, removed afterwards."""
        if place and "://" in place and not is_postgresql(place):
            raise BadConfig("--into takes a folder or a postgresql:// URL")
        with TemporaryDirectory(prefix="gridtide-replay-") as scratch:
            url = place if place and is_postgresql(place) else None
            settings = StoreSettings.model_validate({"url": url})
            with closing(Store(Path(place or scratch).absolute(), settings, MIGRATIONS)) as store:
                if store.place("any") == self.store.place("any"):
                    raise BadConfig(
                        "--into names the live store; `gridtide replay` alone restores it"
                    )
                yield store

    @asynccontextmanager
    async def as_of(self, consumer: str, at_ms: int | None) -> AsyncIterator["App"]:
        """The site with one consumer's tables as they stood at a past moment, if one is given."""
        if at_ms is None:
            yield self
            return
        await self.catch_up(consumer)
        with self.other_store(None) as store:
            spec, code = SPECS[consumer], code_version()
            await Replay(self.log, store, spec, code, at_ms, threads=self.threads).rebuild()
            # Before its first batch a consumer had no settings, so no configured hosts either.
            unset = SettingsInForce(self.log, Config())
            yield replace(self, settings=unset, store=store, serving=True, _caches={})


def place_of(config: Config) -> str:
    if servers := config.kafka.bootstrap_servers:
        return f"on Kafka at {servers}, in the topics {config.kafka.topic_prefix}*"
    return f"in {config.data_dir}"


@asynccontextmanager
async def open_app(config: Config, *, connect: bool = True) -> AsyncIterator[App]:
    """The log and the store open when they are first used, so a producer needs no store."""
    log: Log
    if config.kafka.bootstrap_servers:
        from streams.log.kafka import KafkaLog

        log = KafkaLog(config.kafka)
    else:
        log = EmbeddedLog(config.data_dir)
    pools = [ThreadPoolExecutor(size, "query") for size in (QUERY_THREADS, OPERATOR_THREADS)]
    async with aclosing(log), AsyncExitStack() as stack:
        store = stack.enter_context(closing(Store(config.data_dir, config.store, MIGRATIONS)))
        for pool in pools:
            stack.callback(pool.shutdown, wait=False, cancel_futures=True)
        if connect:
            await log.prepare(TOPICS)
        yield App(
            SettingsInForce(log, config), log, store, DeadLetterIndex(log), pools[0], pools[1]
        )

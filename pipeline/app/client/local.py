"""A site whose log and store this process opens itself."""

import asyncio
import os
import threading
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Generator
from concurrent.futures import CancelledError
from contextlib import AsyncExitStack, aclosing
from dataclasses import replace
from typing import Any, BinaryIO, TypeVar

from pipeline.app.api.operation import Json, Operation
from pipeline.app.api.validation import validated
from pipeline.app.app import App, open_app
from pipeline.app.client.connection import Connection
from pipeline.app.config.loading import site_config
from pipeline.app.wiring import TOPICS
from streams.errors import GridtideError

T = TypeVar("T")


class LocalConnection(Connection):
    """Its event loop runs in the caller's thread, and only during a call."""

    def __init__(self, config: str | os.PathLike[str] | None, note: Callable[[str], None]) -> None:
        super().__init__(note)
        self._config = site_config(config)
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self._opened, self._opening = AsyncExitStack(), asyncio.Lock()
        self._app: App | None = None
        self._prepared = False

    def _run(self, work: Coroutine[Any, Any, T]) -> T:
        return self._runner.run(work)

    def parts(
        self, operation: type[Operation], arguments: Json, file: BinaryIO | None
    ) -> Generator[Any, None, None]:
        parts, turn = self._answer(operation, arguments, file), asyncio.Lock()

        async def step(then: Callable[[], Awaitable[T]]) -> T:
            async with turn:  # an interrupted step has to end before the next
                return await then()

        try:
            while True:
                self._check_open()
                if (part := self._run(step(lambda: anext(parts, parts)))) is parts:
                    return
                yield part
        finally:
            if not self.closed:
                self._run(step(parts.aclose))

    async def _answer(
        self, operation: type[Operation], arguments: Json, file: BinaryIO | None
    ) -> AsyncGenerator[Any, None]:
        async with self._opening:
            if not self._app:
                opening = open_app(self._config, connect=False)
                self._app = await self._opened.enter_async_context(opening)
            self._app = self._app.up_to_date()
            self.timezone = self._app.config.timezone
            asked = validated(operation, arguments, self.timezone, file)
            if asked.uses_log and not self._prepared:
                await self._app.log.prepare(TOPICS)
                self._prepared = True
            app = replace(self._app, note=self.note, advance=self.advance)
        async with aclosing(app.answer(asked)) as parts:
            async for part in parts:
                yield part

    def close(self) -> None:
        if not self.closed:
            super().close()
            try:
                self._run(self._opened.aclose())
            finally:
                self._stop()

    def _stop(self) -> None:
        self._runner.close()


class ThreadedConnection(LocalConnection):
    """Its loop has a thread of its own, so the caller may be running another, as a notebook is."""

    def __init__(self, config: str | os.PathLike[str] | None, note: Callable[[str], None]) -> None:
        super().__init__(config, note)
        self._loop = self._runner.get_loop()
        self._stopping = asyncio.Event()
        self._thread = threading.Thread(target=self._serve, name="gridtide", daemon=True)
        self._thread.start()

    def _serve(self) -> None:
        with self._runner:
            self._runner.run(self._stopping.wait())

    def _check_open(self) -> None:
        super()._check_open()
        if not self._thread.is_alive():
            raise GridtideError("the site was opened before a fork; open it in this process")

    def close(self) -> None:
        if self._thread.is_alive():
            super().close()

    def _run(self, work: Coroutine[Any, Any, T]) -> T:
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        try:
            return future.result()
        except CancelledError:
            raise GridtideError("the site has been closed") from None
        finally:
            future.cancel()  # after an interrupt

    def _stop(self) -> None:
        self._loop.call_soon_threadsafe(self._stopping.set)
        self._thread.join()

"""A site whose log and store this process opens itself."""

import asyncio
import os
import threading
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from contextlib import AsyncExitStack, aclosing
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from pipeline.app.api.operation import Json, Operation
from pipeline.app.api.validation import validated
from pipeline.app.app import App, open_app
from pipeline.app.client.connection import Connection
from pipeline.app.config.loading import load_config, site_config
from pipeline.app.wiring import TOPICS
from streams.errors import GridtideError

T = TypeVar("T")


class LocalConnection(Connection):
    """Its event loop runs in the caller's thread, and only during a call."""

    def __init__(self, config: str | os.PathLike[str] | None, note: Callable[[str], None]) -> None:
        super().__init__(note)
        self._config = site_config(config)
        self._file = self._config.file and self._config.file.absolute()
        self._text = _text_of(self._file)
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self._opened, self._opening = AsyncExitStack(), asyncio.Lock()
        self._app: App | None = None
        self._prepared = self._closed = False

    def _run(self, work: Awaitable[T]) -> T:
        return self._runner.run(_awaited(work))

    def parts(
        self, operation: type[Operation], arguments: Json, file: BinaryIO | None
    ) -> Generator[Any, None, None]:
        if self._closed:
            raise GridtideError("the site has been closed")
        parts = self._answer(operation, arguments, file)
        try:
            while (part := self._run(anext(parts, parts))) is not parts:
                yield part
        finally:
            if not self._closed and not parts.ag_running:  # type: ignore[attr-defined]
                self._run(parts.aclose())

    async def _answer(
        self, operation: type[Operation], arguments: Json, file: BinaryIO | None
    ) -> AsyncGenerator[Any, None]:
        async with self._opening:
            # Or a site that stays open would put the old settings back into force.
            if (text := _text_of(self._file)) != self._text:
                self._config, self._text, self._app = load_config(self._file), text, None
            self.timezone = self._config.timezone
            asked = validated(operation, arguments, self.timezone, file)
            if not self._app:
                self._app = await self._opened.enter_async_context(
                    open_app(self._config, connect=False)
                )
                self._prepared = False
            if asked.uses_log and not self._prepared:
                await self._app.log.prepare(TOPICS)
                self._prepared = True
            app = replace(self._app, note=self.note, advance=self.advance)
        async with aclosing(app.answer(asked)) as parts:
            async for part in parts:
                yield part

    def close(self) -> None:
        if not self._closed:
            self._closed = True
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

    def _run(self, work: Awaitable[T]) -> T:
        future = asyncio.run_coroutine_threadsafe(_awaited(work), self._loop)
        try:
            return future.result()
        finally:
            future.cancel()  # after an interrupt

    def _stop(self) -> None:
        self._loop.call_soon_threadsafe(self._stopping.set)
        self._thread.join()


async def _awaited(work: Awaitable[T]) -> T:
    return await work


def _text_of(file: Path | None) -> bytes | None:
    return file.read_bytes() if file and file.is_file() else None

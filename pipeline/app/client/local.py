"""A site whose log and store this process opens itself."""

import asyncio
import os
import threading
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Generator
from concurrent.futures import CancelledError
from contextlib import AsyncExitStack, aclosing
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO, TypeVar

from pipeline.app.api.operation import Json, Operation
from pipeline.app.api.validation import validated
from pipeline.app.app import App, open_app
from pipeline.app.applying import adopt_edit, note_if_replaced
from pipeline.app.client.connection import Connection
from pipeline.app.config.loading import load_config, site_config
from pipeline.app.config.model import Config
from pipeline.app.wiring import TOPICS
from streams.errors import BadConfig, GridtideError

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
        self._noted: Config | None = None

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
        async with AsyncExitStack() as call:
            async with self._opening:
                app = await self._own_app()
                asked = validated(operation, arguments, zone := app.config.timezone, file)
                if asked.uses_log:
                    if not self._prepared and (stand_in := await self._stand_in(asked, call)):
                        app = await call.enter_async_context(open_app(stand_in, connect=False))
                        app.note, app.advance = self.note, self.advance
                        await (app.prepare() if stand_in.file else app.log.prepare(TOPICS))
                    elif not self._prepared:
                        await app.prepare()
                        self._prepared = True
                    await self._learn_settings(app, asked)
                self.timezone = app.config.timezone
                if self.timezone != zone:
                    asked = validated(operation, arguments, self.timezone, file)
            async with aclosing(app.answer(asked)) as parts:
                async for part in parts:
                    yield part

    async def _own_app(self) -> App:
        """With its file as it is now."""
        if not self._app:
            self._app = await self._opened.enter_async_context(
                open_app(self._config, connect=False)
            )
        if (own := self._app.settings.own).was_edited():
            opened = {key: getattr(own, key) for key in ("data_dir", "kafka", "store")}
            self._app.settings.reload(load_config(own.file).model_copy(update=opened))
        return replace(self._app, note=self.note, advance=self.advance)

    async def _stand_in(self, asked: Operation, call: AsyncExitStack) -> Config | None:
        """Where there is no site, the one that answers in its place."""
        config, way = self._config, asked.without_site
        if way == "create" or config.names_a_site:
            return None
        if isinstance(way, Path):
            return load_config(way)
        absent = f"There is no site here: no config.yaml, and no data in {config.data_dir}."
        if way == "refuse":
            raise BadConfig(f"{absent} Name its file with --config.")
        if way == "wait":
            self.note(f"{absent} Waiting for one.")
            while not config.names_a_site:
                await asyncio.sleep(0.1)
            vars(asked)["from_start"] = True
            return None
        self.note(f"{absent} Name its file with --config, or make one with `gridtide ingest`.")
        return config.model_copy(
            update={"data_dir": Path(call.enter_context(TemporaryDirectory()))}
        )

    async def _learn_settings(self, app: App, asked: Operation) -> None:
        if not asked.adopts_edits:
            await app.settings.refresh()
            return
        await adopt_edit(app)
        if self._noted is not app.config:
            self._noted = app.config
            note_if_replaced(app)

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

"""The route that `--server` and `connect()` use, on which a command behaves as it does locally.

It waits for the consumers, gives a whole list from one view of the store, and passes notes on.
The request is a line of JSON with the arguments, and then the file of an upload. The reply is
JSON lines, at least one a second, with any of `timezone`, `notes`, `progress`, `part` and `file`.
The last has `end`, or is an error as on any route.
"""

import asyncio
import base64
import logging
from collections import deque
from collections.abc import AsyncIterator
from contextlib import ExitStack, aclosing, suppress
from dataclasses import replace
from tempfile import TemporaryFile

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import StreamingResponse

from pipeline.app.api import OPERATIONS
from pipeline.app.api.operation import Json, Operation
from pipeline.app.api.validation import validated
from pipeline.app.app import App
from pipeline.app.applying import adopt_edit
from pipeline.web.guard import read_body, stream_slot
from pipeline.web.replies import Served, to_json
from pipeline.web.routes import json_object
from streams.errors import GridtideError

logger = logging.getLogger(__name__)

MAX_ARGUMENT_BYTES = 16 * 2**20
HEARTBEAT_S = 1.0

router = APIRouter(include_in_schema=False)


@router.post("/call/{command}")
async def call(app: Served, request: Request, command: str) -> Response:
    if not (operation := OPERATIONS.get(command)):
        raise HTTPException(404, f"no command is called {command[:80]}")
    if operation.access == "machine":
        raise HTTPException(403, f"`{operation.command}` runs only on the site's own machine")
    slot = stream_slot(request)
    if app.embedded and operation.adopts_edits:
        await adopt_edit(app)
    with ExitStack() as opened:
        file = opened.enter_context(TemporaryFile())
        await read_body(request, file, operation, MAX_ARGUMENT_BYTES)
        arguments = json_object(file.readline(MAX_ARGUMENT_BYTES))
        if operation.transfer == "download":
            file.seek(0)
            file.truncate()
        asked = validated(operation, arguments, app.config.timezone, file)
        opened.pop_all()
    return StreamingResponse(_lines(app, asked, slot), media_type="application/jsonl")


async def _lines(app: App, asked: Operation, slot: asyncio.Semaphore) -> AsyncIterator[bytes]:
    notes: deque[str] = deque()
    latest: Json = {"timezone": app.config.timezone}
    messages: asyncio.Queue[Json] = asyncio.Queue(1)

    def advance(done: float, total: float | None) -> None:
        latest["progress"] = done, total

    app = replace(app, serving=False, remote=True, note=notes.append, advance=advance)
    async with slot:
        working = asyncio.create_task(_work(app, asked, messages))
        message: Json = {}
        try:
            while not message.keys() & {"end", "error"}:
                message = {}
                with suppress(TimeoutError):
                    async with asyncio.timeout(HEARTBEAT_S):
                        message = await messages.get()
                said = [
                    notes.popleft().encode(errors="backslashreplace").decode()
                    for _ in range(len(notes))
                ]
                yield to_json(latest | {"notes": said} | message) + b"\n"
        finally:
            working.cancel()


async def _work(app: App, asked: Operation, messages: asyncio.Queue[Json]) -> None:
    try:
        with asked.file as file:
            async with aclosing(app.answer(asked)) as parts:
                async for part in parts:
                    await messages.put({"part": part})
            if asked.transfer == "download":
                file.seek(0)
                while piece := file.read(2**20):
                    await messages.put({"file": base64.b64encode(piece).decode()})
        await messages.put({"end": True})
    except GridtideError as error:
        await messages.put(error.as_json())
    except Exception as error:
        logger.exception("%s broke", asked.command)
        await messages.put(GridtideError(f"the server failed: {error!r:.300}").as_json())

"""A topic as server-sent events, which a client can resume after any of them."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated, Any

from fastapi import APIRouter, Header, HTTPException, Query, Request, Response
from fastapi.responses import StreamingResponse

from pipeline.app.app import App
from pipeline.app.asyncapi import asyncapi
from pipeline.app.tail import on_one_line
from pipeline.app.wiring import topic_named
from pipeline.site.rows import Row
from pipeline.web.parameters import Site
from pipeline.web.replies import reply
from streams.errors import BadConfig, GridtideError
from streams.topic import Topic

MAX_STREAMS = 200
KEEP_ALIVE_S = 15
EVENT_ID = r"^[0-9]{1,18}(-[0-9]{1,18})*$"

router = APIRouter()


@router.get("/asyncapi.json", response_model=Row)
async def topics(app: Site) -> Response:
    """The AsyncAPI 3 document of the topics."""
    return reply(asyncapi(app.config.kafka))


@router.get(
    "/events/{topic}",
    response_class=StreamingResponse,
    responses={
        200: {"content": {"text/event-stream": {}}},
        410: {"description": "The log does not hold the events after that id."},
    },
)
async def events(
    app: Site,
    request: Request,
    topic: str,
    from_start: bool = False,
    after: Annotated[str | None, Query(pattern=EVENT_ID)] = None,
    last_event_id: Annotated[str | None, Header(pattern=EVENT_ID)] = None,
) -> Response:
    """A topic's new events; or all, or those after the id in `Last-Event-ID` or `after`."""
    try:
        wanted = topic_named(topic, app.config.kafka.topic_prefix)
    except BadConfig as unknown:
        raise HTTPException(404, str(unknown)) from None
    bounds = await app.log.bounds(wanted)
    offsets = [held.start if from_start else held.stop for held in bounds]
    if last := last_event_id or after:
        offsets = list(map(int, last.split("-")))
        within = (held.start <= at <= held.stop for at, held in zip(offsets, bounds, strict=True))
        if len(offsets) != len(bounds) or not all(within):
            raise HTTPException(410, f"{wanted.name} does not hold the events after {last}")
    streams: asyncio.Semaphore = request.app.state.streams
    if streams.locked():
        raise HTTPException(429, f"{MAX_STREAMS} streams are open already")
    return StreamingResponse(_follow(app, wanted, offsets, streams), media_type="text/event-stream")


async def _follow(
    app: App, topic: Topic[Any], offsets: list[int], streams: asyncio.Semaphore
) -> AsyncIterator[bytes]:
    def id_line() -> bytes:
        return f"id: {'-'.join(map(str, offsets))}\n".encode()

    # An id without data, so that even a client that has had no event yet can resume.
    yield id_line() + b"\n"
    positions = {(topic, partition): at for partition, at in enumerate(offsets)}
    with suppress(GridtideError):  # the client asks again, and is told the reason then
        async with streams, app.log.reader(positions) as reader:
            while True:
                messages = []
                for records in await reader.read(1000, KEEP_ALIVE_S):
                    for offset, value in zip(records.offsets, records.values, strict=True):
                        offsets[records.partition] = offset + 1
                        messages.append(b"%bdata: %b\n\n" % (id_line(), on_one_line(value)))
                yield b"".join(messages) or b": waiting\n\n"

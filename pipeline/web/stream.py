"""A topic as server-sent events, which a client can resume after any of them."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated, Any

from fastapi import APIRouter, Header, HTTPException, Query, Request, Response
from fastapi.sse import KEEPALIVE_COMMENT, EventSourceResponse, format_sse_event

from pipeline.app.app import App
from pipeline.web.guard import stream_slot
from pipeline.web.replies import Served
from streams.errors import BadConfig, GridtideError
from streams.log.protocols import on_one_line
from streams.topic import Topic

KEEP_ALIVE_S = 15
EVENT_ID = r"^[0-9]{1,18}(-[0-9]{1,18})*$"

router = APIRouter()


@router.get(
    "/events/{topic}",
    response_class=Response,
    responses={
        200: {"content": {EventSourceResponse.media_type: {}}},
        410: {"description": "The log does not hold the events after that id."},
    },
)
async def events(
    app: Served,
    request: Request,
    topic: str,
    from_start: bool = False,
    after: Annotated[str | None, Query(pattern=EVENT_ID)] = None,
    last_event_id: Annotated[str | None, Header(pattern=EVENT_ID)] = None,
) -> Response:
    """A topic's new events; or all, or those after the id in `Last-Event-ID` or `after`."""
    try:
        wanted = app.topic(topic)
    except BadConfig as unknown:
        raise HTTPException(404, str(unknown)) from None
    bounds = await app.log.bounds(wanted)
    offsets = [held.start if from_start else held.stop for held in bounds]
    if last := last_event_id or after:
        offsets = list(map(int, last.split("-")))
        within = (held.start <= at <= held.stop for at, held in zip(offsets, bounds, strict=True))
        if len(offsets) != len(bounds) or not all(within):
            raise HTTPException(410, f"{wanted.name} does not hold the events after {last}")
    return EventSourceResponse(_follow(app, wanted, offsets, stream_slot(request)))


async def _follow(
    app: App, topic: Topic[Any], offsets: list[int], slot: asyncio.Semaphore
) -> AsyncIterator[bytes]:
    """Each read is sent as one piece. Yielding events singly would cost several times as much."""

    def event(data: str | None = None) -> bytes:
        return format_sse_event(data_str=data, id="-".join(map(str, offsets)))

    yield event()  # so that even a client that has had no event yet can resume
    positions = {(topic, partition): at for partition, at in enumerate(offsets)}
    with suppress(GridtideError):  # the client asks again, and is told the reason then
        async with slot, app.log.reader(positions) as reader:
            while True:
                events = []
                for records in await reader.read(1000, KEEP_ALIVE_S):
                    for offset, value in zip(records.offsets, records.values, strict=True):
                        offsets[records.partition] = offset + 1
                        events.append(event(on_one_line(value)))
                yield b"".join(events) or KEEPALIVE_COMMENT

"""Send an allocation request, and wait for its answer."""

import asyncio
import secrets
from contextlib import suppress
from itertools import compress

from pydantic import ValidationError

from pipeline.allocation.events import REQUESTS, Request
from pipeline.allocation.results import Decision
from pipeline.app.app import App
from pipeline.site.events import ALLOCATIONS, Allocation
from streams.errors import NotFound, Unreachable

ANSWER_WITHIN_S = 15.0


async def submit(app: App, request: Request) -> Decision:
    request = request.model_copy(update={"token": secrets.token_hex(8)})
    daemonless = app.embedded and not app.serving
    if daemonless:
        await app.catch_up("allocate")  # all that happened before it counts for its answer
    try:
        async with asyncio.timeout(None if daemonless else ANSWER_WITHIN_S) as limit:
            [held] = await app.log.bounds(ALLOCATIONS)
            await app.log.publish(REQUESTS.encode([request]))
            if daemonless:
                await app.supervisor("allocate").catch_up()
                limit.reschedule(asyncio.get_running_loop().time() + ANSWER_WITHIN_S)
            return await _answer(app, request, held.stop)
    except TimeoutError:
        raise Unreachable(
            f"no answer for {request.id} within {ANSWER_WITHIN_S:g} s; is `gridtide run` running "
            "with the allocate role? The request may still be carried out; sending it again is safe"
        ) from None


async def _answer(app: App, request: Request, start: int) -> Decision:
    key = REQUESTS.key_of(request)
    async with app.log.reader({(ALLOCATIONS, 0): start}) as reader:
        while True:
            for records in await reader.read(5000, 1.0):
                for value in compress(records.values, map(key.__eq__, records.keys)):
                    with suppress(ValidationError):
                        if decision := _decision(ALLOCATIONS.decode(value), request):
                            return decision


def _decision(state: Allocation, request: Request) -> Decision | None:
    if not (answer := next((a for a in state.answers if a.token == request.token), None)):
        return None
    if state.sequence is None:
        raise NotFound(state.reason or "")
    refused = answer.action == "allocate" and state.status == "refused"
    refusal = state.reason if refused else answer.refusal
    return Decision(**dict(state), refusal=refusal, repeat=answer.repeat)

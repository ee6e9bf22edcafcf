"""Ask for allocations, and read the ledger and the budgets."""

import asyncio
import secrets
from collections.abc import Sequence
from typing import TYPE_CHECKING, get_args
from weakref import WeakKeyDictionary

from pydantic import ValidationError

from pipeline.allocation import queries
from pipeline.allocation.events import REQUESTS, Request
from pipeline.allocation.settings import AllocateConfig
from pipeline.app.app import App
from pipeline.app.wiring import ALLOCATE_CONSUMER
from pipeline.site.placements import ALLOCATIONS, AllocationStatus
from pipeline.site.rows import Row
from streams.clock import day_of, now_ms
from streams.errors import BadConfig, BadInput, Unreachable
from streams.store.database import Store

if TYPE_CHECKING:
    from pipeline.allocation.ledger.loads import Loads


ANSWER_WITHIN_S = 15.0

_LOADS: "WeakKeyDictionary[Store, Loads]" = WeakKeyDictionary()


async def submit(app: App, request: Request) -> Row:
    """Send a request, and return the allocation's state with `refusal` and `repeat` added.

    `refusal` is the reason if this request was refused, whatever the allocation's status.
    """
    request = request.model_copy(update={"token": secrets.token_hex(8)})
    daemonless = app.embedded and not app.serving
    if daemonless:
        await app.catch_up(ALLOCATE_CONSUMER)  # all that happened before it counts for its answer
    try:
        async with asyncio.timeout(None if daemonless else ANSWER_WITHIN_S) as limit:
            [held] = await app.log.bounds(ALLOCATIONS)
            await app.log.publish(REQUESTS.encode([request]))
            if daemonless:
                await app.supervisor(ALLOCATE_CONSUMER).catch_up()
                limit.reschedule(asyncio.get_running_loop().time() + ANSWER_WITHIN_S)
            return await _answer(app, request, held.stop)
    except TimeoutError:
        raise Unreachable(
            f"no answer for {request.id} within {ANSWER_WITHIN_S:g} s; is `gridtide run` running "
            "with the allocate role? The request may still be carried out; sending it again is safe"
        ) from None


async def _answer(app: App, request: Request, start: int) -> Row:
    key = REQUESTS.key_of(request)
    async with app.log.reader({(ALLOCATIONS, 0): start}) as reader:
        while True:
            for records in await reader.read(5000, 1.0):
                for value in (
                    v for k, v in zip(records.keys, records.values, strict=True) if k == key
                ):
                    if row := _outcome(value, request):
                        return row


def _outcome(value: bytes, request: Request) -> Row | None:
    try:
        state = ALLOCATIONS.decode(value)
    except ValidationError:
        return None
    if not (answer := next((a for a in state.answers if a.token == request.token), None)):
        return None
    if state.sequence is None:
        raise BadInput(state.reason or "")
    refused = answer.action == "allocate" and state.status == "refused"
    refusal = state.reason if refused else answer.refusal
    return queries.state_of(value) | {"refusal": refusal, "repeat": answer.repeat}


async def allocations(
    app: App,
    status: str | Sequence[str] | None = None,
    account: str | None = None,
    limit: int | None = None,
    offset: int = 0,
) -> list[Row]:
    """The newest first."""
    statuses = [status] if isinstance(status, str) else status or []
    if unknown := set(statuses) - set(known := get_args(AllocationStatus)):
        raise BadConfig(f"no status is called {min(unknown)}; they are {', '.join(known)}")
    return await app.query(ALLOCATE_CONSUMER, queries.allocations, statuses, account, limit, offset)


async def budgets(app: App, limit: int | None = None, offset: int = 0) -> list[Row]:
    """A row for each account and period."""
    grants = app.config.allocation.budgets[offset:][:limit]
    today = day_of(now_ms(), app.config.timezone)
    return await app.query(ALLOCATE_CONSUMER, queries.budgets, grants, today)


async def host_loads(
    app: App, cluster: str | None = None, limit: int | None = None, offset: int = 0
) -> list[Row]:
    """What each host has, and how much of that is allocated, used by other jobs, and free."""
    from pipeline.allocation.ledger.loads import Loads

    if app.store not in _LOADS:
        config = AllocateConfig.model_validate(app.config.settings_of(ALLOCATE_CONSUMER))
        _LOADS[app.store] = Loads(config)
    return await app.query(ALLOCATE_CONSUMER, _LOADS[app.store].rows, cluster, limit, offset)

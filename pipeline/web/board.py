"""What the dashboard's panels show. Every open dashboard shares one computation of each."""

import asyncio
import hashlib
from collections import defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import timedelta
from time import monotonic

from fastapi import APIRouter, HTTPException, Request, Response

from pipeline.accounting.usage.queries import Selection
from pipeline.app import allocation, fabric, health, nettest, ranking
from pipeline.app import usage as accounting
from pipeline.app.app import App
from pipeline.app.dead_letters import DeadLetterBox
from pipeline.app.status import host_counts, pipeline_status
from pipeline.app.wiring import ALLOCATE_CONSUMER, HEALTH_CONSUMER, RANK_CONSUMER, USAGE_CONSUMER
from pipeline.site.rows import Row
from pipeline.web.parameters import Letters, Site
from pipeline.web.replies import to_json
from streams.clock import day_of, midnight_ms, now_ms
from streams.consumer import ConsumerSpec
from streams.runtime.lag import stored_progress

USAGE_DAYS = 30
SHOWN = 50
STALE_S = 60
REST_FACTOR = 10
"""A panel is not worked out again until this many times its own cost has passed."""

router = APIRouter(include_in_schema=False)


async def _ranking(app: App, _: DeadLetterBox) -> object:
    return await ranking.rank(app, explain=True, limit=SHOWN)


async def _usage(app: App, _: DeadLetterBox) -> object:
    """The days up to the latest job's end, so that an old log shows too."""
    if not (latest := await accounting.jobs(app, limit=1)):
        return {"days": [], "rows": []}
    zone = app.config.timezone
    last = day_of(min(latest[0]["ended_ms"], now_ms()), zone)
    days = [last - timedelta(back) for back in reversed(range(USAGE_DAYS))]
    since = Selection(since_ms=midnight_ms(days[0], zone))
    return {"days": days, "rows": await accounting.usage(app, ("day", "cluster"), since)}


async def _budgets(app: App, _: DeadLetterBox) -> object:
    today = str(day_of(now_ms(), app.config.timezone))
    rows = await allocation.budgets(app)
    current = [row for row in rows if (row["since"] or "") <= today < (row["until"] or "9")]
    return sorted(current, key=lambda row: row["left"] / (row["granted"] or 1))[:SHOWN]


async def _latency(app: App, _: DeadLetterBox) -> object:
    clusters = [*app.config.clusters][:SHOWN]
    maps = [await nettest.heat_map(app, cluster=cluster) for cluster in (*clusters, None)]
    return list({one["cluster"]: one for one in maps if one["hosts"]}.values())


async def _hosts(app: App, _: DeadLetterBox) -> object:
    keys = ("host", "status", "cpu", "cpu_allocated", "cpu_other")
    clusters: dict[str, list[object]] = defaultdict(list)
    for row in await allocation.host_loads(app):
        clusters[row["cluster"]].append([*(row[key] for key in keys), row["allocations"][:5]])
    return list(clusters.items())


async def _state(app: App, letters: DeadLetterBox) -> Row:
    alerts = await health.alerts(app, "firing")
    return {
        "timezone": app.config.timezone,
        "hosts": await host_counts(app),
        "firing": len(alerts),
        "alerts": alerts[:SHOWN],
        "parts": await pipeline_status(app, letters),
        "letters": [
            {"origin": x.origin, "reason": x.reason} for x in await letters.letters(limit=3)
        ],
    }


PANELS: dict[str, tuple[ConsumerSpec | None, Callable[[App, DeadLetterBox], Awaitable[object]]]] = {
    "ranking": (RANK_CONSUMER, _ranking),
    "usage": (USAGE_CONSUMER, _usage),
    "budgets": (ALLOCATE_CONSUMER, _budgets),
    "fabric": (HEALTH_CONSUMER, lambda app, _: fabric.drawing(app)),
    "latency": (HEALTH_CONSUMER, _latency),
    "hosts": (ALLOCATE_CONSUMER, _hosts),
    "state": (None, _state),
}
"""Each panel's content, and the consumer whose batches change it."""


@dataclass(frozen=True)
class Drawn:
    body: bytes
    tag: str
    batches: int | None
    at: float
    cost_s: float


class Panels:
    def __init__(self) -> None:
        self._drawn: dict[str, Drawn] = {}
        self._drawing: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def get(self, name: str, app: App, letters: DeadLetterBox) -> Drawn:
        role, content = PANELS[name]
        async with self._drawing[name]:
            began, old = monotonic(), self._drawn.get(name)
            if old and began - old.at < min(REST_FACTOR * old.cost_s, STALE_S):
                return old
            progress = role and await stored_progress(app.store, role)
            batches = sum(one.batch for one in progress.values()) if progress else None
            if old and batches and batches == old.batches and began - old.at < STALE_S:
                return old
            body = to_json(await content(app, letters))
            tag = f'"{hashlib.sha256(body).hexdigest()[:16]}"'
            # The first drawing pays for imports too, so its cost says little.
            self._drawn[name] = Drawn(body, tag, batches, began, monotonic() - began if old else 0)
            return self._drawn[name]


@router.get("/board/{name}")
async def panel(app: Site, letters: Letters, request: Request, name: str) -> Response:
    if name not in PANELS:
        raise HTTPException(404)
    drawn = await request.app.state.panels.get(name, app, letters)
    if request.headers.get("if-none-match") == drawn.tag:
        return Response(status_code=304, headers={"ETag": drawn.tag})
    return Response(drawn.body, headers={"ETag": drawn.tag}, media_type="application/json")

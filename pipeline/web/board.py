"""What the dashboard's panels show. Every open dashboard shares one computation of each."""

import asyncio
import hashlib
from collections import defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import date, timedelta
from time import monotonic

from fastapi import APIRouter, HTTPException, Request, Response

from pipeline.accounting.usage.queries import Selection, latest_jobs
from pipeline.app.api.accounting import UsageQuery
from pipeline.app.api.allocation import BudgetsQuery, HostLoadsQuery
from pipeline.app.api.fabric import AlertsQuery
from pipeline.app.api.ranking import RankQuery
from pipeline.app.app import App
from pipeline.app.status import pipeline_status
from pipeline.app.wiring import SPECS
from pipeline.health.drawing import drawings
from pipeline.health.queries import host_counts
from pipeline.nettest.queries import heat_map
from pipeline.web.replies import Served, to_json
from streams.clock import day_of, midnight_ms, now_ms
from streams.runtime.store_check import stored_progress

USAGE_DAYS = 30
SHOWN = 50
MAP_SIDE = 64
STALE_S = 60
REST_FACTOR = 10
"""A panel is not worked out again until this many times its own cost has passed."""

router = APIRouter(include_in_schema=False)


async def _usage(app: App) -> object:
    """The days up to the latest job's end, so that an old log shows too."""
    latest = await app.query("usage", lambda db: list(latest_jobs(db, Selection(), slice(1))))
    if not latest:
        return {"days": [], "rows": []}
    zone = app.config.timezone
    last = day_of(min(latest[0]["ended_ms"], now_ms()), zone)
    days = [last - timedelta(back) for back in reversed(range(USAGE_DAYS))]
    usage = UsageQuery(by=("day", "cluster"), since=midnight_ms(days[0], zone))
    return {"days": days, "rows": await usage.run(app)}


async def _budgets(app: App) -> object:
    today = day_of(now_ms(), app.config.timezone)
    budgets = await BudgetsQuery().run(app)
    current = [one for one in budgets if (one.since or today) <= today < (one.until or date.max)]
    return sorted(current, key=lambda one: one.left / (one.granted or 1))[:SHOWN]


async def _latency(app: App) -> object:
    clusters = *[*app.config.clusters][:SHOWN], None
    maps = [await app.query("health", heat_map, name, "rtt_us", MAP_SIDE) for name in clusters]
    return list({one["cluster"]: one for one in maps if one["hosts"]}.values())


async def _hosts(app: App) -> object:
    clusters: dict[str, list[object]] = defaultdict(list)
    for one in await HostLoadsQuery().run(app):
        cores = one.cpu, one.cpu_allocated, one.cpu_other
        clusters[one.cluster].append([one.host, one.status, *cores, one.allocations[:5]])
    return list(clusters.items())


async def _state(app: App) -> object:
    alerts = await AlertsQuery(status="firing").run(app)
    letters = await app.dead_letters.letters(page=slice(3))
    return {
        "timezone": app.config.timezone,
        "hosts": await app.query("health", host_counts, app.config),
        "firing": len(alerts),
        "alerts": alerts[:SHOWN],
        "parts": await pipeline_status(app),
        "letters": [{"origin": one.origin, "reason": one.reason} for one in letters],
    }


PANELS: dict[str, tuple[str | None, Callable[[App], Awaitable[object]]]] = {
    "ranking": ("rank", RankQuery(explain=True, limit=SHOWN).run),
    "usage": ("usage", _usage),
    "budgets": ("allocate", _budgets),
    "fabric": ("health", lambda app: app.query("health", drawings)),
    "latency": ("health", _latency),
    "hosts": ("allocate", _hosts),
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

    async def get(self, name: str, app: App) -> Drawn:
        consumer, content = PANELS[name]
        async with self._drawing[name]:
            began, old = monotonic(), self._drawn.get(name)
            if old and began - old.at < min(REST_FACTOR * old.cost_s, STALE_S):
                return old
            progress = consumer and await stored_progress(app.store, SPECS[consumer])
            batches = sum(one.batch for one in progress.values()) if progress else None
            if old and batches and batches == old.batches and began - old.at < STALE_S:
                return old
            body = to_json(await content(app))
            tag = f'"{hashlib.sha256(body).hexdigest()[:16]}"'
            # The first drawing pays for imports too, so its cost says little.
            self._drawn[name] = Drawn(body, tag, batches, began, monotonic() - began if old else 0)
            return self._drawn[name]


@router.get("/board/{name}")
async def panel(app: Served, request: Request, name: str) -> Response:
    if name not in PANELS:
        raise HTTPException(404)
    drawn = await request.app.state.panels.get(name, app)
    if request.headers.get("if-none-match") == drawn.tag:
        return Response(status_code=304, headers={"ETag": drawn.tag})
    return Response(drawn.body, headers={"ETag": drawn.tag}, media_type="application/json")

"""Liveness, readiness and Prometheus metrics."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from fastapi import APIRouter, Request, Response
from prometheus_client import REGISTRY, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4
from prometheus_client.registry import Collector

from pipeline.app.api.allocation import BudgetsQuery
from pipeline.app.api.fabric import AlertsQuery
from pipeline.app.api.ranking import RankQuery
from pipeline.app.app import App
from pipeline.app.status import pipeline_status
from pipeline.health.queries import host_counts
from pipeline.site.results import Row, as_json
from pipeline.web.replies import Served, reply
from streams.errors import Unreachable

RANKED_CES = 100

router = APIRouter()


@router.get("/healthz", response_model=Row)
async def liveness() -> Response:
    """The process answers."""
    return reply({"alive": True})


@router.get("/readyz", response_model=Row, responses={503: {"description": "Not ready."}})
async def readiness(app: Served, request: Request) -> Response:
    """Its roles have started, and the log and the store answer."""
    reasons = {"waiting_for": app.readiness} if request.scope["caller"] else {}
    return reply({"ready": not app.readiness, **reasons}, 503 if app.readiness else 200)


@dataclass
class Gauges(Collector):
    families: list[Metric] = field(default_factory=list)

    def add(
        self, name: str, text: str, labels: Sequence[str], rows: Iterable[Row], key: str
    ) -> None:
        family = GaugeMetricFamily(f"gridtide_{name}", text, labels=labels)
        for row in rows:
            if row[key] is not None:
                family.add_metric([row[label] or "" for label in labels], row[key])
        self.families.append(family)

    def collect(self) -> Iterator[Metric]:
        yield from self.families
        yield from REGISTRY.collect()


@router.get("/metrics", response_class=Response)
async def metrics(app: Served) -> Response:
    """The whole site's state, whichever process is asked."""
    gauges, ready = Gauges(), False
    if "log" not in app.readiness:
        with suppress(Unreachable):
            await _measure(app, gauges)
            ready = not app.readiness
    gauges.add("ready", "Whether this process is ready", (), [{"ready": ready}], "ready")
    return Response(generate_latest(gauges), media_type=CONTENT_TYPE_PLAIN_0_0_4)


async def _measure(app: App, gauges: Gauges) -> None:
    parts = as_json(await pipeline_status(app))
    parts = [row | {row["kind"]: row["name"], "up": row["state"] == "ok"} for row in parts]
    kinds = "consumer", "source", "dead_letters"
    consumers, sources, dead = ([row for row in parts if kind in row] for kind in kinds)
    gauges.add("consumer_lag", "Events not yet read", ["consumer"], consumers, "lag")
    gauges.add("consumer_age_seconds", "Since its last batch", ["consumer"], consumers, "age_s")
    gauges.add("source_up", "Whether it works and is not quiet", ["source"], sources, "up")
    gauges.add("source_age_seconds", "Since it last had events", ["source"], sources, "age_s")
    gauges.add("dead_letters", "Rejected records that nobody has dealt with", (), dead, "count")

    firing = [dict(alert, on=1) for alert in await AlertsQuery(status="firing").run(app)]
    gauges.add("alert_firing", "An alert that is firing", ["id", "kind", "summary"], firing, "on")
    counts = await app.query("health", host_counts, app.config)
    gauges.add("hosts", "Hosts by their health", ["cluster", "status"], counts, "hosts")
    best = as_json(await RankQuery(limit=RANKED_CES).run(app))
    gauges.add("ce_rank", f"The default profile's best {RANKED_CES} CEs", ["ce"], best, "rank")
    budgets = as_json(await BudgetsQuery().run(app))
    for part in ("granted", "used", "reserved", "left"):
        gauges.add(f"budget_{part}", "In the unit of charges", ["account", "since"], budgets, part)

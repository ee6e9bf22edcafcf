"""How the pipeline itself is doing."""

from collections import Counter
from dataclasses import replace
from typing import Any, get_args

from pipeline.app.app import App
from pipeline.app.dead_letters import DeadLetterBox
from pipeline.app.health import hosts, unmatched_hosts
from pipeline.app.wiring import CONSUMERS, sources
from pipeline.health.events import HostHealth
from streams.clock import now_ms
from streams.consumer import ConsumerSpec
from streams.errors import BadConfig, Damaged
from streams.runtime.lag import lag
from streams.sources.runner import REPORT_EVERY_MS, SourceState, source_states

SILENT_MS = 4 * REPORT_EVERY_MS


def _row(
    kind: str,
    name: str,
    state: str,
    *,
    count: int | None = None,
    since_ms: int | None = None,
    detail: str | None = None,
) -> dict[str, Any]:
    return {
        "kind": kind,
        "name": name,
        "state": state,
        "lag": count if kind == "consumer" else None,
        "count": None if kind == "consumer" else count,
        "age_s": max(0, now_ms() - since_ms) // 1000 if since_ms else None,
        "detail": detail,
    }


async def status(app: App, letters: DeadLetterBox | None = None) -> list[dict[str, Any]]:
    """The pipeline's rows, and one for each set of host names that match nothing."""
    rows = await pipeline_status(app, letters)
    for odd in await unmatched_hosts(replace(app, serving=True)):
        detail = f"{odd['reason']}: {odd['hosts']}"
        rows.append(_row("names", odd["source"], "unmatched", count=odd["count"], detail=detail))
    return rows


async def host_counts(app: App) -> list[dict[str, Any]]:
    counts = Counter((row["cluster"], row["status"]) for row in await hosts(app))
    clusters = sorted({cluster for cluster, _ in counts})
    statuses = get_args(HostHealth.model_fields["status"].annotation)
    return [{"cluster": c, "status": s, "hosts": counts[c, s]} for c in clusters for s in statuses]


async def pipeline_status(app: App, letters: DeadLetterBox | None) -> list[dict[str, Any]]:
    """A row for each consumer and source, and for the dead letters."""
    rows = [await _consumer(app, spec) for spec in CONSUMERS]
    states = await source_states(app.log)
    configured = {source.name for source in sources(app.config)}
    rows += [_source(name, states.get(name)) for name in sorted(configured | states.keys())]
    count = await (letters or DeadLetterBox(app)).count()
    advice = "`gridtide dead-letters` lists them" if count else None
    state = "waiting" if count else "ok"
    rows.append(_row("dead_letters", "dead-letters", state, count=count, detail=advice))
    return rows


async def _consumer(app: App, spec: ConsumerSpec) -> dict[str, Any]:
    fault = None
    try:
        if not app.serving:
            await (
                app.supervisor(spec).catch_up() if app.embedded else app.supervisor(spec).check()
            )
    except (Damaged, BadConfig) as error:
        fault = str(error)
    lags = await lag(app.log, app.store, spec)
    unread = sum(one.unread for one in lags)
    state = "stopped" if fault else "behind" if unread else "ok"
    last_ms = max(one.progress.at_ms for one in lags)
    return _row("consumer", spec.name, state, count=unread, since_ms=last_ms, detail=fault)


def _source(name: str, last: SourceState | None) -> dict[str, Any]:
    if last is None:
        return _row("source", name, "not started", detail="`gridtide run` starts it")
    now = now_ms()
    heard_ms = last.delivered_ms or last.started_ms
    if last.error:
        state = "failing"
    elif now - last.at_ms > SILENT_MS:
        state = "not running"
    elif last.quiet_after_s and now - heard_ms > last.quiet_after_s * 1000:
        state = "quiet"
    else:
        state = "ok"
    return _row("source", name, state, since_ms=last.delivered_ms, detail=last.error)

"""How the pipeline itself is doing, and what its configuration amounts to."""

from dataclasses import replace
from typing import Any

from pipeline.app.app import App
from pipeline.app.config.loading import load_config
from pipeline.app.results import PartStatus, Setting
from pipeline.app.sources import listed_sources
from pipeline.app.wiring import CONSUMERS, sources
from pipeline.health.queries import unmatched_hosts
from pipeline.site.hostlists import fold_hosts
from streams.clock import now_ms
from streams.consumer import ConsumerSpec
from streams.errors import BadConfig, Damaged
from streams.runtime.store_check import lag
from streams.sources.runner import REPORT_EVERY_MS, SourceState

SILENT_MS = 4 * REPORT_EVERY_MS


def _part(kind: Any, name: str, state: str, since_ms: int | None = None, **more: Any) -> PartStatus:
    age_s = max(0, now_ms() - since_ms) // 1000 if since_ms else None
    unset: dict[str, Any] = dict.fromkeys(("lag", "count", "detail"))
    return PartStatus(kind=kind, name=name, state=state, age_s=age_s, **unset | more)


async def unmatched_names(app: App) -> list[PartStatus]:
    odd = await replace(app, serving=True).query("health", unmatched_hosts, app.config)
    return [
        _part("names", source, "unmatched", count=len(names), detail=f"{why}: {fold_hosts(names)}")
        for (source, why), names in odd.items()
    ]


async def pipeline_status(app: App) -> list[PartStatus]:
    """A row for each consumer and source, and for the dead letters."""
    rows = [await _consumer(app, spec) for spec in CONSUMERS]
    rows += [_source(name, last) for name, last in (await listed_sources(app)).items()]
    count = await app.dead_letters.count()
    advice = "`gridtide dead-letters` lists them" if count else None
    state = "waiting" if count else "ok"
    return [*rows, _part("dead_letters", "dead-letters", state, count=count, detail=advice)]


async def _consumer(app: App, spec: ConsumerSpec) -> PartStatus:
    fault = None
    try:
        if not app.serving:
            await app.check_store(spec.name)
            supervisor = app.supervisor(spec.name)
            await (supervisor.catch_up() if app.embedded else supervisor.check())
    except (Damaged, BadConfig) as error:
        fault = str(error)
    lags = await lag(app.log, app.store, spec)
    unread = sum(one.unread for one in lags)
    state = "stopped" if fault else "behind" if unread else "ok"
    last_ms = max(one.progress.at_ms for one in lags)
    return _part("consumer", spec.name, state, lag=unread, since_ms=last_ms, detail=fault)


def _source(name: str, last: SourceState | None) -> PartStatus:
    if last is None or last.removed:
        return _part("source", name, "not started", detail="`gridtide run` starts it")
    now = now_ms()
    heard_ms = last.delivered_ms or last.started_ms
    if now - last.at_ms > SILENT_MS:
        state = "not running"
    elif last.error:
        state = "failing"
    elif last.quiet_after_s and now - heard_ms > last.quiet_after_s * 1000:
        state = "quiet"
    else:
        state = "ok"
    return _part("source", name, state, since_ms=last.delivered_ms, detail=last.error)


def settings_summary(app: App) -> list[Setting]:
    """It holds no secret."""
    own = app.settings.own
    config, kafka = load_config(own.file) if own.was_edited() else own, own.kafka
    guards = [name for name, guard in (("TLS", kafka.tls), ("SASL", kafka.sasl)) if guard]
    on_kafka = [f"Kafka at {kafka.bootstrap_servers}", f"topics {kafka.topic_prefix}*", *guards]
    facts = [
        ("file", str(config.file or "none")),
        ("log", f"embedded, in {config.data_dir}" if app.embedded else ", ".join(on_kafka)),
        ("store", app.store.place("*")),
        ("timezone", config.timezone),
    ]
    for name, cluster in config.clusters.items():
        hosts = len(cluster.capacities())
        facts.append(("cluster", f"{name}: {hosts:,} hosts listed, {config.zone_of(name)}"))
    facts += [("source", source.name) for source in sources(config)]
    return [Setting(setting=setting, value=value) for setting, value in facts]

"""Each host's published health, and when a new reading is worth publishing."""

from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any

import orjson
import sqlalchemy as sa

from pipeline.health.events import HOST_HEALTH, HostHealth
from pipeline.health.faults import Condition, few, overall
from pipeline.health.tables import HOSTS
from pipeline.nettest.watch import Measurement
from pipeline.site.aliases import Host
from streams.consumer import Batch
from streams.store.state import KeyedState

MATERIAL = 1.25
"""Measured figures jitter; one is news when it has moved by this factor."""

Fields = dict[str, Any]

_UNMEASURED: Fields = {"rtt_us": None, "bandwidth_bytes_per_s": None, "nearest": []}
_VERDICT = ("status", "reasons", "capacity", "switches")
_FIGURES = ("rtt_us", "bandwidth_bytes_per_s")


class HealthTable:
    def __init__(self, db: sa.Connection) -> None:
        rows = db.execute(sa.select(HOSTS.c.cluster, HOSTS.c.host, HOSTS.c.event))
        self.published = KeyedState(HOSTS, (((c, h), (orjson.loads(e), e)) for c, h, e in rows))
        """Each host's last event: its fields, and as it was encoded."""

    def update_for(
        self,
        host: Host,
        conditions: Sequence[Condition],
        symptoms: Sequence[str],
        measurement: Measurement | None,
    ) -> Fields | None:
        """What to publish of a host, if anything. Old figures stand until there are new ones."""
        old, _ = self.published.get(host, (None, None))
        if not (old or conditions or symptoms or measurement):
            return None
        new = _verdict(conditions, symptoms, measured=measurement is not None)
        if measurement:
            new |= measurement._asdict() | {"nearest": [p._asdict() for p in measurement.nearest]}
        else:
            new |= {name: (old or _UNMEASURED)[name] for name in _UNMEASURED}
        if old and all(old[name] == new[name] for name in _VERDICT) and not _moved(old, new):
            return None
        return {"cluster": host[0], "host": host[1], **new}

    def publish(self, events: Iterable[HostHealth], batch: Batch, db: sa.Connection) -> None:
        events = list(events)
        records = HOST_HEALTH.encode(events)
        for event, encoded in zip(events, records.values, strict=True):
            self.published.put((event.cluster, event.host), (orjson.loads(encoded), encoded))
        self.published.save(db, lambda last: {"status": last[0]["status"], "event": last[1]})
        batch.emit_encoded(records)


def _verdict(conditions: Sequence[Condition], symptoms: Sequence[str], *, measured: bool) -> Fields:
    reasons = [reason for condition in conditions for reason in condition.reasons]
    if conditions:
        status = overall(condition.status for condition in conditions)
    elif measured or symptoms:
        status = "healthy"
    else:
        status, reasons = "unknown", ["neither a fabric nor a recent network test names it"]
    if symptoms and status != "down":
        status, reasons = "degraded", [*reasons, *symptoms]
    return {
        "status": status,
        "reasons": list(few(reasons)),
        "capacity": round(fmean([condition.capacity for condition in conditions] or [1]), 2),
        "switches": next((list(c.switches) for c in conditions if c.switches), []),
    }


def _moved(old: Fields, new: Fields) -> bool:
    """Peers that are equally near trade places all the time, so they are compared by rank."""
    if len(old["nearest"]) != len(new["nearest"]):
        return True
    middle = slice(len(old["nearest"]) // 2, len(old["nearest"]) // 2 + 1)
    pairs = zip([old, *old["nearest"][middle]], [new, *new["nearest"][middle]], strict=True)
    return any(_far_apart(a[name], b[name]) for a, b in pairs for name in _FIGURES)


def _far_apart(one: float | None, other: float | None) -> bool:
    if one is None or other is None:
        return one is not other
    return max(one, other) > min(one, other) * MATERIAL

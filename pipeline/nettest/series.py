"""Fold samples into series: one row for each thing that is measured, with a repeat counted once.

A series remembers its latest samples as `[time, stated time, round trip, bandwidth]`. They give
its usual values and show up a repeat, so the store does not grow with the number of samples.
"""

from bisect import insort
from collections.abc import Collection, Iterable, Iterator
from hashlib import blake2b
from operator import attrgetter, itemgetter
from statistics import median
from typing import Any

import orjson
import sqlalchemy as sa

from pipeline.nettest.events import SAMPLES, Sample
from pipeline.nettest.tables import SERIES, UNDATED
from pipeline.site.stamps import SenderClocks, horizon_ms
from streams.clock import HOUR_MS
from streams.consumer import Batch
from streams.store.database import upsert

REMEMBERED = 16
FRESH_MS = 12 * HOUR_MS
IDS_PER_QUERY = 10_000

SUBJECT = (
    "tool",
    "transport",
    "test",
    "source",
    "target",
    "size_bytes",
    "participants",
    "throttled",
)
RESULT = (
    "rtt_us",
    "rtt_min_us",
    "rtt_mean_us",
    "rtt_p99_us",
    "bandwidth_bytes_per_s",
    "bus_bandwidth_bytes_per_s",
    "error",
    "timed_out",
)
_subject, _result = attrgetter(*SUBJECT), attrgetter(*RESULT)

Series = dict[str, Any]


def fold(
    db: sa.Connection, batch: Batch, default_cluster: str, clocks: SenderClocks
) -> list[Series]:
    """Store a batch's samples, and return the series that changed."""
    samples, now_ms = batch.events(SAMPLES), batch.trusted.now_ms
    if batch.trusted.misdated_after_ms is not None:
        _redate(db, now_ms)
    if batch.rules >= 2:
        live = (one for one in samples if not one.file)
        clocks.learn(((s.source, s.at_ms) for s in live if s.source and s.at_ms), now_ms, db)
    ids = [_hash(one.cluster or default_cluster, _subject(one), _document(one)) for one in samples]
    stored = {row["id"]: row for row in _rows(db, SERIES, set(ids))}
    changed: dict[str, Series] = {}
    for id_, sample in _without_undated_repeats(db, list(zip(ids, samples, strict=True))):
        if id_ not in stored:
            stored[id_] = _new(id_, sample, default_cluster)
        at_ms = now_ms
        if sample.at_ms is not None:
            slow_ms = 0 if sample.file else clocks.slow_ms(sample.source)
            at_ms = min(sample.at_ms + slow_ms, now_ms)
            if batch.rules >= 2 and at_ms < stored[id_].get("at_ms", 0):
                _give_way(stored[id_], sample.at_ms, at_ms, now_ms)
        if _add(stored[id_], sample, at_ms):
            changed[id_] = stored[id_]
    for series in changed.values():
        _, _, rtts, bandwidths = zip(*series["recent"], strict=True)
        series["usual_rtt_us"] = _median(rtts)
        series["usual_bandwidth_bytes_per_s"] = _median(bandwidths)
    upsert(db, SERIES, rows := list(changed.values()))
    return rows


def _redate(db: sa.Connection, now_ms: int) -> None:
    misdated = sa.select(SERIES).where(SERIES.c.at_ms > now_ms)
    rows = list(map(dict, db.execute(misdated).mappings()))
    for series in rows:
        series["at_ms"] = now_ms
        series["recent"] = [[min(at_ms, now_ms), *rest] for at_ms, *rest in series["recent"]]
    upsert(db, SERIES, rows)


def _give_way(series: Series, stated_ms: int, at_ms: int, now_ms: int) -> None:
    """Let a fresh sample be the latest, if all that are later were stamped in the future."""
    if at_ms < now_ms - FRESH_MS or stated_ms in map(itemgetter(1), series["recent"]):
        return
    later = [entry for entry in series["recent"] if entry[0] > at_ms]
    if all((entry[1] or 0) > horizon_ms(stated_ms, now_ms) for entry in later):
        for entry in later:
            entry[0] = at_ms


def _without_undated_repeats(
    db: sa.Connection, samples: list[tuple[str, Sample]]
) -> list[tuple[str, Sample]]:
    hashes = {
        row: _hash(id_, _result(sample), sample.document)
        for row, (id_, sample) in enumerate(samples)
        if sample.at_ms is None
    }
    seen = {row["id"] for row in _rows(db, UNDATED, set(hashes.values()))}
    first = {content: row for row, content in reversed(hashes.items()) if content not in seen}
    upsert(db, UNDATED, [{"id": content} for content in first])
    new = set(first.values())
    return [pair for row, pair in enumerate(samples) if row in new or row not in hashes]


def _new(id_: str, sample: Sample, default_cluster: str) -> Series:
    subject = dict(zip(SUBJECT, _subject(sample), strict=True))
    subject |= {"cluster": sample.cluster or default_cluster, "document": _document(sample)}
    return {"id": id_, **subject, "samples": 0, "failures": 0, "recent": []}


def _document(sample: Sample) -> str | None:
    """Two files that name no hosts may be about different ones, so they are kept apart."""
    return None if sample.source or sample.target else sample.document


def _add(series: Series, sample: Sample, at_ms: int) -> bool:
    recent, stated_ms = series["recent"], sample.at_ms
    if stated_ms is not None:
        if len(recent) == REMEMBERED and at_ms < recent[0][0]:
            return False
        if stated_ms in map(itemgetter(1), recent):
            return False
    entry = [at_ms, stated_ms, sample.rtt_us, sample.bandwidth_bytes_per_s]
    insort(recent, entry, key=itemgetter(0))
    del recent[:-REMEMBERED]
    series["samples"] += 1
    series["failures"] += sample.error is not None
    if recent[-1] is entry:
        series.update(zip(RESULT, _result(sample), strict=True), at_ms=at_ms, file=sample.file)
    return True


def _median(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return median(known) if known else None


def _hash(*parts: object) -> str:
    return blake2b(orjson.dumps(parts), digest_size=12).hexdigest()


def _rows(db: sa.Connection, table: sa.Table, ids: Collection[str]) -> Iterator[Series]:
    wanted, names = list(ids), table.c.keys()
    for start in range(0, len(wanted), IDS_PER_QUERY):
        query = sa.select(table).where(table.c.id.in_(wanted[start : start + IDS_PER_QUERY]))
        yield from (dict(zip(names, row, strict=True)) for row in db.execute(query))

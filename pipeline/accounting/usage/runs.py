"""Keep each run once: a record seen before changes nothing, and a new one is laid over the run."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import orjson
import polars as pl
import sqlalchemy as sa

from pipeline.accounting.usage.history import Histories
from pipeline.accounting.usage.queries import Selection
from pipeline.accounting.usage.tables import JOB_TABLE, RUN
from streams.columns import MAX_OBJECT_BYTES
from streams.store import bulk

PAGE_ROWS = 65_536
COLUMNS = JOB_TABLE.c.keys()


@dataclass(frozen=True)
class RunChanges:
    """Each frame is in the order of the runs' keys."""

    new: pl.DataFrame
    corrected: pl.DataFrame
    replaced: pl.DataFrame
    """The corrected runs as they were."""


def store_runs(
    db: sa.Connection, records: pl.DataFrame, maybe_stored: pl.Expr, *, remember: bool
) -> RunChanges:
    """Apply records, given in the log's order. Without `remember`, the last one always wins."""
    stored = bulk.fetch(db, JOB_TABLE, records.select(RUN).filter(maybe_stored).unique())
    versions = pl.concat(
        [stored.with_columns(stored=True), records.select(COLUMNS).with_columns(stored=False)]
    ).sort(RUN, maintain_order=True)
    follows = pl.all_horizontal(pl.col(key).eq_missing(pl.col(key).shift()) for key in RUN)
    alone = versions.select(~(follows | follows.shift(-1, fill_value=False))).to_series()
    new, repeated = versions.filter(alone).drop("stored"), versions.filter(~alone)
    if repeated.is_empty():
        return rewrite(db, new, stored, stored)
    histories = Histories(db, stored)
    merged = histories.corrected(_merge(histories.unseen(repeated) if remember else repeated))
    histories.save()
    known, merged = merged["stored"], merged.drop("stored")
    new = pl.concat([new, merged.filter(~known)])
    return rewrite(db, new, merged.filter(known), stored.sort(RUN))


def rewrite(
    db: sa.Connection, new: pl.DataFrame, corrected: pl.DataFrame, replaced: pl.DataFrame
) -> RunChanges:
    """Add the new runs, and write the corrected ones that differ from what they replace."""
    if not replaced.is_empty():
        differs = (corrected.to_struct() != replaced.to_struct()).fill_null(False)
        corrected, replaced = corrected.filter(differs), replaced.filter(differs)
    bulk.delete(db, JOB_TABLE, replaced)
    bulk.insert(db, JOB_TABLE, pl.concat([new, corrected]))
    return RunChanges(new, corrected, replaced)


def _merge(versions: pl.DataFrame) -> pl.DataFrame:
    """The last known value of each field. The fields of `extra` count one by one."""
    state = pl.col("state")
    merged = versions.group_by(RUN, maintain_order=True).agg(
        pl.exclude("stored", "extra").last(ignore_nulls=True),
        pl.col("stored").first(),
        pl.col("extra").drop_nulls(),
        known_state=pl.when(state != "unknown").then(state).last(ignore_nulls=True),
    )
    extras = merged["extra"].list.last()
    if several := (merged["extra"].list.n_unique() > 1).arg_true().to_list():
        extras.scatter(several, [_overlay(texts) for texts in merged["extra"][several].to_list()])
    merged = merged.with_columns(state=pl.coalesce("known_state", state), extra=extras)
    return merged.select(versions.columns)


def _overlay(texts: list[str]) -> str:
    result = texts[0]
    for text in texts[1:]:
        known: dict[str, Any] = orjson.loads(result)
        laid = known | {k: v for k, v in orjson.loads(text).items() if v is not None}
        if laid != known:
            encoded = orjson.dumps(laid)
            result = encoded.decode() if len(encoded) <= MAX_OBJECT_BYTES else text
    return result


def pages(db: sa.Connection, selection: Selection) -> Iterator[pl.DataFrame]:
    """Runs of one cluster. The caller may write between two pages."""
    job = JOB_TABLE.c
    query = sa.select(JOB_TABLE).where(*replace(selection, since_ms=None).conditions())
    query = query.order_by(job.ended_ms, job.job_id).limit(PAGE_ROWS)
    after = selection.since_ms or 0, ""
    while rows := db.execute(query.where(sa.tuple_(job.ended_ms, job.job_id) > after)).all():
        after = rows[-1].ended_ms, rows[-1].job_id
        yield bulk.frame_of(rows, list(job))

"""What a run's row does not show: which records it has had, and what people have set.

Most runs have one record and no correction. Their row is that record, so they need no history.
"""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import orjson
import polars as pl
import sqlalchemy as sa

from pipeline.accounting.usage.tables import HISTORY, JOB_TABLE, RUN
from streams.store import bulk

RunKey = tuple[str, int, str]


def digests(records: pl.DataFrame) -> Iterator[str]:
    """Null fields are left out, so a field that jobs gain later changes no digest."""
    for record in records.select(JOB_TABLE.c.keys()).iter_rows(named=True):
        # SQLite drops the sign of a zero.
        known = {name: value or 0 for name, value in record.items() if value is not None}
        yield hashlib.blake2b(orjson.dumps(known, option=orjson.OPT_SORT_KEYS)).hexdigest()[:16]


def keys_of(runs: pl.DataFrame) -> list[RunKey]:
    return runs.select(RUN).rows()


@dataclass
class RunHistory:
    seen: set[str] = field(default_factory=set)
    """The digests of its records."""
    corrected: dict[str, Any] = field(default_factory=dict)

    def cells(self) -> tuple[str, str | None]:
        corrected = orjson.dumps(self.corrected, option=orjson.OPT_SORT_KEYS).decode()
        return " ".join(sorted(self.seen)), corrected if self.corrected else None


class Histories:
    """Those of some stored runs, to be changed and then saved."""

    def __init__(self, db: sa.Connection, stored: pl.DataFrame) -> None:
        self._db = db
        self._rows = bulk.fetch(db, HISTORY, stored.select(RUN))
        self._runs = {
            row[:3]: RunHistory(set(row[3].split()), orjson.loads(row[4] or "{}"))
            for row in self._rows.iter_rows()
        }

    def of(self, runs: pl.DataFrame) -> list[RunHistory]:
        """Given their rows, each run's history. One that has none has had only that record."""
        fresh = runs.join(self._rows, RUN, "anti")
        for key, digest in zip(keys_of(fresh), digests(fresh), strict=True):
            self._runs.setdefault(key, RunHistory({digest}))
        return [self._runs[key] for key in keys_of(runs)]

    def unseen(self, versions: pl.DataFrame) -> pl.DataFrame:
        """Drop the records that their runs have had, and remember the others.

        Each run's versions stand together: its `stored` row if it has one, then its records.
        """
        first = pl.struct(RUN).is_first_distinct()
        versions = versions.with_columns(first=first).with_row_index("at")
        differing = versions.unique(JOB_TABLE.c.keys(), keep="first").filter(~pl.col("first"))
        varied = pl.concat([differing.select(RUN), self._rows.select(RUN)])
        firsts, later = versions.filter("first"), versions.filter(~pl.col("first"))
        self.of(firsts.join(varied, RUN, "semi"))
        later = later.join(varied, RUN, "semi", maintain_order="left")
        kept = []
        for row, (key, digest) in enumerate(zip(keys_of(later), digests(later), strict=True)):
            if digest not in (seen := self._runs[key].seen):
                seen.add(digest)
                kept.append(row)
        return pl.concat([firsts, later[kept]]).sort("at").drop("at", "first")

    def corrected(self, runs: pl.DataFrame) -> pl.DataFrame:
        """The runs, in the order of their keys, with what people have set."""
        keys = self._rows.drop_nulls("corrected")
        if keys.is_empty():
            return runs
        theirs = runs.join(keys, RUN, "semi")
        pairs = zip(keys_of(theirs), theirs.iter_rows(named=True), strict=True)
        rows = [run | self._runs[key].corrected for key, run in pairs]
        return pl.concat([runs.join(keys, RUN, "anti"), pl.DataFrame(rows, runs.schema)]).sort(RUN)

    def save(self) -> None:
        before = set(self._rows.iter_rows())
        rows = ((*key, *history.cells()) for key, history in sorted(self._runs.items()))
        changed = bulk.frame_of([row for row in rows if row not in before], list(HISTORY.c))
        bulk.delete(self._db, HISTORY, changed.join(self._rows, RUN, "semi"))
        bulk.insert(self._db, HISTORY, changed)

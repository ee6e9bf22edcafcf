"""Find a row in which two stores' copies of a table differ, in bounded memory and in any order."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import orjson
import sqlalchemy as sa

BUCKETS = 4096


def first_difference(
    table: sa.Table, one: sa.Connection, other: sa.Connection
) -> tuple[dict[str, Any] | None, dict[str, Any] | None] | None:
    """The two rows with some key, either of which may be absent; None if the tables are equal."""
    sums: Counter[int] = Counter()
    for db, sign in ((one, 1), (other, -1)):
        for bucket, _, row in _rows(table, db):
            sums[bucket] += sign * hash(row)
    if not (suspects := {bucket for bucket, total in sums.items() if total}):
        return None
    suspects = set(sorted(suspects)[:16])
    ones, others = ({k: r for b, k, r in _rows(table, db) if b in suspects} for db in (one, other))
    key = min(key for key in ones.keys() | others.keys() if ones.get(key) != others.get(key))

    def named(row: bytes | None) -> dict[str, Any] | None:
        return dict(zip(table.c.keys(), orjson.loads(row), strict=True)) if row else None

    return named(ones.get(key)), named(others.get(key))


def _rows(table: sa.Table, db: sa.Connection) -> Iterator[tuple[int, bytes, bytes]]:
    # Adding zero drops the sign of a zero, which SQLite does not keep and PostgreSQL does.
    columns = [column + 0.0 if isinstance(column.type, sa.Float) else column for column in table.c]
    key_at = [at for at, column in enumerate(table.c) if column.primary_key]
    for row in db.execute(sa.select(*columns).execution_options(yield_per=10_000)):
        key = orjson.dumps([row[at] for at in key_at], bytes.hex)
        yield hash(key) % BUCKETS, key, orjson.dumps(tuple(row), bytes.hex, orjson.OPT_SORT_KEYS)

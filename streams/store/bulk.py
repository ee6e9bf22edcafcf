"""Frames into and out of a table, by each database's quickest way."""

import io
from collections.abc import Iterator, Sequence
from typing import Any, cast

import polars as pl
import sqlalchemy as sa

_TYPES = {int: pl.Int64, float: pl.Float64, str: pl.String, bool: pl.Boolean}
_ARRAYS = {pl.Int64: "bigint[]", pl.String: "text[]"}
_STATEMENT_ROWS = 128


def schema_of_columns(columns: Sequence[sa.ColumnElement[Any]]) -> pl.Schema:
    return pl.Schema({column.name: _TYPES[column.type.python_type] for column in columns})


def insert(db: sa.Connection, table: sa.Table, frame: pl.DataFrame) -> None:
    """Add rows whose keys the table does not hold."""
    if frame.is_empty():
        return
    frame = frame.select(c.name for c in table.c if frame[c.name].null_count() < frame.height)
    target = f"{table.name} ({_names(frame.columns)})"
    driver = cast(Any, db.connection.driver_connection)
    if db.dialect.name == "sqlite":
        # OR FAIL spares each statement its own undo log; an error ends the transaction anyway.
        for marks, values in _values(frame):
            driver.execute(f"INSERT OR FAIL INTO {target} VALUES {marks}", values)
        return
    text = io.BytesIO()
    frame.write_csv(text, include_header=False)
    with (
        driver.cursor() as cursor,
        cursor.copy(f"COPY {target} FROM STDIN (FORMAT csv, ENCODING 'UTF8')") as copy,
    ):
        copy.write(text.getbuffer())


def fetch(db: sa.Connection, table: sa.Table, keys: pl.DataFrame) -> pl.DataFrame:
    """The rows, in no order, whose primary keys begin with one of these distinct keys."""
    rows: list[Any] = []
    names = ", ".join(f't."{column.name}"' for column in table.c)
    for source, values in _matching(db, table, keys, "*"):
        rows += db.exec_driver_sql(f"SELECT {names} FROM {source}", values).cursor.fetchall()
    return frame_of(rows, list(table.c))


def delete(db: sa.Connection, table: sa.Table, keys: pl.DataFrame) -> None:
    keys = keys.select(column.name for column in table.primary_key)
    for source, values in _matching(db, table, keys, "ctid"):
        if db.dialect.name == "sqlite":
            found = ", ".join(f't."{name}"' for name in keys.columns)
            condition = f"({_names(keys.columns)}) IN (SELECT {found} FROM {source})"
        else:
            condition = f"ctid = ANY(ARRAY(SELECT t.ctid FROM {source}))"
        db.exec_driver_sql(f"DELETE FROM {table.name} WHERE {condition}", values)


def frame_of(
    rows: Sequence[Sequence[Any]], columns: Sequence[sa.ColumnElement[Any]]
) -> pl.DataFrame:
    schema = schema_of_columns(columns)
    if not rows:
        return pl.DataFrame(schema=schema)
    pairs = zip(schema.items(), zip(*rows, strict=True), strict=True)
    return pl.DataFrame(
        # SQLite gives a boolean as a number.
        [pl.Series(name, list(values), dtype, strict=False) for (name, dtype), values in pairs]
    )


def _names(columns: Sequence[str]) -> str:
    return ", ".join(f'"{name}"' for name in columns)


def _values(frame: pl.DataFrame) -> Iterator[tuple[str, list[Any]]]:
    """Placeholders and values for statements of many rows, which beat `executemany` by a third."""
    width = frame.width
    row = f"({','.join('?' * width)})"
    for part in frame.iter_slices(16 * _STATEMENT_ROWS):  # few enough objects to stay in cache
        flat: list[Any] = [None] * (part.height * width)
        for at, column in enumerate(part):
            flat[at::width] = column.to_list()
        for start in range(0, len(flat), _STATEMENT_ROWS * width):
            values = flat[start : start + _STATEMENT_ROWS * width]
            yield ",".join([row] * (len(values) // width)), values


def _matching(
    db: sa.Connection, table: sa.Table, keys: pl.DataFrame, wanted: str
) -> Iterator[tuple[str, tuple[Any, ...]]]:
    """FROM clauses that look each key up, in forms that no planner turns into a table scan."""
    if keys.is_empty():
        return
    numbered = list(enumerate(keys.columns, 1))
    match = " AND ".join(f't."{name}" = k.column{number}' for number, name in numbered)
    if db.dialect.name == "sqlite":
        for marks, values in _values(keys):
            yield f"(VALUES {marks}) k CROSS JOIN {table.name} t ON {match}", tuple(values)
        return
    arrays = ", ".join(f"%b::{_ARRAYS[dtype.base_type()]}" for dtype in keys.dtypes)
    names = ", ".join(f"column{number}" for number, _ in numbered)
    lookup = f"SELECT {wanted} FROM {table.name} t WHERE {match} OFFSET 0"
    yield f"unnest({arrays}) k({names}), LATERAL ({lookup}) t", tuple(c.to_list() for c in keys)

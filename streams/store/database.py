"""Where consumers keep their results: a SQLite file each, or one PostgreSQL database."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from types import NoneType
from typing import Any, get_args

import orjson
import sqlalchemy as sa

from streams.errors import Damaged, Unreachable
from streams.log.embedded import locked
from streams.log.protocols import PATIENCE_S
from streams.outages import outages
from streams.settings import StoreSettings
from streams.store import postgres
from streams.topic import Event, value_type

_TYPES: dict[Any, Any] = {int: sa.BigInteger, float: sa.Double, bool: sa.Boolean}
_TYPES |= {bytes: sa.LargeBinary, sa.Integer: sa.Integer, sa.JSON: sa.JSON}
ENGINE_OPTIONS: dict[str, Any] = {
    "max_overflow": -1,
    "pool_use_lifo": True,
    "json_serializer": lambda value: orjson.dumps(value).decode(),
    "json_deserializer": orjson.loads,
}


@dataclass(frozen=True)
class Migrations:
    folder: Path
    head: str
    """The newest revision, so that a current store opens without loading Alembic."""
    derived: tuple[sa.Table, ...] = ()
    """Tables that follow an event's class. A new field's column needs no revision."""


class Store:
    def __init__(self, folder: Path, settings: StoreSettings, migrations: Migrations) -> None:
        self._folder = settings.folder or folder
        self._settings = settings
        self._migrations = migrations
        self._engines: dict[str, sa.Engine] = {}
        self._opening = threading.Lock()
        self._url = postgres.postgresql_url(settings) if settings.url else None
        self._begin_read = postgres.begin_read(settings) if self._url else "BEGIN"
        self._closed = False
        self.transaction_timeout_s = settings.transaction_timeout_s if self._url else None
        """How long a write may compute between two statements before the server ends it."""

    def close(self) -> None:
        """Threads may outlive their cancelled callers. From now on they open nothing."""
        self._closed = True
        with self._opening:
            for engine in self._engines.values():
                engine.dispose()

    def place(self, consumer: str) -> str:
        """Where a consumer's tables are, without any secret."""
        if url := self._url:
            return f"PostgreSQL at {url.host or 'localhost'}:{url.port or 5432}/{url.database}"
        return str(self._folder / f"{consumer}.sqlite")

    @contextmanager
    def read(self, consumer: str) -> Iterator[sa.Connection]:
        """One consistent view of a consumer's tables."""
        with self._connect(consumer) as db:
            db.exec_driver_sql(self._begin_read)
            yield db

    @contextmanager
    def write(self, consumer: str, *, patient: bool = False) -> Iterator[sa.Connection]:
        """One transaction. A patient one may compute for longer than `transaction_timeout_s`."""
        with self._connect(consumer) as db, db.begin():
            if not self._url:
                db.exec_driver_sql("BEGIN IMMEDIATE")
            elif patient:
                db.exec_driver_sql(postgres.begin_patient_write(self._settings, consumer))
            else:
                db.exec_driver_sql(postgres.begin_write(self._settings))
            yield db

    def evict_frozen(self, consumer: str) -> None:
        if self._url:
            with self._connect(consumer) as db:
                postgres.evict_frozen(db, self._settings, consumer)

    @contextmanager
    def _connect(self, consumer: str) -> Iterator[sa.Connection]:
        place = self.place(consumer)
        with outages(place):
            with self._opening:
                if self._closed:
                    raise Unreachable(f"cannot use {place}: gridtide is stopping")
                if place not in self._engines:
                    self._engines[place] = self._open(place)
            with self._engines[place].connect() as db:
                yield db

    def _open(self, place: str) -> sa.Engine:
        if self._url:
            engine = postgres.postgresql_engine(self._url, **ENGINE_OPTIONS)
            try:
                self._migrate(engine, place, postgres.begin_migration(self._settings))
            except BaseException:
                engine.dispose()  # or each attempt during an outage would leave a watchdog
                raise
            return engine
        with locked(self._folder / "store.lock"):
            engine = _sqlite_engine(place)
            self._migrate(engine, place, "BEGIN IMMEDIATE")
        return engine

    def _migrate(self, engine: sa.Engine, place: str, begin: str) -> None:
        derived = self._migrations.derived
        with engine.connect() as db:
            db.exec_driver_sql(self._begin_read)
            if _revision(db) == self._migrations.head and not _new_columns(db, derived):
                return
        from alembic import command
        from alembic.config import Config
        from alembic.script import ScriptDirectory

        config = Config()
        config.set_main_option("script_location", str(self._migrations.folder).replace("%", "%%"))
        known = {script.revision for script in ScriptDirectory.from_config(config).walk_revisions()}
        with engine.begin() as db:
            db.exec_driver_sql(begin)
            if (found := _revision(db)) and found not in known:
                raise Damaged(
                    f"{place} was written by a newer gridtide (store revision {found}; this one "
                    f"knows up to {self._migrations.head}); upgrade this one"
                )
            config.attributes["connection"] = db
            command.upgrade(config, "head")
            for column in _new_columns(db, derived):
                declared = sa.schema.CreateColumn(column).compile(db)
                db.exec_driver_sql(f"ALTER TABLE {column.table.name} ADD COLUMN {declared}")


def _new_columns(db: sa.Connection, tables: Sequence[sa.Table]) -> list[sa.Column[Any]]:
    """None for a table with a column that we do not know: that may be one of ours, renamed."""
    new = []
    for table in tables:
        with db.exec_driver_sql(f"SELECT * FROM {table.name} LIMIT 0") as empty:
            if (found := set(empty.keys())) <= set(table.c.keys()):
                new += [column for column in table.c if column.name not in found]
    return new


def _revision(db: sa.Connection) -> str | None:
    if not sa.inspect(db).has_table("alembic_version"):
        return None
    return db.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()


def _sqlite_engine(path: str) -> sa.Engine:
    engine = sa.create_engine(
        sa.URL.create("sqlite", database=path),
        connect_args={"isolation_level": None, "timeout": PATIENCE_S},
        **ENGINE_OPTIONS,
    )

    @sa.event.listens_for(engine, "connect")
    def tune(db: Any, _record: object) -> None:
        # A power cut may lose the last commits. The journal has all whose outputs were published.
        db.executescript(
            "PRAGMA page_size = 16384;"
            " PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA cache_size = -32000"
        )

    return engine


def declare(name: str, metadata: sa.MetaData, key: Mapping[str, Any], /, **rest: Any) -> sa.Table:
    """`key` has the columns of the primary key. Another may be null if its type is `... | None`."""
    columns = (
        sa.Column(column, _sql_type(kind), nullable=NoneType in get_args(kind))
        for column, kind in {**key, **rest}.items()
    )
    return sa.Table(name, metadata, *columns, sa.PrimaryKeyConstraint(*key))


def expiring(table: sa.Table) -> sa.Table:
    """It holds what expiring topics gave, so a replay may not be able to rebuild it."""
    table.info["expires"] = True
    return table


def columns_of(event: type[Event], **types: sa.types.TypeEngine[Any]) -> Iterator[sa.Column[Any]]:
    """A column for each field of a flat class, of the given type or else of the field's."""
    for name, field in event.model_fields.items():
        yield sa.Column(name, types.get(name, _sql_type(field.annotation)))


def _sql_type(annotation: Any) -> Any:
    return _TYPES.get(value_type(annotation), sa.Text)


def upsert(db: sa.Connection, table: sa.Table, rows: Sequence[Mapping[str, Any]]) -> None:
    """Insert rows, replacing any with the same primary key."""
    if rows:
        db.execute(_upsert(db.dialect.name, table, tuple(rows[0])), rows)


@cache
def _upsert(dialect: str, table: sa.Table, columns: tuple[str, ...]) -> Any:
    statement = import_module(f"sqlalchemy.dialects.{dialect}").insert(table)
    changes = {column: statement.excluded[column] for column in columns}
    return statement.on_conflict_do_update(index_elements=table.primary_key, set_=changes)

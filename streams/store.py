"""Where consumers keep their results: a SQLite file each, or one PostgreSQL database."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson
import sqlalchemy as sa

from streams.embedded import locked
from streams.errors import BadConfig, Damaged
from streams.log import PATIENCE_S
from streams.outages import outages
from streams.settings import StoreSettings

MIGRATION_LOCK = 0x67726964
JSON_CODEC: dict[str, Any] = {
    "json_serializer": lambda value: orjson.dumps(value).decode(),
    "json_deserializer": orjson.loads,
}


@dataclass(frozen=True)
class Migrations:
    folder: Path
    head: str
    """The newest revision, so that a current store opens without loading Alembic."""


class Store:
    def __init__(self, folder: Path, settings: StoreSettings, migrations: Migrations) -> None:
        self._folder = settings.folder or folder
        self._settings = settings
        self._migrations = migrations
        self._engines: dict[str, sa.Engine] = {}
        self._opening = threading.Lock()
        self._url = _postgresql_url(settings) if settings.url else None

    def close(self) -> None:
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
            db.exec_driver_sql(
                "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY;"
                " SET LOCAL idle_in_transaction_session_timeout = 0"
                if self._url
                else "BEGIN"
            )
            yield db

    @contextmanager
    def write(self, consumer: str) -> Iterator[sa.Connection]:
        with self._connect(consumer) as db, db.begin():
            if not self._url:
                db.exec_driver_sql("BEGIN IMMEDIATE")
            yield db

    def evict_frozen(self, consumer: str) -> None:
        """End the transactions of workers that froze in the middle of a statement.

        PostgreSQL's idle time-out does not cover those, and they would hold their locks for ever.
        """
        if self._url:
            with self._connect(consumer) as db:
                db.exec_driver_sql(
                    "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
                    " WHERE application_name = 'gridtide' AND datname = current_database()"
                    " AND usename = current_user AND backend_xid IS NOT NULL"
                    " AND wait_event_type = 'Client'"
                    " AND state_change < now() - make_interval(secs => %s)",
                    (self._settings.transaction_timeout_s,),
                )

    @contextmanager
    def _connect(self, consumer: str) -> Iterator[sa.Connection]:
        place = self.place(consumer)
        with outages(place):
            with self._opening:
                if place not in self._engines:
                    self._engines[place] = self._open(place)
            with self._engines[place].connect() as db:
                yield db

    def _open(self, place: str) -> sa.Engine:
        if self._url:
            engine = _postgresql_engine(self._url, self._settings.transaction_timeout_s)
            self._migrate(engine, place, f"SELECT pg_advisory_xact_lock({MIGRATION_LOCK})")
            return engine
        with locked(self._folder / "store.lock"):
            engine = _sqlite_engine(place)
            self._migrate(engine, place, "BEGIN IMMEDIATE")
        return engine

    def _migrate(self, engine: sa.Engine, place: str, lock: str) -> None:
        with engine.connect() as db:
            if _revision(db) == self._migrations.head:
                return
        from alembic import command
        from alembic.config import Config
        from alembic.script import ScriptDirectory

        config = Config()
        config.set_main_option("script_location", str(self._migrations.folder).replace("%", "%%"))
        known = {script.revision for script in ScriptDirectory.from_config(config).walk_revisions()}
        with engine.begin() as db:
            db.exec_driver_sql(lock)
            if (found := _revision(db)) and found not in known:
                raise Damaged(
                    f"{place} was written by a newer gridtide (store revision {found}; this one "
                    f"knows up to {self._migrations.head}); upgrade this one"
                )
            config.attributes["connection"] = db
            command.upgrade(config, "head")


def _revision(db: sa.Connection) -> str | None:
    if not sa.inspect(db).has_table("alembic_version"):
        return None
    return db.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()


def _sqlite_engine(path: str) -> sa.Engine:
    engine = sa.create_engine(
        sa.URL.create("sqlite", database=path),
        connect_args={"isolation_level": None, "timeout": PATIENCE_S},
        max_overflow=-1,
        pool_use_lifo=True,
        **JSON_CODEC,
    )

    @sa.event.listens_for(engine, "connect")
    def tune(db: Any, _record: object) -> None:
        # A power cut may lose the last commits. The journal has all whose outputs were published.
        db.executescript(
            "PRAGMA page_size = 16384;"
            " PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA cache_size = -32000"
        )

    return engine


def _postgresql_url(settings: StoreSettings) -> sa.URL:
    assert settings.url
    try:
        url = sa.make_url(settings.url.get_secret_value()).set(drivername="postgresql+psycopg")
    except (ValueError, sa.exc.ArgumentError):
        raise BadConfig("store.url: expected postgresql://USER@HOST:PORT/DATABASE") from None
    return url.set(password=settings.password.get_secret_value()) if settings.password else url


def _postgresql_engine(url: sa.URL, timeout_s: float) -> sa.Engine:
    timeout_ms = int(timeout_s * 1000)
    options = (
        f"-c idle_in_transaction_session_timeout={timeout_ms} -c lock_timeout={timeout_ms} "
        f"{url.query.get('options', '')}"
    )
    return sa.create_engine(
        url,
        connect_args={
            "application_name": "gridtide",
            "connect_timeout": 5,
            "tcp_user_timeout": int(PATIENCE_S * 1000),
            "keepalives_idle": 5,
            "options": options,
        },
        max_overflow=-1,
        pool_use_lifo=True,
        **JSON_CODEC,
    )


def upsert(db: sa.Connection, table: sa.Table, rows: Sequence[Mapping[str, Any]]) -> None:
    """Insert rows, replacing any with the same primary key."""
    if not rows:
        return
    insert: Any
    if db.dialect.name == "sqlite":
        from sqlalchemy.dialects.sqlite import insert
    else:
        from sqlalchemy.dialects.postgresql import insert
    statement = insert(table)
    changes = {c.name: statement.excluded[c.name] for c in table.columns if c.name in rows[0]}
    db.execute(
        statement.on_conflict_do_update(index_elements=table.primary_key, set_=changes), rows
    )

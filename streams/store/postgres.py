"""The connection to PostgreSQL, made so that no call on it waits for ever.

Nothing outlives a transaction on the server, so a pooler such as PgBouncer may stand between.
"""

import os
import select
import socket
import threading
from contextlib import closing, suppress
from time import monotonic
from typing import Any

import sqlalchemy as sa

from streams.errors import BadConfig
from streams.log.protocols import PATIENCE_S
from streams.settings import StoreSettings

CONNECT_S = 5
SUSPICIOUS_S = 3
MIGRATION_LOCK = 0x67726964


def postgresql_url(settings: StoreSettings) -> sa.URL:
    assert settings.url
    try:
        url = sa.make_url(settings.url.get_secret_value()).set(drivername="postgresql+psycopg")
    except (ValueError, sa.exc.ArgumentError):
        url = None
    # An unescaped password spills into the host or the database, which messages show.
    if url is None or "@" in f"{url.host}{url.database}":
        raise BadConfig(
            "store.url: expected postgresql://USER@HOST:PORT/DATABASE; "
            "a password with special characters belongs in store.password"
        )
    return url.set(password=settings.password.get_secret_value()) if settings.password else url


def postgresql_engine(url: sa.URL, **options: Any) -> sa.Engine:
    arguments = {
        "application_name": "gridtide",
        "connect_timeout": CONNECT_S,
        "tcp_user_timeout": int(PATIENCE_S * 1000),
        "keepalives_idle": 5,
        # We send BEGIN ourselves, in one round trip with the transaction's time-outs.
        "autocommit": True,
    }
    engine = sa.create_engine(url, connect_args=arguments, **options)
    sa.event.listen(engine, "connect", _prepare_only_if_direct, insert=True)
    Watchdog(engine).start()
    return engine


def _prepare_only_if_direct(connection: Any, _record: object) -> None:
    """Behind a pooler, which makes its process ids up, the next transaction has another session."""
    [(pid,)] = connection.execute("SELECT pg_backend_pid()")
    if pid != connection.info.backend_pid:
        connection.prepare_threshold = None


def begin_read(settings: StoreSettings) -> str:
    return _begin("ISOLATION LEVEL REPEATABLE READ READ ONLY", settings, may_idle=True)


def begin_write(settings: StoreSettings) -> str:
    return _begin("", settings, may_idle=False)


def begin_patient_write(settings: StoreSettings, consumer: str) -> str:
    begin = _begin("", settings, may_idle=True)
    return f"{begin}; SET LOCAL application_name = 'gridtide {consumer}'"


def begin_migration(settings: StoreSettings) -> str:
    return f"{begin_write(settings)}; SELECT pg_advisory_xact_lock({MIGRATION_LOCK})"


def _begin(mode: str, settings: StoreSettings, *, may_idle: bool) -> str:
    timeout_ms = int(settings.transaction_timeout_s * 1000)
    return (
        f"BEGIN {mode}; SET LOCAL lock_timeout = {timeout_ms};"
        f" SET LOCAL idle_in_transaction_session_timeout = {0 if may_idle else timeout_ms}"
    )


def evict_frozen(db: sa.Connection, settings: StoreSettings, consumer: str) -> None:
    """End the transactions of workers that froze in the middle of a statement.

    PostgreSQL's idle time-out does not cover those, and they would hold their locks for ever.
    A patient transaction may only look frozen, so it is left to its own consumer's next worker.
    """
    db.exec_driver_sql(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
        " WHERE application_name IN ('gridtide', %s) AND datname = current_database()"
        " AND usename = current_user AND backend_xid IS NOT NULL AND wait_event_type = 'Client'"
        " AND state_change < now() - make_interval(secs => %s)",
        (f"gridtide {consumer}", settings.transaction_timeout_s),
    )


class Watchdog(threading.Thread):
    """Cuts the connections to a server that has frozen.

    Its kernel still acknowledges packets, so no socket times out. And a slow statement is no sign,
    so when one takes long, the test is whether the server still answers a new connection.
    That must run a statement, since a pooler accepts connections by itself.
    """

    def __init__(self, engine: sa.Engine) -> None:
        super().__init__(daemon=True)
        self._url = engine.url.set(drivername="postgresql").render_as_string(hide_password=False)
        self._busy: dict[Any, float] = {}
        self._closed = threading.Event()
        sa.event.listen(
            engine, "checkout", lambda _, entry, __: self._busy.update({entry: monotonic()})
        )
        sa.event.listen(engine, "checkin", lambda _, entry: self._busy.pop(entry, None))
        sa.event.listen(engine, "engine_disposed", lambda _: self._closed.set())

    def run(self) -> None:
        import psycopg

        while not self._closed.wait(SUSPICIOUS_S):
            if monotonic() - min(self._busy.copy().values(), default=monotonic()) < SUSPICIOUS_S:
                continue
            if not self._answers():
                for entry in self._busy.copy():
                    with suppress(psycopg.Error, OSError, AttributeError):  # it ended meanwhile
                        descriptor = os.dup(entry.dbapi_connection.fileno())
                        with socket.socket(fileno=descriptor) as line:
                            line.shutdown(socket.SHUT_RDWR)

    def _answers(self) -> bool:
        import psycopg

        try:
            with closing(psycopg.connect(self._url, connect_timeout=CONNECT_S)) as probe:
                probe.pgconn.send_query(b"SELECT 1")
                reply = select.poll()
                reply.register(probe, select.POLLIN)
                return bool(reply.poll(PATIENCE_S * 1000))
        except psycopg.Error as error:
            return not isinstance(error, psycopg.errors.ConnectionTimeout)  # a refusal is an answer

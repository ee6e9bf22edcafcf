"""Tell a database that is away from a statement that is wrong."""

import sqlite3
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from streams.errors import Damaged, Unreachable

SQLITE_AWAY = {
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_LOCKED,
    sqlite3.SQLITE_PROTOCOL,
    sqlite3.SQLITE_READONLY,
}
SQLITE_DAMAGED = {sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB}
SQLITE_ALTERED = ("no such table", "no such column", "has no column named")
POSTGRESQL_ALTERED = ("42P01", "42703")  # undefined table, undefined column
POSTGRESQL_VALUES = ("22", "54")  # data exception, program limit
# Connection, read-only standby, idle time-out, deadlock, privilege, resources, lock, shutdown, I/O
POSTGRESQL_AWAY = ("08", "25006", "25P03", "40", "42501", "53", "55", "57", "58")


@contextmanager
def outages(where: object) -> Iterator[None]:
    """Turn a driver's error, bare or wrapped by SQLAlchemy, into one that a user can read."""
    try:
        yield
    except Exception as error:
        cause = getattr(error, "orig", error)
        reason = str(cause).strip().partition("\n")[0]
        sqlite_code = getattr(cause, "sqlite_errorcode", 0) & 0xFF
        if sqlite_code in SQLITE_DAMAGED:
            raise Damaged(f"{where} is damaged: {reason}") from error
        if sqlite_code in SQLITE_AWAY or isinstance(cause, OSError) or _postgresql_away(cause):
            raise Unreachable(f"cannot use {where}: {reason}") from error
        altered = sqlite_code and any(sign in reason for sign in SQLITE_ALTERED)
        if altered or _sqlstate(cause) in POSTGRESQL_ALTERED:
            advice = "Undo that, or move it away and run `gridtide replay`"
            raise Damaged(f"{where} was altered: {reason}. {advice}") from error
        raise


def store_fault(error: BaseException) -> str | None:
    """What the store said, if it refused a statement for any reason but the values in it."""
    cause = getattr(error, "orig", error)
    reason = str(cause).strip().partition("\n")[0]
    if isinstance(cause, sqlite3.Error):
        of_values = isinstance(cause, sqlite3.DataError | sqlite3.ProgrammingError)
        return None if of_values or reason == "integer overflow" else reason
    state = _sqlstate(cause)
    return reason if state and not state.startswith(POSTGRESQL_VALUES) else None


def _sqlstate(error: BaseException) -> str | None:
    return getattr(error, "sqlstate", None)


def _postgresql_away(error: BaseException) -> bool:
    psycopg = sys.modules.get("psycopg")  # slow to import, and of no use to a SQLite store
    if psycopg is None or not isinstance(error, psycopg.Error):
        return False
    if error.sqlstate is None:
        # The last is for two errors in answer to one COMMIT: the server's and then a pooler's.
        lost = psycopg.OperationalError, psycopg.InterfaceError, psycopg.InternalError
        return isinstance(error, lost)
    return bool(error.sqlstate.startswith(POSTGRESQL_AWAY))

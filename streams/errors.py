"""Every error that a user is meant to read, with the exit status that it causes."""

import sqlite3
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from pydantic import ValidationError


class GridtideError(Exception):
    """The message is a complete explanation; no traceback is shown with it."""

    exit_status = 1


class BadInput(GridtideError):
    """A file, an event or a request cannot be used as it is."""

    def __init__(self, reason: str, line: int | None = None) -> None:
        super().__init__(reason)
        self.line = line


class Damaged(GridtideError):
    """The log and the store no longer agree, and going on would lose or repeat events."""


class Detached(Damaged):
    """The store came from a replay and does not follow this log. It can only be read."""


class BadConfig(GridtideError):
    """The configuration or the command line is wrong. The message names the key."""

    exit_status = 2


class Unreachable(GridtideError):
    """A dependency is away. The same call may succeed later."""

    exit_status = 3


def explain(error: ValidationError) -> str:
    return summarise(error.errors(include_url=False, include_input=False))


def summarise(faults: Sequence[Mapping[str, Any]]) -> str:
    """Say on one line which fields failed validation, and why."""
    reasons = []
    for fault in faults[:3]:
        field = ".".join(str(part)[:80] for part in fault["loc"])
        message = fault["msg"].removeprefix("Value error, ")[:300]
        reasons.append(f"{field}: {message}" if field else message)
    if len(faults) > 3:
        reasons.append(f"and {len(faults) - 3} more")
    return "; ".join(reasons)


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
        raise


def _postgresql_away(error: BaseException) -> bool:
    psycopg = sys.modules.get("psycopg")  # slow to import, and of no use to a SQLite store
    if psycopg is None or not isinstance(error, psycopg.Error):
        return False
    if error.sqlstate is None:
        return isinstance(error, psycopg.OperationalError | psycopg.InterfaceError)
    return bool(error.sqlstate.startswith(POSTGRESQL_AWAY))

"""Settings for the whole process: its logging, and tuning that must precede the libraries."""

import gc
import json
import logging
import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

from pipeline.cli.output import printable_lines

TIDY_S = 8
REPEAT_AFTER_S = 60
CLIENT_LOGGERS = ("aiokafka", "mqtt", "psycopg")


class _Brief(logging.Filter):
    """In an outage the clients of Kafka and MQTT repeat an error ten times a second."""

    def __init__(self) -> None:
        self._said: dict[tuple[str, object], float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        error = record.exc_info[1] if record.exc_info else None
        origins = record.name, type(error).__module__
        if not any(name.startswith(CLIENT_LOGGERS) for name in origins):
            return True
        kind = record.pathname, record.lineno
        if record.created - self._said.get(kind, 0) < REPEAT_AFTER_S:
            return False
        self._said[kind] = record.created
        text = record.getMessage().partition("\n")[0]
        record.msg, record.args = "%s: %s%s", (record.name, text, f": {error}" if error else "")
        record.exc_info = record.exc_text = None
        return True


class _PrintableLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable_lines(super().format(record))


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line)


def log_as_a_command() -> None:
    handler = logging.StreamHandler()
    handler.addFilter(_Brief())
    handler.setFormatter(_PrintableLines("gridtide: %(message)s"))
    logging.basicConfig(handlers=[handler])
    for name in CLIENT_LOGGERS:
        logging.getLogger(name).setLevel(logging.ERROR)


def log_as_a_service(style: str) -> None:
    """Date each line, and say what is going on as well as what went wrong."""
    text = _PrintableLines("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S")
    for handler in logging.getLogger().handlers:
        handler.setFormatter(JsonLines() if style == "json" else text)
    for package in ("pipeline", "streams"):
        logging.getLogger(package).setLevel(logging.INFO)


@contextmanager
def tidying_on_sigterm() -> Iterator[None]:
    """Let a command remove its scratch files, and then end by the signal as it would have."""
    stopped = False

    def stop(*_: object) -> None:
        import asyncio

        nonlocal stopped
        stopped = True
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.alarm(TIDY_S)
        try:
            loop = asyncio.get_running_loop()
        except RuntimeError:
            raise SystemExit from None
        for task in asyncio.all_tasks(loop):
            loop.call_soon_threadsafe(task.cancel)

    signal.signal(signal.SIGTERM, stop)
    try:
        yield
    finally:
        if stopped:
            signal.raise_signal(signal.SIGTERM)


SQLITE_CONFIG_MEMSTATUS = 9
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


def tune_command() -> None:
    # Batches allocate many objects and no cycles; frequent collections would only cost time.
    gc.set_threshold(200_000, 20, 20)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # polars' allocator would keep freed pages in an arena for each thread.
    os.environ.setdefault("_RJEM_MALLOC_CONF", "narenas:1,muzzy_decay_ms:0")


def tune_workers() -> None:
    import ctypes
    from importlib.util import find_spec

    # polars would hand memory back between two batches, only to fault it in again.
    os.environ["_RJEM_MALLOC_CONF"] += ",dirty_decay_ms:5000"
    with suppress(AttributeError):  # and so would glibc
        ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, 128 * 2**20)
        ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 32 * 2**20)
    # A batch is too small to share out: polars' threads would mostly wait for each other.
    os.environ.setdefault("POLARS_MAX_THREADS", "1")
    # SQLite takes a global lock at every allocation, for statistics that nothing here reads.
    with suppress(OSError, AttributeError):  # a Python that has SQLite built in hides the call
        library = ctypes.CDLL(find_spec("_sqlite3").origin)  # type: ignore[union-attr]
        library.sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0)

"""Settings for the whole process, which must be made before the libraries concerned load."""

import gc
import os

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
    from contextlib import suppress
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

"""A consumer's state in memory: as the consumer keeps it, and as queries keep a copy of it."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

import sqlalchemy as sa

from streams.store.database import upsert
from streams.store.progress import PROGRESS, Progress

K = TypeVar("K")
V = TypeVar("V")


class KeyedState(dict[K, V]):
    """A table's rows by primary key. Read it as a dict, and change it with `put` and `remove`."""

    def __init__(
        self,
        table: sa.Table,
        stored: Iterable[tuple[K, V]] = (),
        keep: Callable[[V], bool] = lambda value: True,
    ) -> None:
        """A value that `keep` is false for is saved, but does not stay in memory."""
        super().__init__(stored)
        self.table = table
        self._keep = keep
        self._changed: dict[K, V] = {}
        self._removed: set[K] = set()

    def put(self, key: K, value: V) -> None:
        self._changed[key] = value
        self._removed.discard(key)
        if self._keep(value):
            self[key] = value
        else:
            self.pop(key, None)

    def remove(self, key: K) -> None:
        del self[key]
        self._changed.pop(key, None)
        self._removed.add(key)

    def take_changes(self) -> dict[K, V]:
        """What was put since the last call, in the order in which the keys first changed."""
        changed, self._changed = self._changed, {}
        return changed

    def save(
        self, db: sa.Connection, columns: Callable[[V], Mapping[str, Any]], **shared: Any
    ) -> None:
        """Write what changed. `shared` columns are the same in all rows, and no part of a key."""
        names = [column.name for column in self.table.primary_key if column.name not in shared]

        def keyed(key: K) -> dict[str, Any]:
            return shared | dict(zip(names, key if isinstance(key, tuple) else [key], strict=True))

        while self._removed:
            db.execute(sa.delete(self.table).filter_by(**keyed(self._removed.pop())))
        upsert(db, self.table, [{**columns(v), **keyed(k)} for k, v in self.take_changes().items()])


class ReadCache(Generic[V]):
    """Keeps what queries build from a consumer's tables, until it has stored another batch.

    That is built with the settings that the consumer ran with, so that the two agree.
    """

    def __init__(
        self,
        consumer: str,
        before_first_batch: Mapping[str, Any],
        load: Callable[[Mapping[str, Any], sa.Connection, Progress], V],
        follow: Callable[[V, sa.Connection, Progress], bool] = lambda kept, db, progress: False,
    ) -> None:
        """`follow` may bring what is kept up to date in place, and says whether it did."""
        self._query = sa.select(PROGRESS).where(PROGRESS.c.consumer == consumer)
        self._first_settings = before_first_batch
        self._load, self._follow = load, follow
        self._kept: tuple[Mapping[str, Any], Progress, V] | None = None
        self._lock = threading.Lock()

    @contextmanager
    def current(self, db: sa.Connection) -> Iterator[V]:
        """One query at a time has it."""
        with self._lock:
            row = db.execute(self._query).first()
            progress = Progress.model_validate_json(row.progress) if row else Progress()
            settings = row.settings if row else self._first_settings
            kept, self._kept = self._kept, None  # what was half updated is not kept
            if (
                kept
                and kept[0] == settings
                and (kept[1] == progress or self._follow(kept[2], db, progress))
            ):
                value = kept[2]
            else:
                value = self._load(settings, db, progress)
            self._kept = settings, progress, value
            yield value

"""A consumer's state in memory: as the consumer keeps it, and as queries keep a copy of it."""

import threading
from collections.abc import Callable, Iterable, Mapping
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


class ReadModel:
    """What queries build from a consumer's tables, with the settings that the consumer ran with."""

    def __init__(self, settings: Mapping[str, Any], db: sa.Connection, progress: Progress) -> None:
        """Load it."""

    def follow(self, db: sa.Connection, progress: Progress) -> bool:
        """Bring it up to a later batch in place, if it can be. Say whether it was."""
        return False


M = TypeVar("M", bound=ReadModel)


class ReadCache(Generic[M]):
    """Keeps a read model between queries."""

    def __init__(self, consumer: str, model: type[M], first_settings: Mapping[str, Any]) -> None:
        """`first_settings` stand in until the consumer has run."""
        self._query = sa.select(PROGRESS).where(PROGRESS.c.consumer == consumer)
        self._model = model
        self.first_settings = first_settings
        self._kept: tuple[Mapping[str, Any], Progress, M] | None = None
        self._lock = threading.Lock()

    def read(self, db: sa.Connection, ask: Callable[[M], V]) -> V:
        """One query at a time has the model."""
        with self._lock:
            row = db.execute(self._query).first()
            progress = Progress.model_validate_json(row.progress) if row else Progress()
            settings = row.settings if row else self.first_settings
            kept, self._kept = self._kept, None  # what was half updated is not kept
            model = kept[2] if kept and kept[0] == settings else None
            if not (kept and model and (kept[1] == progress or model.follow(db, progress))):
                model = self._model(settings, db, progress)
            self._kept = settings, progress, model
            return ask(model)

"""The list that a method returns."""

import json
from collections.abc import Iterable
from datetime import date
from typing import TYPE_CHECKING, Annotated, Any, TypeVar, get_args, get_origin

from pipeline.site.results import as_json
from streams.topic import Event, value_type

if TYPE_CHECKING:
    import polars as pl

R = TypeVar("R", bound=Event)


class Rows(list[R]):
    def __init__(self, rows: Iterable[R], declared: Any = None) -> None:
        """The declared type gives an empty frame its columns."""
        super().__init__(rows)
        self._declared = declared

    def to_polars(self) -> "pl.DataFrame":
        """A column for each field of the JSON. An object that has no fixed fields is JSON text."""
        import polars as pl

        fields = getattr(type(self[0]) if self else self._declared, "model_fields", {})
        types = {f.alias or name: f.annotation for name, f in fields.items() if not f.exclude}
        kinds = {name: value_type(annotation) for name, annotation in types.items()}
        rows = as_json(list(self))
        columns = []
        for name in dict.fromkeys(name for row in rows for name in row) or kinds:
            values, kind = [row.get(name) for row in rows], kinds.get(name, Any)
            if kind is dict or (kind is Any and any(isinstance(v, dict | list) for v in values)):
                kind, values = str, [None if v is None else json.dumps(v) for v in values]
            scalar = kind if kind in (int, float, str, bool) else None
            column = pl.Series(name, values, scalar, strict=False)
            if kind in (list, tuple) and _leaves(types[name]) == {str}:
                column = column.cast(pl.List(pl.String))
            columns.append(column.cast(pl.String).str.to_date() if kind is date else column)
        return pl.DataFrame(columns)


def _leaves(annotation: Any) -> set[Any]:
    members = get_args(annotation)[: 1 if get_origin(annotation) is Annotated else None]
    return set().union(*map(_leaves, members)) - {..., type(None)} if members else {annotation}

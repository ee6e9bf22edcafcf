"""Many events of one flat class as a polars frame, with types and bounds from its declaration.

A field is text, a number or a boolean, with no default but null. One may be an object, whose
column holds JSON text.
"""

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain
from typing import Annotated, Any, Generic

import msgspec
import orjson
import polars as pl
from pydantic import ValidationError

from streams.errors import explain
from streams.topic import NO_NUL, E, Event, ProducerBatch, Topic

ROW = "row"
MAX_OBJECT_BYTES = 65_536

_TYPES: dict[str, pl.DataType] = {
    "string": pl.String(),
    "integer": pl.Int64(),
    "number": pl.Float64(),
    "boolean": pl.Boolean(),
    "object": pl.String(),
}
_LIMITS = {
    "minimum": (operator.lt, "at least"),
    "exclusiveMinimum": (operator.le, "above"),
    "maximum": (operator.gt, "at most"),
    "exclusiveMaximum": (operator.ge, "below"),
}
_PYTHON_TYPES: dict[str, Any] = {
    "string": str,
    "integer": Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)],
    "number": float,
    "boolean": bool,
    "object": dict,
}
_SLICE_EVENTS = 2048
"""So few that their working memory stays in the processor's cache."""


@cache
def _fields(event: type[Event]) -> dict[str, dict[str, Any]]:
    """Each field's JSON Schema, leaving aside that it may be null."""
    properties = event.model_json_schema()["properties"]
    return {name: field.get("anyOf", [field])[0] for name, field in properties.items()}


@cache
def _object_of(event: type[Event]) -> str | None:
    return next((name for name, field in _fields(event).items() if field["type"] == "object"), None)


def schema_of(event: type[Event]) -> pl.Schema:
    return pl.Schema({name: _TYPES[field["type"]] for name, field in _fields(event).items()})


def conform(frame: pl.DataFrame, event: type[Event]) -> pl.DataFrame:
    """Exactly the event's columns, in its order and types. A missing one is null."""
    return frame.select(
        pl.col(name).cast(dtype)
        if name in frame
        else pl.repeat(None, frame.height, dtype=dtype).alias(name)
        for name, dtype in schema_of(event).items()
    )


def rules_for(event: type[Event], name: str) -> Iterator[tuple[pl.Expr, str]]:
    """The conditions under which a field is wrong."""
    field, column = _fields(event)[name], pl.col(name)
    if event.model_fields[name].is_required():
        yield column.is_null(), "is required"
    if field["type"] == "number":
        yield ~column.is_finite(), "must be a finite number"
    if field["type"] == "object":
        yield column.str.len_bytes() > MAX_OBJECT_BYTES, f"is over {MAX_OBJECT_BYTES:,} bytes"
    for keyword, (breaks, words) in _LIMITS.items():
        if keyword in field:
            yield breaks(column, field[keyword]), f"must be {words} {field[keyword]:,}"
    if field.get("minLength"):
        yield column == "", "is empty"
    if longest := field.get("maxLength"):
        yield column.str.len_chars() > longest, f"is longer than {longest:,} characters"
    if (pattern := field.get("pattern")) == NO_NUL:
        yield column.cast(pl.Binary).bin.contains(b"\0"), "holds a NUL character"
    elif pattern:
        yield ~column.str.contains(pattern), f"must match {pattern}"
    if choices := field.get("enum"):
        yield ~column.is_in(choices), f"must be one of {', '.join(choices)}"


@cache
def _all_rules(event: type[Event]) -> list[tuple[pl.Expr, str]]:
    return [
        (broken, f"{name}: {reason}")
        for name in _fields(event)
        for broken, reason in rules_for(event, name)
    ]


def faults(
    frame: pl.DataFrame, event: type[Event], *more: tuple[pl.Expr, str]
) -> list[tuple[int, str]]:
    """The position and first reason of each bad row. `more` are further conditions to refuse."""
    rules = [*_all_rules(event), *more]
    bad = frame.with_row_index("_at").filter(pl.any_horizontal(broken for broken, _ in rules))
    if bad.is_empty():
        return []
    reason = pl.coalesce(pl.when(broken).then(pl.lit(words)) for broken, words in rules)
    return list(bad.select("_at", reason).iter_rows())


def without(frame: pl.DataFrame, found: Sequence[tuple[int, str]]) -> pl.DataFrame:
    """The rows that `faults` had nothing against."""
    if not found:
        return frame
    return frame.filter(~pl.int_range(pl.len()).is_in([at for at, _ in found]))


def encode_frame(frame: pl.DataFrame, topic: Topic[Any], event: type[Event]) -> ProducerBatch:
    """Encode rows that have no faults. Those of one key stay in order, and come together."""
    frame = conform(frame, event)
    if frame.is_empty():
        return ProducerBatch(topic, [], [])
    encoded = pl.struct(pl.all()).struct.json_encode()
    if (name := _object_of(event)) and frame[name].is_not_null().any():
        rest = pl.struct(pl.exclude(name)).struct.json_encode().str.strip_suffix("}")
        encoded = rest + f',"{name}":' + pl.col(name).fill_null("null") + "}"
    key = pl.concat_str([k for k in topic.key if k in frame], separator="/", ignore_nulls=True)
    keys: list[bytes] = []
    values: list[bytes] = []
    for (text,), group in frame.group_by(key.alias("_key"), maintain_order=True):
        keys += [str(text).encode()] * group.height
        for part in group.iter_slices(_SLICE_EVENTS):
            values += part.select(encoded.cast(pl.Binary)).to_series().to_list()
    return ProducerBatch(topic, keys, values)


@dataclass(frozen=True)
class Decoded(Generic[E]):
    frame: pl.DataFrame
    """The good events of the class, in order, each with its position in the column `row`."""
    others: list[tuple[int, E]]
    """The topic's events of other classes."""
    rejected: list[tuple[int, str]]


def decode(
    values: Sequence[bytes], topic: Topic[E], event: type[Event], *more: tuple[pl.Expr, str]
) -> Decoded[E]:
    """Decode a batch. Each event is parsed on its own, so its neighbours never matter.

    msgspec takes those whose fields have exactly their types, at a tenth of pydantic's cost. The
    declaration itself decides on every other: it may convert it, or say what is wrong.
    """
    schema, name = schema_of(event), _object_of(event)
    width = len(schema) + 1
    frames = [pl.DataFrame(schema=schema)]
    others: list[tuple[int, E]] = []
    rejected: list[tuple[int, str]] = []
    for start in range(0, len(values), _SLICE_EVENTS):
        # Every event's fields, end to end. One that is no row of the frame leaves nulls.
        flat: list[Any] = []
        unread = iter(values[start : start + _SLICE_EVENTS])
        while not _parse_into(flat, unread, event):
            row, parsed = start + len(flat) // width, None
            try:
                if not isinstance(parsed := topic.decode(values[row]), event):
                    others.append((row, parsed))
            except ValidationError as error:
                rejected.append((row, explain(error)))
            flat += [
                *(getattr(parsed, f) if isinstance(parsed, event) else None for f in schema),
                None,
            ]
        columns = {field: flat[at::width] for at, field in enumerate(schema)}
        if name:
            rejected += ((start + at, f"{name}: {why}") for at, why in _encode(columns[name]))
        frames.append(pl.DataFrame([pl.Series(n, columns[n], t) for n, t in schema.items()]))

    frame = pl.concat(frames, rechunk=True).with_columns(
        pl.int_range(len(values), eager=True).alias(ROW)
    )
    frame = without(frame, [*rejected, *((row, "") for row, _ in others)])
    rows = frame[ROW]
    found = faults(frame, event, *more)
    rejected += [(rows[at], reason) for at, reason in found]
    return Decoded(without(frame, found), others, sorted(rejected))


def _parse_into(flat: list[Any], unread: Iterator[bytes], event: type[Event]) -> bool:
    """Add the fields of each event in turn. Stop, and return False, at one that msgspec refuses."""
    try:
        flat.extend(chain.from_iterable(map(msgspec.structs.astuple, map(_parser(event), unread))))
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return False
    return True


def _encode(objects: list[Any]) -> Iterator[tuple[int, str]]:
    """Turn objects into JSON text in place. Yield each one that cannot be, with the reason."""
    for at in [at for at, value in enumerate(objects) if value is not None]:
        try:
            objects[at] = orjson.dumps(objects[at]).decode()
        except orjson.JSONEncodeError as error:
            objects[at] = None
            yield at, str(error)


@cache
def _parser(event: type[Event]) -> Callable[[bytes], Any]:
    """It checks types only. It refuses a `kind`, by which a topic tells its classes apart."""
    fields = [
        (name, _PYTHON_TYPES[field["type"]] | None, None) for name, field in _fields(event).items()
    ]
    record = msgspec.defstruct("Record", [*fields, ("kind", None, None)], gc=False)
    return msgspec.json.Decoder(record).decode

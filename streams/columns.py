"""Many events of one flat class as a polars frame, with types and bounds from its declaration.

A field is text, a number or a boolean. The last may be an object, whose column holds JSON text.
"""

import io
import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Generic

import orjson
import polars as pl
from pydantic import ValidationError

from streams.errors import explain
from streams.topic import NO_NUL, E, Event, Parcel, Topic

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

# The spellings that polars reads as any JSON parser would, and never fails on.
_STRING = r'"(?:[^"\\\x00-\x1f]|\\["\\/bfnrt])*"'
_INTEGER = r"-?(?:0|[1-9][0-9]{0,17})"
_NUMBER = rf"{_INTEGER}(?:\.[0-9]+)?"
_MEMBER = rf"{_STRING}: ?(?:{_STRING}|{_NUMBER}|true|false|null)"
_SPELLINGS = {"string": _STRING, "integer": _INTEGER, "number": _NUMBER, "boolean": "true|false"}
_FLAT_OBJECT = rf"\{{(?:{_MEMBER}(?:, ?{_MEMBER})*)?\}}"


@cache
def _fields(event: type[Event]) -> dict[str, dict[str, Any]]:
    """Each field's JSON Schema, leaving aside that it may be null."""
    properties = event.model_json_schema()["properties"]
    return {name: field.get("anyOf", [field])[0] for name, field in properties.items()}


def _object_of(event: type[Event]) -> str | None:
    name, field = list(_fields(event).items())[-1]
    return name if field["type"] == "object" else None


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
        yield column.str.contains("\0", literal=True), "holds a NUL character"
    elif pattern:
        yield ~column.str.contains(pattern), f"must match {pattern}"
    if choices := field.get("enum"):
        yield ~column.is_in(choices), f"must be one of {', '.join(choices)}"


def faults(
    frame: pl.DataFrame, event: type[Event], *more: tuple[pl.Expr, str]
) -> list[tuple[int, str]]:
    """The position and first reason of each bad row. `more` are further conditions to refuse."""
    rules = [
        (broken, f"{name}: {reason}")
        for name in _fields(event)
        for broken, reason in rules_for(event, name)
    ] + list(more)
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


def parcel_of(frame: pl.DataFrame, topic: Topic[Any], event: type[Event]) -> Parcel:
    """Encode rows that have no faults."""
    frame = conform(frame, event)
    if frame.is_empty():
        return Parcel(topic, [], [])
    name = _object_of(event)
    if name and frame[name].is_not_null().any():
        others = pl.struct(pl.exclude(name)).struct.json_encode().str.strip_suffix("}")
        parts = others, pl.lit(f',"{name}":'), pl.col(name).fill_null("null"), pl.lit("}")
        values = frame.select(pl.concat_str(parts).cast(pl.Binary)).to_series().to_list()
    else:
        lines = io.BytesIO()
        frame.write_ndjson(lines)
        lines.seek(0)
        values = [line[:-1] for line in lines]
    key = pl.concat_str([k for k in topic.key if k in frame], separator="/", ignore_nulls=True)
    keys = frame.select(key.cast(pl.Binary)).to_series()
    same = (keys == keys.head(1)).all()
    return Parcel(topic, [keys[0]] * len(keys) if same else keys.to_list(), values)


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
    """Decode a batch. What becomes of an event never depends on its neighbours.

    polars guesses at, or fails a whole batch on, JSON that is not plainly what it expects. So a
    pattern picks the events that are, and the declaration itself parses every other.
    """
    texts = _texts(values)
    plain = texts.str.contains(_plain_pattern(event))
    odd = (~plain).arg_true().to_list()
    lines = b"\n".join([values[row] for row in plain.arg_true()] if odd else values)
    frame = _read(lines, texts.filter(plain), event).with_columns(plain.arg_true().alias(ROW))

    rows, others, rejected = [], [], []
    name = _object_of(event)
    for row in odd:
        try:
            parsed = topic.decode(values[row])
            if not isinstance(parsed, event):
                others.append((row, parsed))
                continue
            fields = vars(parsed) | {ROW: row}
            if name and fields[name] is not None:
                fields[name] = orjson.dumps(fields[name]).decode()
            rows.append(fields)
        except ValidationError as error:
            rejected.append((row, explain(error)))
        except orjson.JSONEncodeError as error:
            rejected.append((row, f"{name}: {error}"))
    if rows:
        frame = pl.concat([frame, pl.DataFrame(rows, frame.schema)]).sort(ROW)

    found = faults(frame, event, *more)
    positions = frame[ROW]
    rejected += [(positions[at], reason) for at, reason in found]
    return Decoded(without(frame, found), others, sorted(rejected))


def _texts(values: Sequence[bytes]) -> pl.Series:
    try:
        return pl.Series(values, dtype=pl.Binary).cast(pl.String)
    except pl.exceptions.ComputeError:  # what is not UTF-8 must not pass for plain
        return pl.Series([v.decode() if _is_utf8(v) else "" for v in values])


def _is_utf8(value: bytes) -> bool:
    return value.decode(errors="ignore").encode() == value


@cache
def _plain_pattern(event: type[Event]) -> str:
    member = "|".join(
        f'"{name}": ?(?:null|{_SPELLINGS[field["type"]]})'
        for name, field in _fields(event).items()
        if field["type"] != "object"
    )
    name = _object_of(event)
    last = f'(?:, ?"{name}": ?(?:null|{_FLAT_OBJECT}))?' if name else ""
    return rf"\A\{{(?:{member})(?:, ?(?:{member}))*{last}\}}\z"


def _read(lines: bytes, texts: pl.Series, event: type[Event]) -> pl.DataFrame:
    schema, name = schema_of(event), _object_of(event)
    if not lines:
        return pl.DataFrame(schema=schema)
    frame = pl.read_ndjson(lines, schema={k: v for k, v in schema.items() if k != name}).rechunk()
    if name is None:
        return frame
    # polars garbles the escapes of an object that it reads as text, so cut it out instead.
    having = texts.str.ends_with("}}").arg_true()
    tails = texts.gather(having).str.splitn(f'"{name}":', 2).struct[1]
    objects = pl.repeat(None, len(texts), dtype=pl.String, eager=True)
    objects.scatter(having, tails.str.strip_prefix(" ").str.strip_suffix("}"))
    return frame.with_columns(objects.alias(name))

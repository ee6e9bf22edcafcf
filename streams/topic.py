"""How an event and its topic are declared."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import iadd
from types import NoneType, UnionType
from typing import (
    Annotated,
    Any,
    Generic,
    Literal,
    NamedTuple,
    TypeVar,
    Union,
    get_args,
    get_origin,
)

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from streams.clock import LATEST_MS

DEFAULT_PARTITIONS = 4
MAX_EVENT_BYTES = 4 * 2**20

# PostgreSQL stores no NUL, and indexes no key longer than about 2,700 bytes.
NO_NUL = r"^[^\x00]*$"
Name = Annotated[str, Field(min_length=1, max_length=255, pattern=NO_NUL)]
Text = Annotated[str, Field(max_length=65_536, pattern=NO_NUL)]
TimeMs = Annotated[int, Field(ge=0, lt=LATEST_MS)]
Version = Annotated[int, Field(ge=0, lt=2**53)]


class Fact(NamedTuple):
    """What an output says of one subject, as a what-if compares it."""

    kind: str
    subject: str
    value: str | Mapping[str, float]
    """A state; or some parts of a total, each of which replaces its earlier value."""


class Event(BaseModel):
    """One JSON object on a topic. Bound every number and every text that reaches a store."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    def facts(self) -> Iterator[Fact]:
        return iter(())


E = TypeVar("E", bound=Event)


@dataclass(frozen=True, eq=False)
class Topic(Generic[E]):
    name: str
    event: Any
    """The event's class, or a discriminated union of classes."""
    key: tuple[str, ...]
    """The fields whose values, joined by a slash, make a record's key."""
    summary: str
    state: bool = False
    """Each event is its key's whole value, so a batch publishes only its last one per key."""
    partitioned: bool = False
    """Spread over the log's partitions by key. Any other topic has one partition."""
    spare_partitions: int = 0
    retention_days: int | None = None
    compacted: bool = False

    @cached_property
    def adapter(self) -> TypeAdapter[E]:
        return TypeAdapter(self.event)

    def partitions(self, partitions: int) -> int:
        """How many partitions this topic has on a log with this `kafka.partitions`."""
        return partitions + self.spare_partitions if self.partitioned else 1

    def decode(self, value: bytes) -> E:
        return self.adapter.validate_json(value)

    def key_of(self, event: E) -> bytes:
        parts = (getattr(event, field, None) for field in self.key)
        return "/".join(str(part) for part in parts if part is not None).encode()

    def encode(self, events: Iterable[E]) -> "ProducerBatch":
        events = list(events)
        encode = self.adapter.serializer.to_json
        return ProducerBatch(self, [self.key_of(e) for e in events], [encode(e) for e in events])


@dataclass(frozen=True)
class ProducerBatch:
    """Encoded events of one topic on their way to the log. An empty key is no key."""

    topic: Topic[Any]
    keys: Sequence[bytes]
    values: Sequence[bytes]
    ids: Sequence[bytes] | None = None
    """CloudEvents ids, which a consumer's outputs have."""
    partition: int | None = None
    """Where all of it goes; otherwise the keys decide."""

    def __len__(self) -> int:
        return len(self.values)

    def pick(self, rows: Iterable[int]) -> "ProducerBatch":
        return self.cut([slice(row, row + 1) for row in rows])

    def cut(self, runs: Sequence[slice], partition: int | None = None) -> "ProducerBatch":
        def picked(column: Sequence[bytes]) -> list[bytes]:
            return reduce(iadd, (column[run] for run in runs), [])

        ids = self.ids and picked(self.ids)
        return ProducerBatch(self.topic, picked(self.keys), picked(self.values), ids, partition)


def value_type(annotation: Any) -> Any:
    """The class of a field's values, leaving aside its bounds and that it may be null."""
    origin, members = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return type(members[0])
    if origin in (Union, UnionType):
        kinds = [value_type(member) for member in members if member is not NoneType]
        return kinds[0] if len(kinds) == 1 else object
    return value_type(members[0]) if origin is Annotated else origin or annotation

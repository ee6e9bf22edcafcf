"""What a consumer is, and all that it can see and do.

A consumer is synchronous domain logic. It opens no socket and reads no clock. Its writes and
outputs depend only on its settings, its tables and the batch, and are the same whether or not it
was reloaded between two batches. Replay rests on that.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import sqlalchemy as sa
from pydantic import BaseModel, ValidationError

from streams.deadletters import DEAD_LETTERS, dead_letter
from streams.errors import explain
from streams.log.protocols import RecordBatch, partition_of, too_large
from streams.topic import MAX_EVENT_BYTES, E, ProducerBatch, Topic
from streams.trusted_time import TrustedTime


@dataclass
class Batch:
    version: int
    """The batch number, which state outputs carry as their `version`."""
    at_ms: int
    """The time. It runs backwards only when the clock is set back by more than `SKEW_MS`."""
    set_back: bool
    """Whether that has just happened, so that times in the tables may lie in the future."""
    rules: int
    """The revision of the consumer's rules that holds. In a replay it is the recorded one."""
    caught_up: bool
    """Whether this batch reaches the end of every input."""
    reconfigured: bool
    """Whether the settings differ from the previous batch's. True for the first batch."""
    partition: int
    partitions: int
    inputs: Mapping[Topic[Any], RecordBatch]
    decisions: Mapping[Topic[Any], Sequence[bytes]] | None = None
    stamped_ms: int | None = None
    """When its latest event reached the log, if that is well after `at_ms`: a clock is wrong."""
    previous_ms: int = 0
    """The time of the batch before it, if there was one."""
    trusted: TrustedTime = TrustedTime(0)  # noqa: RUF009 (it is frozen)
    """The time by which to date what is kept. Under the first rules it is just `at_ms`."""
    _events: dict[Topic[Any], list[Any]] = field(default_factory=lambda: defaultdict(list))
    _encoded: list[ProducerBatch] = field(default_factory=list)

    def values(self, topic: Topic[Any]) -> Sequence[bytes]:
        """An input's events, still encoded. Their positions are the rows of `reject`."""
        return self.inputs[topic].values if topic in self.inputs else ()

    def events(self, topic: Topic[E], check: Callable[[E], str | None] | None = None) -> list[E]:
        """Decode an input. A bad event, or one that `check` gives a reason against, is rejected."""
        events = []
        for row, value in enumerate(self.values(topic)):
            try:
                event = topic.decode(value)
            except ValidationError as error:
                self.reject(topic, row, explain(error))
                continue
            if check and (reason := check(event)):
                self.reject(topic, row, reason)
            else:
                events.append(event)
        return events

    def recorded(self, topic: Topic[E]) -> list[E] | None:
        """What this batch published when it first ran, if the consumer must not decide again.

        The consumer then stores and emits exactly these. None means that it decides as usual.
        """
        if self.decisions is None:
            return None
        return [topic.decode(value) for value in self.decisions.get(topic, ())]

    def reject(self, topic: Topic[Any], row: int, reason: str) -> None:
        self.reject_from(self.inputs[topic], row, reason)

    def reject_from(self, records: RecordBatch, row: int, reason: str) -> None:
        name = records.topic.name
        origin = f"{name}/{records.partition}@{records.offsets[row]}"
        self.emit(DEAD_LETTERS, dead_letter(origin, reason, records.values[row], self.at_ms, name))

    def owns(self, key: str) -> bool:
        """Whether a key of the partitioned input belongs to this batch's partition."""
        return partition_of(key.encode(), self.partitions) == self.partition

    def forward(self, topic: Topic[Any], rows: Sequence[int], keys: Sequence[str]) -> None:
        """Pass events on to the partitions that own their keys, where each is applied once."""
        values = list(map(self.values(topic).__getitem__, rows))
        self.emit_encoded(ProducerBatch(topic, [key.encode() for key in keys], values))

    def emit(self, topic: Topic[E], *events: E) -> None:
        self._events[topic].extend(events)

    def emit_encoded(self, output: ProducerBatch) -> None:
        """Emit events that were encoded in bulk."""
        self._encoded.append(output)

    def outputs(self) -> list[ProducerBatch]:
        """All that was emitted, as one producer batch for each topic."""
        records: dict[Topic[Any], tuple[list[bytes], list[bytes]]] = defaultdict(lambda: ([], []))
        encoded = [topic.encode(events) for topic, events in self._events.items()]
        for output in filter(None, encoded + self._encoded):
            if output.topic.state:
                last = {key: row for row, key in enumerate(output.keys)}
                output = output.pick(sorted(last.values()))
            if (size := max(map(len, output.values))) > MAX_EVENT_BYTES:
                raise ValueError(f"an output for {output.topic.name}: {too_large(size)}")
            keys, values = records[output.topic]
            keys += output.keys
            values += output.values
        return [ProducerBatch(one, *records[one]) for one in sorted(records, key=lambda t: t.name)]


class Consumer(Protocol):
    def apply(self, batch: Batch, db: sa.Connection) -> int | None:
        """Write and emit a batch's results. Return when an empty batch is next due, if ever."""


@dataclass(frozen=True, eq=False)
class ConsumerSpec:
    """A consumer's declaration. It is cheap to import, since it only names the logic."""

    name: str
    inputs: tuple[Topic[Any], ...]
    """If the first is partitioned, it is the only one, and each partition has its own worker."""
    outputs: tuple[Topic[Any], ...]
    tables: sa.MetaData
    settings: type[BaseModel]
    """Its fields are named as keys of the configuration. They are recorded in the journal."""
    logic: str
    """`MODULE:CLASS` of the consumer, which is made from its settings and its tables."""
    decides: tuple[Topic[Any], ...] = ()
    """The outputs that a lost store takes as recorded."""
    rules: int = 1
    """Raise it when the same events must give other results, but old batches their old ones."""
    max_batch: int = 5000
    rest_s: float = 0
    """How long a serving worker that has caught up lets events gather before its next batch."""
    journal_partition: int | None = None
    """Its first partition of the shared journal, which never changes. A new consumer has none."""

    def partitions(self, partitions: int) -> range:
        return range(self.inputs[0].partitions(partitions))


class SettingsSource(Protocol):
    """Where workers learn the settings, which may change while they run."""

    def of(self, spec: ConsumerSpec, last: dict[str, Any] | None) -> dict[str, Any]:
        """A consumer's keys, given those that it last ran with."""

    async def refresh(self) -> None:
        """Learn of every change that has been made so far."""

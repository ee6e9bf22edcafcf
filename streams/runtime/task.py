"""One partition of one consumer, and the transaction that takes it from batch to batch.

Live workers and replay both drive it. It writes to the store and never to the log.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pkgutil import resolve_name
from typing import Any

import sqlalchemy as sa

from streams.clock import SKEW_MS
from streams.consumer import Batch, Consumer, ConsumerSpec
from streams.deadletters import DEAD_LETTERS
from streams.log.codec import pack, unpack
from streams.log.protocols import Log, RecordBatch, too_large
from streams.runtime.journal import JournalEntry, Outputs, Span, digest, is_journal, journal_of
from streams.store.database import Store
from streams.store.progress import OUTBOX, PROGRESS, Progress
from streams.topic import MAX_EVENT_BYTES, ProducerBatch, Topic
from streams.trusted_time import TrustedTime

OUTPUT_ID = re.compile(rb"([a-z]+/\d{1,9})/(\d{1,18})/[^/]+/(\d{1,9})")


class Stale(Exception):
    """Another worker moved the partition on. Load it again."""


@dataclass(frozen=True)
class BatchInput:
    """All that decides what a batch does. The journal records it."""

    inputs: Mapping[Topic[Any], RecordBatch]
    spans: Mapping[str, Span]
    at_ms: int
    caught_up: bool
    settings: dict[str, Any]
    set_aside: str | None = None
    decisions: Mapping[Topic[Any], Sequence[bytes]] | None = None
    rules: int | None = None
    stamped_ms: int | None = None


class Task:
    def __init__(
        self, spec: ConsumerSpec, partition: int, partitions: int, store: Store, code: str
    ) -> None:
        self.spec = spec
        self.partition = partition
        self.journal = journal_of(spec), (spec.journal_partition or 0) + partition
        self.progress = Progress()
        self.settings: dict[str, Any] | None = None
        self.code = code
        self.store = store
        self._partitions = partitions
        self._consumer: Consumer | None = None
        self._key = {"consumer": spec.name, "partition": partition}
        self._row = self._rows_of(PROGRESS)

    def __str__(self) -> str:
        partitioned = self.spec.inputs[0].partitioned
        return f"{self.spec.name}/{self.partition}" if partitioned else self.spec.name

    async def journalled(self, log: Log) -> range:
        """The offsets that its partition of the journal holds."""
        return (await log.bounds(self.journal[0]))[self.journal[1]]

    def _rows_of(self, table: sa.Table) -> sa.ColumnElement[bool]:
        return sa.and_(*(table.c[column] == value for column, value in self._key.items()))

    def load(self, db: sa.Connection | None = None) -> list[ProducerBatch]:
        """Drop all memory, read the stored progress, and return what is still to be published."""
        if db is None:
            with self.store.read(self.spec.name) as db:
                return self.load(db)
        self._consumer = None
        row = db.execute(sa.select(PROGRESS).where(self._row)).first()
        self.progress = Progress.model_validate_json(row.progress) if row else Progress()
        self.settings = row.settings if row else None
        topics = *self.spec.inputs, *self.spec.outputs, DEAD_LETTERS
        by_name = {topic.name: topic for topic in [*topics, self.journal[0]]}
        unsent = db.execute(sa.select(OUTBOX).where(self._rows_of(OUTBOX)).order_by(OUTBOX.c.batch))
        return [self._address(ProducerBatch(by_name[r.topic], *unpack(r.records))) for r in unsent]

    def step(
        self,
        work: BatchInput,
        *,
        outbox: bool = True,
        again: JournalEntry | None = None,
        patient: bool = False,
    ) -> tuple[JournalEntry, list[ProducerBatch]]:
        """Run one batch. Return its journal entry and all that it has to publish.

        Results, outbox, offsets and batch number are written together or not at all.
        `again` is the journal's entry, if the batch has run before. Such a batch cannot be split,
        so like a `patient` one it may take any time.
        """
        reconfigured = work.settings != self.settings
        if self.settings is not None and not reconfigured:
            work = replace(work, settings=self.settings)  # with keys in the journal's order
        consumer, self._consumer = self._consumer, None  # its memory is good only if we commit
        with self.store.write(self.spec.name, patient=patient or bool(again)) as db:
            self._claim(db)
            forwarded = dict(self.progress.forwarded)
            batch = self._batch(work, reconfigured, forwarded)
            # What it has dropped from memory as too old may be young again.
            if consumer is None or reconfigured or batch.set_back:
                settings = self.spec.settings.model_validate(work.settings)
                consumer = resolve_name(self.spec.logic)(settings, db)
            deadline_ms = consumer.apply(batch, db)
            outputs = batch.outputs()
            entry = self._entry(work, batch, outputs)
            journal = self.journal[0].encode([again or entry])
            batches = [self._identify(output, batch.version) for output in (journal, *outputs)]
            if outbox:
                key = self._key | {"batch": entry.batch}
                packed = ((one.topic.name, pack(one.keys, one.values, one.ids)) for one in batches)
                db.execute(sa.insert(OUTBOX), [key | {"topic": t, "records": r} for t, r in packed])
            progress = self._advanced(work, entry, forwarded, deadline_ms)
            if again:  # so that the next live batch records any change of code
                progress = progress.model_copy(update={"code": again.code or self.progress.code})
            changes: dict[str, Any] = {"progress": progress.model_dump_json()}
            if reconfigured:
                changes["settings"] = work.settings
            db.execute(sa.update(PROGRESS).where(self._row), changes)
        self._consumer, self.progress, self.settings = consumer, progress, work.settings
        return entry, batches

    def moves(self, spans: Mapping[str, Span]) -> dict[str, Span]:
        """The spans that read something, or that start elsewhere than the last batch stopped."""
        offsets = self.progress.offsets
        return {name: s for name, s in spans.items() if s != (offsets.get(name, 0),) * 2}

    def published(self) -> None:
        """Empty the outbox of the batches that this worker knows of."""
        with self.store.write(self.spec.name) as db:
            sent = OUTBOX.c.batch <= self.progress.batch
            db.execute(sa.delete(OUTBOX).where(self._rows_of(OUTBOX), sent))

    def _claim(self, db: sa.Connection) -> None:
        """Take the next batch number, on condition that the stored one is the one we know."""
        if known := self.progress.batch:
            claim = sa.update(PROGRESS).where(self._row, PROGRESS.c.batch == known)
            if not db.execute(claim, {"batch": known + 1}).rowcount:
                raise Stale
            return
        try:
            db.execute(sa.insert(PROGRESS), self._key | {"batch": 1, "progress": "{}"})
        except sa.exc.IntegrityError:
            raise Stale from None

    def _batch(
        self, work: BatchInput, reconfigured: bool, forwarded: dict[str, tuple[int, int]]
    ) -> Batch:
        inputs: dict[Topic[Any], RecordBatch] = {}
        set_back = work.at_ms < self.progress.at_ms - SKEW_MS
        batch = Batch(
            version=self.progress.batch + 1,
            at_ms=work.at_ms if set_back else max(work.at_ms, self.progress.at_ms),
            set_back=set_back,
            rules=work.rules or self.spec.rules,
            caught_up=work.caught_up,
            reconfigured=reconfigured,
            partition=self.partition,
            partitions=self._partitions,
            inputs=inputs,
            decisions=work.decisions,
            previous_ms=self.progress.at_ms,
            stamped_ms=work.stamped_ms,
        )
        batch.trusted = self._trusted(batch.at_ms, batch.rules) or TrustedTime(batch.at_ms)
        for topic, records in work.inputs.items():
            if topic.partitioned and any(records.ids):
                records = _without_repeats(records, forwarded)
            if work.set_aside or max(map(len, records.values), default=0) > MAX_EVENT_BYTES:
                kept = []
                for row, value in enumerate(records.values):
                    if work.set_aside or len(value) > MAX_EVENT_BYTES:
                        batch.reject_from(records, row, work.set_aside or too_large(len(value)))
                    else:
                        kept.append(row)
                records = records.pick(kept)
            inputs[topic] = records
        return batch

    def _trusted(self, at_ms: int, rules: int) -> TrustedTime | None:
        """The first rules did not keep it, and may have left times in the future."""
        if rules < 2:
            return None
        known = self.progress.trusted
        return known.at(at_ms) if known else TrustedTime(at_ms, misdated_after_ms=at_ms)

    def _entry(
        self, work: BatchInput, batch: Batch, outputs: Sequence[ProducerBatch]
    ) -> JournalEntry:
        return JournalEntry(
            consumer=self.spec.name,
            partition=self.partition,
            batch=batch.version,
            at_ms=batch.at_ms,
            caught_up=batch.caught_up,
            inputs=self.moves(work.spans),
            # A dead letter names an offset, which changes when a log is moved.
            outputs={
                p.topic.name: Outputs(len(p), "" if p.topic is DEAD_LETTERS else digest(p.values))
                for p in outputs
            },
            set_aside=work.set_aside,
            settings=work.settings if batch.reconfigured else None,
            code=self.code if self.code != self.progress.code else None,
            rules=batch.rules,
            stamped_ms=work.stamped_ms,
        )

    def _advanced(
        self,
        work: BatchInput,
        entry: JournalEntry,
        forwarded: dict[str, tuple[int, int]],
        deadline_ms: int | None,
    ) -> Progress:
        marks = {
            topic.name: (records.offsets[-1], digest(records.values[-1:]))
            for topic, records in work.inputs.items()
            if records
        }
        offsets = self.progress.offsets
        moved = {name for name, span in work.spans.items() if span.start != offsets.get(name, 0)}
        kept = {name: mark for name, mark in self.progress.marks.items() if name not in moved}
        before = self.progress.set_aside
        in_a_row = before | {
            name: before.get(name, 0) + 1 if work.set_aside else 0 for name in marks
        }
        return Progress(
            batch=entry.batch,
            at_ms=entry.at_ms,
            offsets=offsets | {name: span.stop for name, span in work.spans.items()},
            marks=kept | marks,
            forwarded=forwarded,
            set_aside={name: count for name, count in in_a_row.items() if count},
            deadline_ms=deadline_ms,
            trusted=self._trusted(entry.at_ms, entry.rules),
            code=self.code,
        )

    def output_ids(self, batch: int, topic: Topic[Any], count: int) -> list[bytes]:
        stem = f"{self.spec.name}/{self.partition}/{batch}/{topic.name}/".encode()
        return [b"%b%d" % (stem, row) for row in range(count)]

    def _identify(self, output: ProducerBatch, batch: int) -> ProducerBatch:
        return self._address(replace(output, ids=self.output_ids(batch, output.topic, len(output))))

    def _address(self, output: ProducerBatch) -> ProducerBatch:
        return replace(output, partition=self.journal[1]) if is_journal(output.topic) else output


def tasks_of(spec: ConsumerSpec, log: Log, store: Store, code: str) -> list[Task]:
    """One for each partition."""
    return [Task(spec, at, log.partitions, store, code) for at in spec.partitions(log.partitions)]


def _without_repeats(records: RecordBatch, forwarded: dict[str, tuple[int, int]]) -> RecordBatch:
    """Drop forwarded records that came before: a repeat could undo a later correction.

    Each partition publishes its outbox in order, so one high-water mark for each is enough.
    """
    kept = []
    for row, id_ in enumerate(records.ids):
        if origin := OUTPUT_ID.fullmatch(id_):
            sender, place = origin[1].decode(), (int(origin[2]), int(origin[3]))
            if place <= forwarded.get(sender, (0, 0)):
                continue
            forwarded[sender] = place
        kept.append(row)
    return records.pick(kept)

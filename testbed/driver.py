"""Push events through a consumer's real logic and a real store, with a clock of the test's own."""

from collections import Counter

import orjson

from streams.log.protocols import RecordBatch
from streams.runtime.journal import Span
from streams.runtime.task import BatchInput, Task

START_MS = 1_790_000_000_000


class Driver:
    def __init__(self, spec, store, **settings):
        """The log has one partition, so the task owns every key."""
        self.spec = spec
        self.now_ms = START_MS
        self.task = Task(spec, 0, 1, store, "test")
        self._offsets = Counter()
        self._outputs = []
        self.configure(**settings)

    def configure(self, **settings):
        self._settings = self.spec.settings.model_validate(settings).model_dump(mode="json")

    def send(self, inputs=None, *, after_s=0, caught_up=True, recorded=None):
        """Run one batch. `inputs` and `recorded` map topics to events, dicts or bytes."""
        self.now_ms += round(after_s * 1000)
        fetched, spans = {}, {}
        for topic, events in (inputs or {}).items():
            values = _encode(events)
            start = self._offsets[topic]
            stop = self._offsets[topic] = start + len(values)
            blank, stamps = [b""] * len(values), [self.now_ms] * len(values)
            fetched[topic] = RecordBatch(
                topic, 0, list(range(start, stop)), blank, values, blank, stamps
            )
            spans[topic.name] = Span(start, stop)
        decisions = None if recorded is None else {t: _encode(e) for t, e in recorded.items()}
        work = BatchInput(
            fetched, spans, self.now_ms, caught_up, self._settings, decisions=decisions
        )
        _, self._outputs = self.task.step(work, outbox=False)
        return self

    def emitted(self, topic):
        """What the last batch published on a topic."""
        return [topic.decode(v) for p in self._outputs if p.topic is topic for v in p.values]

    def restart(self):
        """Drop the consumer's memory."""
        self.task.load()

    def query(self, read, *args, **kwargs):
        with self.task.store.read(self.spec.name) as db:
            return read(db, *args, **kwargs)


def _encode(events):
    return [
        event
        if isinstance(event, bytes)
        else orjson.dumps(event, lambda e: e.model_dump(mode="json"))
        for event in events
    ]

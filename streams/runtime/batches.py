"""What a worker does about a batch that fails: split it, set one event aside, or stop."""

import logging
from dataclasses import replace
from itertools import accumulate

from streams.errors import Damaged
from streams.outages import store_fault
from streams.runtime.journal import Span
from streams.runtime.task import BatchInput, Task

logger = logging.getLogger(__name__)

MOST_SET_ASIDE = 10
"""When more events of a topic fail in a row, the fault is not theirs."""


def size_of(work: BatchInput) -> int:
    return sum(map(len, work.inputs.values()))


def halves(work: BatchInput) -> list[BatchInput]:
    """Split a batch of several events into two that follow each other, by the log's stamps."""
    order = [
        (min(stamp_ms, work.at_ms), -place, records.topic.name, offset)
        for place, topic in enumerate(work.spans)
        for records in work.inputs.values()
        if records.topic.name == topic
        for offset, stamp_ms in zip(
            records.offsets, accumulate(records.stamps_ms, max), strict=True
        )
    ]
    order.sort()
    cuts = {name: span.stop for name, span in work.spans.items()}
    cuts |= {name: offset for *_, name, offset in reversed(order[len(order) // 2 :])}

    def part(spans: dict[str, Span], caught_up: bool) -> BatchInput:
        inputs = {t: c.between(*spans[t.name]) for t, c in work.inputs.items()}
        return replace(work, inputs=inputs, spans=spans, caught_up=caught_up)

    return [
        part({n: Span(span.start, cuts[n]) for n, span in work.spans.items()}, False),
        part({n: Span(cuts[n], span.stop) for n, span in work.spans.items()}, work.caught_up),
    ]


def set_aside(
    task: Task, work: BatchInput, error: BaseException, *, any_number: bool
) -> BatchInput:
    """The batch with its one event made a dead letter, if that event can be the cause."""
    name = task.spec.name
    if reason := store_fault(error):
        raise Damaged(
            f"{task} has stopped, since {task.store.place(name)} fails: {reason}. Its events "
            "wait in the log. Mend the store, or move it away and run `gridtide replay`"
        ) from error
    topic = next((topic.name for topic, records in work.inputs.items() if records), None)
    if not topic or work.set_aside:
        raise error
    if task.progress.set_aside.get(topic, 0) >= MOST_SET_ASIDE and not any_number:
        raise Damaged(
            f"{task} has stopped, since over {MOST_SET_ASIDE} events of {topic} in a row failed: "
            f"{error!r:.300}. Mend the cause and resend the dead letters, or have all that fail "
            "set aside with `run --once --skip-lost`"
        ) from error
    logger.error("%s: an event broke the consumer and is set aside", task, exc_info=error)
    return replace(work, set_aside=f"{name} failed on this event: {error!r:.300}")

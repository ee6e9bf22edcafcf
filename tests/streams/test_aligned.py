"""No event overtakes an earlier one of another input."""

import asyncio
from contextlib import aclosing
from unittest import mock

from hypothesis import given
from hypothesis import strategies as st

from streams.clock import DAY_MS, now_ms
from streams.log.embedded import EmbeddedLog
from streams.log.kafka import KafkaLog
from streams.log.protocols import RecordBatch
from streams.runtime.aligned import AlignedReader
from streams.runtime.batches import halves
from streams.runtime.journal import Span
from streams.runtime.task import BatchInput
from streams.settings import KafkaSettings
from streams.topic import Event, ProducerBatch, Topic

ASKS, STATES = (Topic(name, Event, (), "") for name in ("asks", "states"))


async def batches_read(log, runs):
    """Publish runs of (topic, count, stamp), and read them ten at a time."""
    await log.prepare([ASKS, STATES])
    for topic, count, stamp_ms in runs:
        await asyncio.sleep(0.005)  # Kafka's own stamps must differ too
        with mock.patch(f"{type(log).__module__}.now_ms", return_value=stamp_ms):
            await log.publish(ProducerBatch(topic, [b""] * count, [b"{}"] * count))
    batches = []
    async with log.reader({(ASKS, 0): 0, (STATES, 0): 0}) as plain, asyncio.timeout(30):
        reader = AlignedReader(log, plain)
        while not batches or not reader.caught_up:
            await reader.read(10, 0.2)
            batches.append(tuple(reader.positions.values()))
    return batches


async def test_a_request_waits_for_the_backlog_before_it_but_not_for_that_after_it(log):
    now = now_ms()
    read = await batches_read(log, [(STATES, 35, now - 30), (ASKS, 1, now - 20), (STATES, 40, now)])
    assert 35 <= next(states for asks, states in read if asks) < 75
    assert read[-1] == (1, 75)


async def test_a_stamp_from_the_future_counts_as_now_and_ties_go_to_the_state(tmp_path):
    runs = [(ASKS, 25, now_ms() + DAY_MS), (STATES, 25, now_ms() + 2 * DAY_MS)]
    async with aclosing(EmbeddedLog(tmp_path)) as log:
        read = await batches_read(log, runs)
    assert next(states for asks, states in read if asks) == 25
    assert read[-1] == (25, 25)


async def test_on_kafka_a_producer_with_a_slow_clock_overtakes_nothing(kafka_settings):
    async with aclosing(KafkaLog(KafkaSettings(**kafka_settings))) as log:
        read = await batches_read(log, [(STATES, 35, now_ms()), (ASKS, 1, now_ms() - 30_000)])
    assert next(states for asks, states in read if asks) == 35


@given(st.lists(st.tuples(st.sampled_from([ASKS, STATES]), st.integers(1, 3)), min_size=2))
def test_halves_keep_every_event_in_the_order_of_the_log(events):
    inputs, stamp_ms = {topic: RecordBatch(topic, 0) for topic in (ASKS, STATES)}, 0
    for topic, step in events:
        offset, stamp_ms = len(inputs[topic]), stamp_ms + step
        inputs[topic].extend(RecordBatch(topic, 0, [offset], [b""], [b""], [b""], [stamp_ms]))
    spans = {topic.name: Span(0, len(records)) for topic, records in inputs.items()}
    first, second = (
        sorted(stamp for records in half.inputs.values() for stamp in records.stamps_ms)
        for half in halves(BatchInput(inputs, spans, stamp_ms, True, {}))
    )
    assert (len(first), len(first + second)) == (len(events) // 2, len(events))
    assert first[-1] < second[0]

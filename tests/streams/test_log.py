"""The contract that both logs keep."""

import asyncio
from contextlib import aclosing
from unittest import mock

import pytest

from streams.clock import DAY_MS, now_ms
from streams.errors import BadInput
from streams.log.embedded import EmbeddedLog
from streams.log.protocols import partition_of, scan
from streams.topic import MAX_EVENT_BYTES, Event, ProducerBatch, Topic

PLAIN = Topic("plain", Event, (), "")
SPREAD = Topic("spread", Event, (), "", partitioned=True)


@pytest.fixture(autouse=True)
async def topics(log):
    await log.prepare([PLAIN, SPREAD])


def numbered(topic, count, keys=(b"",)):
    return ProducerBatch(
        topic, [keys[n % len(keys)] for n in range(count)], [b"%d" % n for n in range(count)]
    )


async def values(log, topic, span=None, partition=0):
    return [
        value async for records in scan(log, topic, span, partition) for value in records.values
    ]


async def test_any_bytes_come_back_in_order_with_their_keys_and_ids(log):
    sent = ProducerBatch(PLAIN, [b"a", b"", b"\xff"], [b"x\ny", b"", b"\0\xfe"], [b"1", b"2", b"3"])
    await log.publish(sent)
    [records] = [records async for records in scan(log, PLAIN)]
    assert (records.keys, records.values, records.ids) == (sent.keys, sent.values, sent.ids)
    assert await log.bounds(PLAIN) == [range(3)]


async def test_a_key_stays_in_order_on_the_partition_that_java_clients_choose(log):
    assert partition_of(b"foobar", 2**31) == -790332482 & 0x7FFFFFFF  # a value from Kafka's tests
    await log.publish(numbered(SPREAD, 30_000, keys=(b"alpha", b"delta")))
    assert partition_of(b"alpha", log.partitions) != partition_of(b"delta", log.partitions)
    found = await values(log, SPREAD, partition=partition_of(b"alpha", log.partitions))
    assert found == [b"%d" % n for n in range(0, 30_000, 2)]


async def test_a_span_starts_and_ends_inside_a_batch(log):
    await log.publish(numbered(PLAIN, 100))
    assert await values(log, PLAIN, range(7, 10)) == [b"7", b"8", b"9"]


async def test_a_reader_keeps_to_its_limit_and_knows_when_it_has_caught_up(log):
    await log.publish(numbered(PLAIN, 10))
    async with log.reader({(PLAIN, 0): 2}) as reader:
        [tp] = reader.positions
        assert [(await reader.read(5, 5))[0].offsets, reader.behind(tp)] == [[2, 3, 4, 5, 6], True]
        assert [(await reader.read(5, 5))[0].offsets, reader.behind(tp)] == [[7, 8, 9], False]
        assert await reader.read(5, 0.05) == []


async def test_a_waiting_reader_wakes_for_a_new_record(log):
    async with log.reader({(PLAIN, 0): 0}) as reader:
        reading = asyncio.create_task(reader.read(5, 60))
        await log.publish(numbered(PLAIN, 1))
        assert (await reading)[0].values == [b"0"]


async def test_the_largest_event_passes_and_a_larger_one_is_refused(log):
    await log.publish(ProducerBatch(PLAIN, [b""], [b"x" * MAX_EVENT_BYTES]))
    with pytest.raises(BadInput, match="over the limit"):
        await log.publish(ProducerBatch(PLAIN, [b""], [b"x" * (MAX_EVENT_BYTES + 1)]))
    assert list(map(len, await values(log, PLAIN))) == [MAX_EVENT_BYTES]


async def test_members_of_a_group_share_its_partitions_and_take_over(log):
    async def split(*groups):
        async with asyncio.timeout(60):
            while sorted([p for group in groups for p in await group.owned()]) != [0, 1, 2, 3]:
                await asyncio.sleep(0.05)

    async with log.group("team", [SPREAD], one_shot=False) as stayer:
        async with log.group("team", [SPREAD], one_shot=False) as leaver:
            await split(leaver, stayer)
        await split(stayer)


async def test_a_clock_that_leaps_ahead_expires_nothing_on_the_embedded_log(tmp_path):
    topic, start = Topic("samples", Event, (), "", retention_days=30), now_ms()

    async def held_after_work_on(day):
        with mock.patch("streams.log.embedded.now_ms", return_value=start + day * DAY_MS):
            await log.publish(ProducerBatch(topic, [b""], [b"{}"]))
            async with log.group("reader", [topic], one_shot=True) as group:
                group.commit({(topic, 0): (await log.bounds(topic))[0].stop})
        return (await log.bounds(topic))[0].start

    async with aclosing(EmbeddedLog(tmp_path)) as log:
        assert [await held_after_work_on(day) for day in (0, 20, 365, 21, 35, 37)] == [0] * 5 + [1]

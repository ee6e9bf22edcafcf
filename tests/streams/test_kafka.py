"""What only a real broker can show."""

import asyncio
import socket

import pytest
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, ConsumerRecord, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, RecordsToDelete
from aiokafka.errors import KafkaConnectionError

from streams.errors import BadConfig, Damaged, Unreachable
from streams.log.kafka import KafkaLog
from streams.log.kafka_client import REQUEST_S
from streams.log.kafka_internals import read_in_bulk
from streams.log.protocols import partition_of
from streams.runtime.store_check import lag
from streams.settings import KafkaSettings
from testbed.services.servers import free_port
from tests.streams.toy import ADDER, ADDS, toy_on

HOME = partition_of(b"a", 4)


@pytest.fixture
async def toy(kafka_settings, store):
    async with toy_on(kafka_settings, store) as toy:
        toy.prefix = kafka_settings["topic_prefix"]
        yield toy


async def test_outputs_carry_cloudevents_headers(toy, kafka):
    await toy.add(1)
    await toy.settle()
    options = {"bootstrap_servers": kafka.address, "auto_offset_reset": "earliest"}
    async with AIOKafkaConsumer(f"{toy.prefix}totals", **options) as subscriber:
        record = await subscriber.getone()
    assert record.key == b"a"
    assert dict(record.headers) == {
        "ce_specversion": b"1.0",
        "ce_id": f"adder/{HOME}/1/totals/0".encode(),
        "ce_source": b"/gridtide",
        "ce_type": b"gridtide.totals",
        "content-type": b"application/json",
    }


async def test_ordinary_lag_tools_see_the_groups_offsets(toy, admin):
    await toy.add(1, 1, 1)
    await toy.settle()
    offsets = await admin.list_consumer_group_offsets(f"{toy.prefix}adder")
    assert offsets[TopicPartition(f"{toy.prefix}adds", HOME)].offset == 3


async def test_aborted_transactions_are_not_counted_and_leave_no_lag(toy, kafka):
    options = {"bootstrap_servers": kafka.address, "transactional_id": toy.prefix}
    async with AIOKafkaProducer(**options) as producer:
        for end in (producer.commit_transaction, producer.abort_transaction):
            await producer.begin_transaction()
            await producer.send_and_wait(f"{toy.prefix}adds", b'{"key": "a"}', b"a")
            await end()
    while (await toy.log.bounds(ADDS))[HOME].stop < 4:
        await asyncio.sleep(0.05)
    assert await toy.settle() == {"a": 1}
    assert not any(one.unread for one in await lag(toy.log, toy.store, ADDER))


async def test_unread_events_that_are_gone_stop_the_consumer_until_the_loss_is_accepted(toy, admin):
    await toy.add(1)
    await toy.settle()
    await toy.add(10, 100)
    await admin.delete_records({TopicPartition(f"{toy.prefix}adds", HOME): RecordsToDelete(2)})
    with pytest.raises(Damaged, match="offsets 1 to 1 were deleted"):
        await toy.settle()
    assert await toy.settle(skip_lost=True) == {"a": 101}
    assert await toy.settle() == {"a": 101}


async def test_a_recreated_topic_is_noticed_even_when_it_is_as_long(
    toy, admin, kafka_settings, store
):
    await toy.add(1, 2)
    await toy.settle()
    await admin.delete_topics([f"{toy.prefix}adds"])
    while f"{toy.prefix}adds" in await admin.list_topics():
        await asyncio.sleep(0.05)
    async with toy_on(kafka_settings, store) as again:
        await again.add(10, 20)
        with pytest.raises(Damaged, match="re-created"):
            await again.settle()
        assert await again.settle(skip_lost=True) == {"a": 33}


async def test_another_partition_count_is_refused(toy, kafka_settings, store):
    with pytest.raises(BadConfig, match=r"kafka\.partitions: .* has 4 partitions, not 8"):
        async with toy_on(kafka_settings | {"partitions": 8}, store):
            pass


async def test_only_our_own_readers_skip_the_copying_of_records(toy, kafka):
    await toy.add(1, 2)
    kinds = []
    for in_bulk in (True, False):
        async with AIOKafkaConsumer(bootstrap_servers=kafka.address) as consumer:
            if in_bulk:
                read_in_bulk(consumer)
            consumer.assign([home := TopicPartition(f"{toy.prefix}adds", HOME)])
            consumer.seek(home, 0)
            record = await consumer.getone()
            assert (record.offset, record.key) == (0, b"a")
            kinds.append(isinstance(record, ConsumerRecord))
    assert kinds == [False, True]


async def test_the_errors_that_aiokafka_logs_for_other_clients_are_not_hidden(caplog):
    closed = f"127.0.0.1:{free_port()}"
    with pytest.raises(Unreachable, match="Connect call failed"):
        await KafkaLog(KafkaSettings(bootstrap_servers=closed)).prepare([ADDS])
    assert not caplog.text
    other = AIOKafkaAdminClient(bootstrap_servers=closed)
    with pytest.raises(KafkaConnectionError):
        await other.start()
    await other.close()
    assert "Unable connect" in caplog.text


@pytest.mark.parametrize("away", ["frozen", "dead"])
async def test_a_bootstrap_server_that_is_away_costs_next_to_nothing(kafka_settings, store, away):
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if away == "frozen":
            server.listen()  # the kernel accepts connections, and nobody answers
        servers = f"127.0.0.1:{server.getsockname()[1]},{kafka_settings['bootstrap_servers']}"
        async with (
            asyncio.timeout(REQUEST_S),
            toy_on(kafka_settings | {"bootstrap_servers": servers}, store) as toy,
        ):
            await toy.add(1)
            assert any(await toy.log.bounds(ADDS))


@pytest.mark.parametrize("servers", ["127.0.0.1:x", "127.0.0.1:99999", ","])
def test_a_malformed_list_of_servers_is_a_fault_of_the_configuration(servers):
    with pytest.raises(BadConfig, match="expected HOST:PORT"):
        KafkaLog(KafkaSettings(bootstrap_servers=servers))

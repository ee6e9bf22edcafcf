"""The log on Apache Kafka."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager
from itertools import repeat
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.errors import TopicAlreadyExistsError

from streams.clock import DAY_MS, now_ms
from streams.errors import BadConfig
from streams.log.kafka_client import MAX_BATCH_BYTES, Broker
from streams.log.kafka_group import KafkaGroup
from streams.log.kafka_internals import build_batches, learn_topics, read_in_bulk
from streams.log.kafka_reader import KafkaReader
from streams.log.protocols import TopicPartition, route
from streams.settings import KafkaSettings
from streams.topic import ProducerBatch, Topic


class KafkaLog:
    def __init__(self, settings: KafkaSettings) -> None:
        self.partitions = settings.partitions
        self._broker = Broker(settings)
        self._producer: AIOKafkaProducer | None = None
        self._surveyor: AIOKafkaConsumer | None = None
        self._names: list[str] = []
        self._starting = asyncio.Lock()

    async def prepare(self, topics: Sequence[Topic[Any]]) -> None:
        await ensure_topics(self._broker, topics)
        self._names = [self._broker.name(topic) for topic in topics]

    async def aclose(self) -> None:
        clients, self._producer, self._surveyor = (self._producer, self._surveyor), None, None
        await asyncio.gather(*(self._broker.stop(client) for client in clients if client))

    async def publish(self, *batches: ProducerBatch) -> None:
        if not (routed := list(route(batches, self.partitions))):
            return
        async with self._broker.deadline(), self._starting:
            producer = self._producer = self._producer or await self._broker.start(
                AIOKafkaProducer,
                enable_idempotence=True,
                compression_type="zstd",
                max_batch_size=900_000,
                max_request_size=MAX_BATCH_BYTES,
            )
        deliveries = []
        try:
            async with self._broker.deadline() as renew:
                for records in routed:
                    name = self._broker.name(records.topic)
                    for batch in _batches(producer, records):
                        sent = await producer.send_batch(batch, name, partition=records.partition)
                        deliveries.append(sent)
                        renew()
                await asyncio.gather(*deliveries)
        except Exception:
            # After a failed delivery an idempotent producer's sequence numbers are of no use.
            for delivery in deliveries:
                delivery.cancel()
            if self._producer is producer:
                self._producer = None
                await self._broker.stop(producer)
            raise

    async def bounds(self, topic: Topic[Any]) -> list[range]:
        tps = self._broker.partitions_of(topic)
        async with self._broker.deadline():
            async with self._starting:
                if not self._surveyor:
                    self._surveyor = await self._broker.consumer()
                    await learn_topics(self._surveyor, self._names)
            # In this order, so that a topic being cut and written never seems to end too early.
            starts = await self._surveyor.beginning_offsets(tps)
            ends = await self._surveyor.end_offsets(tps)
        return [range(starts[tp], ends[tp]) for tp in tps]

    @asynccontextmanager
    async def reader(self, positions: Mapping[TopicPartition, int]) -> AsyncIterator["KafkaReader"]:
        async with self._broker.deadline():
            consumer = await self._broker.consumer(
                fetch_max_wait_ms=2000, max_partition_fetch_bytes=4 * 2**20
            )
        read_in_bulk(consumer)
        try:
            yield KafkaReader(self._broker, consumer, dict(positions))
        finally:
            await self._broker.stop(consumer)

    @asynccontextmanager
    async def group(
        self, name: str, inputs: Sequence[Topic[Any]], *, one_shot: bool
    ) -> AsyncIterator[KafkaGroup]:
        group = KafkaGroup(self._broker, name, inputs, one_shot=one_shot)
        await group.join()
        try:
            yield group
        finally:
            await group.leave()


def _batches(producer: AIOKafkaProducer, records: ProducerBatch) -> Iterator[Any]:
    shared = [
        ("ce_specversion", b"1.0"),
        ("ce_source", b"/gridtide"),
        ("ce_type", f"gridtide.{records.topic.name}".encode()),
        ("content-type", b"application/json"),
    ]
    headers = [[("ce_id", id_), *shared] if id_ else [] for id_ in records.ids or ()]
    rows = zip(records.keys, records.values, headers or repeat([]), strict=False)
    # The stamp is the time of sending: an event's own time would expire a backfill at once.
    return build_batches(producer, now_ms(), rows)


async def ensure_topics(broker: Broker, topics: Sequence[Topic[Any]]) -> None:
    wanted = {broker.name(topic): topic for topic in topics}
    async with broker.deadline():
        admin = await broker.start(AIOKafkaAdminClient)
        try:
            # Listing all topics, since asking for one by name may make the broker create it.
            found = await _partition_counts(admin)
            if missing := [_new(broker, wanted[name]) for name in wanted if name not in found]:
                reply = await admin.create_topics(missing)
                for name, code, *reason in reply.topic_errors:
                    if code not in (0, TopicAlreadyExistsError.errno):
                        raise BadConfig(f"kafka: cannot create topic {name}: {reason[0] or code}")
            while not wanted.keys() <= found.keys():
                await asyncio.sleep(0.02)
                found = await _partition_counts(admin)
        finally:
            await broker.stop(admin)
    for name, topic in wanted.items():
        if found[name] != (needed := topic.partitions(broker.settings.partitions)):
            raise BadConfig(
                f"kafka.partitions: topic {name} has {found[name]} partitions, not {needed}; "
                "a count cannot change once events are stored"
            )


async def _partition_counts(admin: AIOKafkaAdminClient) -> dict[str, int]:
    described = await admin.describe_topics()
    return {one["topic"]: len(one["partitions"]) for one in described if one["partitions"]}


def _new(broker: Broker, topic: Topic[Any]) -> NewTopic:
    configs = {
        "retention.ms": topic.retention_days * DAY_MS if topic.retention_days else -1,
        "retention.bytes": -1,
        "cleanup.policy": "compact" if topic.compacted else "delete",
        "max.message.bytes": MAX_BATCH_BYTES,
    }
    if topic.compacted:
        configs["segment.ms"] = DAY_MS // 24
    new = NewTopic(
        broker.name(topic),
        topic.partitions(broker.settings.partitions),
        replication_factor=1,
        topic_configs={key: str(value) for key, value in configs.items()},
    )
    # -1 is the broker's own default, which NewTopic's constructor refuses.
    new.replication_factor = broker.settings.replication_factor or -1
    return new

"""The log on Apache Kafka."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from itertools import repeat
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from aiokafka.errors import KafkaError, KafkaTimeoutError

from streams.clock import now_ms
from streams.log.kafka_client import MAX_BATCH_BYTES, Broker
from streams.log.kafka_group import KafkaGroup
from streams.log.kafka_internals import build_batches, hang_up_on_stop, learn_topics, read_in_bulk
from streams.log.kafka_reader import KafkaReader
from streams.log.kafka_topics import SiteTopics
from streams.log.protocols import TopicPartition, route
from streams.settings import KafkaSettings
from streams.topic import ProducerBatch, Topic


class KafkaLog:
    def __init__(self, settings: KafkaSettings) -> None:
        self.partitions = settings.partitions
        self._broker = Broker(settings)
        self._producer: AIOKafkaProducer | None = None
        self._surveyor: AIOKafkaConsumer | None = None
        self._topics = SiteTopics(self._broker)
        self._starting_producer, self._starting_surveyor = asyncio.Lock(), asyncio.Lock()

    async def prepare(self, topics: Sequence[Topic[Any]]) -> bool:
        return await self._topics.prepare(topics)

    async def aclose(self) -> None:
        clients, self._producer, self._surveyor = (self._producer, self._surveyor), None, None
        await asyncio.gather(*(self._broker.stop(client) for client in clients if client))

    async def publish(self, *batches: ProducerBatch) -> None:
        if not (routed := list(route(batches, self.partitions))):
            return
        await self._topics.require({records.topic for records in routed}, "Write")
        writing = partial(self._broker.needing, "Write", self._broker.name(routed[0].topic))
        async with self._broker.deadline(), self._starting_producer:
            with writing():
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
                with writing():
                    for records in routed:
                        for batch in _batches(producer, records):
                            to = self._broker.name(records.topic), records.partition
                            deliveries.append(await _enqueue(producer, batch, *to))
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
        await self._topics.require([topic], "Describe")
        return await self._broker.retrying(partial(self._survey, topic))

    async def _survey(self, topic: Topic[Any]) -> list[range]:
        tps = self._broker.partitions_of(topic)
        async with self._starting_surveyor:
            if not self._surveyor:
                self._surveyor = await self._broker.consumer()
                learn_topics(self._surveyor, self._topics.usable)
            surveyor = self._surveyor
        try:
            with self._broker.needing("Describe"):
                # In this order, so that a topic being cut and written never seems to end too early.
                starts = await surveyor.beginning_offsets(tps)
                ends = await surveyor.end_offsets(tps)
        except KafkaError:
            # It would go on asking a leader that has frozen, and never learn of the next.
            if self._surveyor is surveyor:
                self._surveyor = None
                await self._broker.stop(surveyor)
            raise
        return [range(starts[tp], ends[tp]) for tp in tps]

    @asynccontextmanager
    async def reader(self, positions: Mapping[TopicPartition, int]) -> AsyncIterator["KafkaReader"]:
        await self._topics.require({topic for topic, _ in positions}, "Read")
        async with self._broker.deadline():
            consumer = await self._broker.consumer(
                fetch_max_wait_ms=2000, max_partition_fetch_bytes=4 * 2**20
            )
        read_in_bulk(consumer)
        hang_up_on_stop(consumer)
        try:
            yield KafkaReader(self._broker, consumer, dict(positions))
        finally:
            await self._broker.stop(consumer)

    @asynccontextmanager
    async def group(
        self, name: str, inputs: Sequence[Topic[Any]], *, one_shot: bool
    ) -> AsyncIterator[KafkaGroup]:
        await self._topics.require(inputs, "Read")
        group = KafkaGroup(self._broker, name, inputs, one_shot=one_shot)
        await group.join()
        try:
            yield group
        finally:
            await group.leave()


async def _enqueue(producer: AIOKafkaProducer, batch: Any, name: str, partition: int | None) -> Any:
    """aiokafka gives up on a full queue sooner than a new leader is elected."""
    while True:
        with suppress(KafkaTimeoutError):
            return await producer.send_batch(batch, name, partition=partition)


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

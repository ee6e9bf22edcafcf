"""Read the Kafka topic to which Slurm's jobcomp/kafka plugin publishes."""

import io
from time import monotonic
from typing import Any

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient

from pipeline.accounting.formats import jobcomp
from pipeline.accounting.live.excerpts import Excerpt, publish
from pipeline.accounting.settings import JobcompTopic
from pipeline.site.clusters import SiteConfig
from streams.clock import now_ms
from streams.deadletters import DEAD_LETTERS, dead_letter
from streams.errors import Unreachable
from streams.log.kafka_client import Broker
from streams.settings import KafkaSettings
from streams.sources.runner import SourceContext

WAIT_S = 1.0
BATCH_MESSAGES = 5000
SURVEY_EVERY_S = 30.0


async def read_jobcomp(
    settings: JobcompTopic, kafka: KafkaSettings, site: SiteConfig, context: SourceContext
) -> None:
    """The position holds the next offset of each partition."""
    broker = Broker(kafka)
    async with broker.deadline():
        consumer = await broker.consumer(metadata_max_age_ms=SURVEY_EVERY_S * 1000)
    try:
        while True:
            ends = await _survey(broker, consumer, settings.topic, context)
            began = monotonic()
            while _behind(context, ends) if context.once else monotonic() - began < SURVEY_EVERY_S:
                async with broker.deadline(WAIT_S):
                    fetched = await consumer.getmany(
                        timeout_ms=WAIT_S * 1000, max_records=BATCH_MESSAGES
                    )
                    reached = {str(slot.partition): await consumer.position(slot) for slot in ends}
                for slot, messages in fetched.items():
                    await publish(
                        context, _excerpt(settings, site, context, slot, messages), jobcomp.MESSAGES
                    )
                await context.deliver(position=reached)
            if context.once:
                return
    finally:
        await broker.stop(consumer)


def _behind(context: SourceContext, ends: dict[TopicPartition, int]) -> bool:
    return any(context.position[str(slot.partition)] < end for slot, end in ends.items())


async def _partitions(broker: Broker, topic: str) -> list[int]:
    """Asking about all topics, unlike asking about this one, cannot make the broker create it."""
    admin = await broker.start(AIOKafkaAdminClient)
    try:
        described = await admin.describe_topics()
    finally:
        await broker.stop(admin)
    return [
        p["partition"] for each in described if each["topic"] == topic for p in each["partitions"]
    ]


async def _survey(
    broker: Broker, consumer: AIOKafkaConsumer, topic: str, context: SourceContext
) -> dict[TopicPartition, int]:
    """Take up every partition at its position, and return their ends."""
    async with broker.deadline():
        if not (partitions := await _partitions(broker, topic)):
            raise Unreachable(f"Kafka at {broker.settings.bootstrap_servers} has no topic {topic}")
        slots = [TopicPartition(topic, partition) for partition in sorted(partitions)]
        if set(slots) != consumer.assignment():
            consumer.assign(slots)
        starts = await consumer.beginning_offsets(slots)
        ends: dict[TopicPartition, int] = await consumer.end_offsets(slots)
    positions, letters = {}, []
    for slot in slots:
        offset = (context.position or {}).get(str(slot.partition), starts[slot])
        if not starts[slot] <= offset <= ends[slot]:
            reason = (
                f"offset {offset} is gone, so unread jobs may be lost; load them with sacct. "
                f"Reading goes on from offset {starts[slot]}"
            )
            letters.append(dead_letter(f"{topic}/{slot.partition}@{offset}", reason, b"", now_ms()))
            offset = starts[slot]
        consumer.seek(slot, offset)
        positions[str(slot.partition)] = offset
    await context.log.publish(DEAD_LETTERS.encode(letters))
    await context.deliver(position=positions)
    return ends


def _excerpt(
    settings: JobcompTopic,
    site: SiteConfig,
    context: SourceContext,
    slot: TopicPartition,
    messages: list[Any],
) -> Excerpt:
    """One message to a line, after an empty one, so that no message passes for a gzip header."""
    flat = bytes.maketrans(b"\r\n", b"  ")
    lines = b"\n".join([b"", *((m.value or b"").translate(flat) for m in messages), b""])
    return Excerpt(
        f"{slot.topic}/{slot.partition}",
        io.BytesIO(lines),
        site,
        context.log,
        settings.cluster,
        origin=lambda line: f"{slot.topic}/{slot.partition}@{messages[line - 2].offset}",
    )

"""Read the Kafka topic to which Slurm's jobcomp/kafka plugin publishes."""

import io
from time import monotonic
from typing import Any

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient

from pipeline.accounting.formats import jobcomp
from pipeline.accounting.live.publishing import publish
from pipeline.accounting.settings import JobcompTopic
from pipeline.ingest.uploads import Upload
from pipeline.site.clusters import SiteConfig
from streams.clock import now_ms
from streams.deadletters import DEAD_LETTERS, dead_letter
from streams.errors import Unreachable
from streams.log.kafka_client import Broker
from streams.settings import KafkaSettings
from streams.sources.runner import SourceContext

WAIT_S = 1.0
BATCH_MESSAGES = 5000
REASSIGN_EVERY_S = 30.0


async def read_jobcomp(
    settings: JobcompTopic, kafka: KafkaSettings, site: SiteConfig, context: SourceContext
) -> None:
    """The position holds the next offset of each partition."""
    broker = Broker(kafka)
    memory: dict[type, Any] = {}
    async with broker.deadline():
        consumer = await broker.consumer(metadata_max_age_ms=REASSIGN_EVERY_S * 1000)
    try:
        while True:
            ends = await _assign(broker, consumer, settings.topic, context)
            reassign_at = monotonic() + REASSIGN_EVERY_S
            while _behind(context, ends) if context.once else monotonic() < reassign_at:
                async with broker.deadline(WAIT_S):
                    fetched = await consumer.getmany(
                        timeout_ms=WAIT_S * 1000, max_records=BATCH_MESSAGES
                    )
                    reached = {str(tp.partition): await consumer.position(tp) for tp in ends}
                for messages in filter(None, fetched.values()):
                    await _publish(context, site, settings.cluster, memory, messages)
                await context.deliver(position=reached)
            if context.once:
                return
    finally:
        await broker.stop(consumer)


def _behind(context: SourceContext, ends: dict[TopicPartition, int]) -> bool:
    return any(context.position[str(tp.partition)] < end for tp, end in ends.items())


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


async def _assign(
    broker: Broker, consumer: AIOKafkaConsumer, topic: str, context: SourceContext
) -> dict[TopicPartition, int]:
    """Assign every partition, seek to its position, and return the end offsets."""
    async with broker.deadline():
        if not (partitions := await _partitions(broker, topic)):
            raise Unreachable(f"Kafka at {broker.settings.bootstrap_servers} has no topic {topic}")
        assignment = [TopicPartition(topic, partition) for partition in sorted(partitions)]
        if set(assignment) != consumer.assignment():
            consumer.assign(assignment)
        starts = await consumer.beginning_offsets(assignment)
        ends: dict[TopicPartition, int] = await consumer.end_offsets(assignment)
    positions, letters = {}, []
    for tp in assignment:
        offset = (context.position or {}).get(str(tp.partition), starts[tp])
        if not starts[tp] <= offset <= ends[tp]:
            reason = (
                f"offset {offset} is gone, so unread jobs may be lost; load them with sacct. "
                f"Reading goes on from offset {starts[tp]}"
            )
            letters.append(dead_letter(f"{topic}/{tp.partition}@{offset}", reason, b"", now_ms()))
            offset = starts[tp]
        consumer.seek(tp, offset)
        positions[str(tp.partition)] = offset
    await context.log.publish(DEAD_LETTERS.encode(letters))
    await context.deliver(position=positions)
    return ends


async def _publish(
    context: SourceContext,
    site: SiteConfig,
    cluster: str | None,
    memory: dict[type, Any],
    messages: list[ConsumerRecord],
) -> None:
    """One message to a line, after an empty one, so that no message passes for a gzip header."""
    flat = bytes.maketrans(b"\r\n", b"  ")
    lines = b"\n".join([b"", *((m.value or b"").translate(flat) for m in messages), b""])
    name = f"{messages[0].topic}/{messages[0].partition}"
    upload = Upload(name, io.BytesIO(lines), site, context.log, cluster, memory=memory)
    upload.origin = lambda line: f"{name}@{messages[line - 2].offset}"
    await publish(context, upload, jobcomp.MESSAGES)

"""Create missing topics, and check the partition counts of the others."""

import asyncio
from collections.abc import Sequence
from typing import Any

from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.errors import TopicAlreadyExistsError

from streams.errors import BadConfig
from streams.kafka_client import MAX_BATCH_BYTES, Broker
from streams.topic import DAY_MS, Topic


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

"""Create a site's topics on Kafka, and mend or refuse those that something else created."""

import asyncio
import logging
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any

from aiokafka import TopicPartition as KafkaPartition
from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient, NewPartitions, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from streams.clock import DAY_MS
from streams.errors import BadConfig
from streams.log.kafka_client import MAX_BATCH_BYTES, Broker
from streams.log.kafka_internals import describe_without_creating
from streams.topic import Topic

logger = logging.getLogger(__name__)

Topics = Mapping[str, Topic[Any]]
"""By their names on the broker."""

UNLIMITED = "-1"
STAMPS = "message.timestamp.type"
"""Inputs are aligned and expired by their stamps, and a producer's clock may be wrong."""
SET_ON_THE_TOPIC = 1
"""The source of a configuration entry that is not one of the broker's defaults."""


class SiteTopics:
    """Which topics this client can use. One that it cannot is no error until it is needed."""

    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        self._wanted: Topics = {}
        self._hidden: set[str] = set()
        self._absent: set[str] = set()

    @property
    def usable(self) -> list[str]:
        return sorted(self._wanted.keys() - self._hidden - self._absent)

    async def prepare(self, topics: Sequence[Topic[Any]]) -> bool:
        wanted = {self._broker.name(topic): topic for topic in topics}
        setup = _Setup(self._broker, wanted)
        await self._broker.retrying(setup.run)
        self._wanted, self._hidden, self._absent = wanted, setup.hidden, setup.absent
        return setup.new_site

    async def require(self, topics: Collection[Topic[Any]], right: str) -> None:
        names = set(map(self._broker.name, topics))
        if names & (self._hidden | self._absent):
            await self.prepare(list(self._wanted.values()))  # it may have been granted since
        if hidden := names & self._hidden:
            raise self._broker.denied(right, "topic", min(hidden))
        if absent := names & self._absent:
            raise BadConfig(
                f"kafka: topic {min(absent)} does not exist, and {self._broker.user} lacks the "
                "right Create on it; run `gridtide run --once` as a user who has that"
            )


class _Setup:
    """One pass over the topics. After a failure it can run again."""

    _admin: AIOKafkaAdminClient

    def __init__(self, broker: Broker, wanted: Topics) -> None:
        self.new_site = False
        self.hidden: set[str] = set()
        """The topics that this client may not describe."""
        self.absent: set[str] = set()
        """Those that do not exist, and that it may not create."""
        self._broker = broker
        self._wanted = wanted
        self._journals = {name for name, topic in wanted.items() if topic.spare_partitions}
        self._needed = {n: t.partitions(broker.settings.partitions) for n, t in wanted.items()}

    async def run(self) -> None:
        self._admin = await self._broker.start(AIOKafkaAdminClient)
        try:
            found = await self._partition_counts()
            # Retention first: it deletes events even while the partitions are refused.
            await self._mend(found)
            # Before anything is created, so that a refusal leaves every count open.
            await self._fit_partitions(found)
            if missing := self._wanted.keys() - found.keys() - self.hidden:
                self.new_site |= missing == self._wanted.keys()
                await self._create(missing)
        finally:
            await self._broker.stop(self._admin)

    async def _partition_counts(self) -> dict[str, int]:
        described = await describe_without_creating(self._admin, list(self._wanted))
        denied = errors.TopicAuthorizationFailedError.errno
        self.hidden = {one["topic"] for one in described if one["error_code"] == denied}
        return {one["topic"]: len(one["partitions"]) for one in described if one["partitions"]}

    async def _create(self, names: Collection[str]) -> None:
        reply = await self._admin.create_topics([self._new(name) for name in sorted(names)])
        overtaken = False
        made = 0, errors.RequestTimedOutError.errno
        self.new_site &= any(code in made for _, code, *_ in reply.topic_errors)
        for name, code, *reason in reply.topic_errors:
            if code == errors.TopicAuthorizationFailedError.errno:
                self.absent.add(name)
            elif code in (errors.TopicAlreadyExistsError.errno, errors.RequestTimedOutError.errno):
                overtaken = True
            elif code:
                raise BadConfig(f"kafka: cannot create topic {name}: {reason[0] or code}")
        found = await self._wait_for(dict.fromkeys(set(names) - self.absent, 1))
        if overtaken:  # by another gridtide, or by a producer
            await self._mend(found)
            await self._fit_partitions(found)

    def _new(self, name: str) -> NewTopic:
        new = NewTopic(name, self._needed[name], 1, topic_configs=_configs(self._wanted[name]))
        # -1 is the broker's own default, which NewTopic's constructor refuses.
        new.replication_factor = self._broker.settings.replication_factor or -1
        return new

    async def _wait_for(self, least: Mapping[str, int]) -> dict[str, int]:
        while True:
            found = await self._partition_counts()
            if all(found.get(name, 0) >= count for name, count in least.items()):
                return found
            await asyncio.sleep(0.02)

    async def _mend(self, names: Collection[str]) -> None:
        """A client that may not read a topic's configuration leaves it to those that may."""
        commands = []
        for name, entries in (await self._describe(names, _ADEQUATE)).items():
            if changes := _changes(self._wanted[name], {key: value for key, value, *_ in entries}):
                listed = ",".join(f"{key}={value}" for key, value in changes.items())
                refusal = await self._alter(name, changes)
                if changes.keys() == {STAMPS}:  # with true clocks the producers' stamps will do
                    continue
                if refusal:
                    arguments = f"--entity-type topics --entity-name {name} --add-config {listed}"
                    commands.append(self._broker.command("configs", f"--alter {arguments}"))
                    reason = refusal
                else:
                    logger.warning("topic %s could have lost events; it now has %s", name, listed)
        if commands:
            fault = f"kafka: topics are set to delete or refuse events, and {reason}. Run:"
            raise BadConfig("\n  ".join([fault, *commands]))

    async def _describe(
        self, names: Collection[str], keys: Collection[str] = ()
    ) -> dict[str, list[Any]]:
        resources = [_resource(name, dict.fromkeys(keys)) for name in sorted(names)]
        replies = await self._admin.describe_configs(resources)
        described = (one for reply in replies for one in reply.resources)
        return {name: entries for code, _, _, name, entries in described if not code}

    async def _alter(self, name: str, changes: dict[str, str]) -> str | None:
        """Return why it was refused. The request replaces all that is set on the topic."""
        if (entries := (await self._describe([name])).get(name)) is None:
            raise errors.UnknownTopicOrPartitionError(name)  # to a broker that lags; try again
        kept = {key: value for key, value, _, source, *_ in entries if source == SET_ON_THE_TOPIC}
        replies = await self._admin.alter_configs([_resource(name, kept | changes)])
        [(code, reason, *_)] = replies[0].resources
        if code == errors.TopicAuthorizationFailedError.errno:
            return f"{self._broker.user} lacks the right AlterConfigs on them"
        return f"the broker refuses to change that ({reason or code})" if code else None

    async def _fit_partitions(self, found: Mapping[str, int]) -> None:
        if all(count == self._needed[name] for name, count in found.items()):
            return
        configured, fixed = self._broker.settings.partitions, await self._fixed_count(found)
        if fixed not in (None, configured):
            raise BadConfig(
                f"kafka.partitions: this site has {fixed} partitions, not {configured}; "
                "the count cannot change once a site is made"
            )
        # Only workers write to the journal, each to its own partition, so it may have more.
        large = [n for n in found if found[n] > self._needed[n] and n not in self._journals]
        if large:
            raise BadConfig("\n".join(self._way_out(n, found[n], fixed) for n in sorted(large)))
        small = {name: self._needed[name] for name in found if found[name] < self._needed[name]}
        for name, count in small.items():
            if self._journals & self.hidden:
                raise BadConfig(
                    f"kafka.partitions: topic {name} has {found[name]} partitions, not {count}; "
                    "give this client the site's count, or start the consumers first"
                )
            await self._grow(name, count)
        await self._wait_for(small)

    async def _fixed_count(self, found: Mapping[str, int]) -> int | None:
        """The count that the site's workers have run with, or else that it was made with."""
        places = {
            KafkaPartition(name, at): at - self._wanted[name].spare_partitions
            for name in self._journals
            for at in range(self._wanted[name].spare_partitions, found.get(name, 0))
        }
        if not places:
            return None
        counts = {
            found.get(name, 0) - topic.spare_partitions
            for name, topic in self._wanted.items()
            if topic.partitioned
        }
        if len(counts) == 1:
            return counts.pop()
        consumer = await self._broker.consumer()
        try:
            ends = await consumer.end_offsets(list(places))
        finally:
            await self._broker.stop(consumer)
        return max((places[tp] + 1 for tp, end in ends.items() if end), default=None)

    async def _grow(self, name: str, count: int) -> None:
        try:
            with suppress(errors.InvalidPartitionsError):  # another gridtide was quicker
                await self._admin.create_partitions({name: NewPartitions(count)})
                logger.warning("topic %s had too few partitions; it now has %d", name, count)
        except errors.TopicAuthorizationFailedError:
            command = self._broker.command("topics", f"--alter --topic {name} --partitions {count}")
            raise BadConfig(
                f"kafka: topic {name} has too few partitions, and {self._broker.user} lacks the "
                f"right Alter on it. Run:\n  {command}"
            ) from None

    def _way_out(self, name: str, count: int, fixed: int | None) -> str:
        fault = f"topic {name} has {count} partitions, not {self._needed[name]}"
        if self._wanted[name].partitioned and not fixed:
            return f"kafka.partitions: {fault}; set kafka.partitions to {count}"
        return (
            f"kafka: {fault}, so some events would never be read. Stop its clients, save what it "
            "holds (see docs/kafka.md) and delete it; gridtide then creates it anew:\n  "
            + self._broker.command("topics", f"--delete --topic {name}")
        )


def _resource(name: str, configs: Mapping[str, str | None]) -> ConfigResource:
    return ConfigResource(ConfigResourceType.TOPIC, name, configs)


def _configs(topic: Topic[Any]) -> dict[str, str]:
    configs = {
        "retention.ms": str(topic.retention_days * DAY_MS) if topic.retention_days else UNLIMITED,
        "retention.bytes": UNLIMITED,
        "cleanup.policy": "compact" if topic.compacted else "delete",
        "max.message.bytes": str(MAX_BATCH_BYTES),
        STAMPS: "LogAppendTime",
    }
    return configs | ({"segment.ms": str(DAY_MS // 24)} if topic.compacted else {})


def _at_least(found: str, wanted: str) -> bool:
    return int(found) < 0 or 0 <= int(wanted) <= int(found)


_ADEQUATE = {
    "retention.ms": _at_least,
    "retention.bytes": _at_least,
    "cleanup.policy": str.__eq__,
    "max.message.bytes": _at_least,
    STAMPS: str.__eq__,
}


def _changes(topic: Topic[Any], found: Mapping[str, str]) -> dict[str, str]:
    wanted = _configs(topic)
    if topic.compacted:  # which makes retention of no account
        if found.get("cleanup.policy", "compact") != "compact":
            return wanted
        found = {key: value for key, value in found.items() if not key.startswith("retention.")}
    return {key: wanted[key] for key in found if not _ADEQUATE[key](found[key], wanted[key])}

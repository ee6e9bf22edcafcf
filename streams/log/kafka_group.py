"""A Kafka consumer group, used only to share out partitions and to show lag.

Its member fetches nothing: workers read from the offsets in the store. Two workers may briefly
both believe that they own a partition, and the store's batch number then settles it.
"""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener
from aiokafka import TopicPartition as KafkaPartition
from aiokafka.coordinator.assignors.range import RangePartitionAssignor
from aiokafka.errors import KafkaError

from streams.log.kafka_client import REQUEST_S, Broker
from streams.log.kafka_internals import check_membership
from streams.log.protocols import TopicPartition
from streams.topic import Topic

COMMIT_EVERY_S = 1.0


class KafkaGroup(ConsumerRebalanceListener):  # type: ignore[misc]
    _member: AIOKafkaConsumer

    def __init__(
        self, broker: Broker, name: str, inputs: Sequence[Topic[Any]], *, one_shot: bool
    ) -> None:
        self._broker = broker
        self._name = broker.settings.topic_prefix + name
        self._inputs = inputs
        self._one_shot = one_shot
        self._owned: frozenset[int] = frozenset()
        self._uncommitted: dict[KafkaPartition, int] = {}

    async def join(self) -> None:
        session_ms = int(self._broker.settings.session_timeout_s * 1000)
        async with self._broker.deadline():
            self._member = await self._broker.consumer(
                group_id=self._name,
                auto_offset_reset="latest",
                # By range, so that one member gets partition 0 of every input.
                partition_assignment_strategy=(RangePartitionAssignor,),
                session_timeout_ms=session_ms,
                heartbeat_interval_ms=session_ms // 5,
                # A request to join is answered only when a dead member's session has ended.
                request_timeout_ms=session_ms + int(REQUEST_S * 1000),
                max_poll_interval_ms=2**31 - 1,
            )
        if self._one_shot:
            self._member.assign([tp for t in self._inputs for tp in self._broker.partitions_of(t)])
            self.on_partitions_assigned(self._member.assignment())
        else:
            self._member.subscribe([self._broker.name(t) for t in self._inputs], listener=self)
        self._committer = asyncio.create_task(self._commit_regularly())

    async def leave(self) -> None:
        self._committer.cancel()
        await self._commit()
        await self._broker.stop(self._member)

    def on_partitions_assigned(self, assigned: Iterable[KafkaPartition]) -> None:
        self._member.pause(*assigned)
        lead = self._broker.name(self._inputs[0])
        self._owned = frozenset(tp.partition for tp in assigned if tp.topic == lead)

    def on_partitions_revoked(self, revoked: Iterable[KafkaPartition]) -> None:
        """Work goes on through a rebalance, which mostly hands the same partitions back."""

    async def owned(self) -> frozenset[int]:
        async with self._broker.deadline():
            check_membership(self._member)
        return self._owned

    def commit(self, positions: Mapping[TopicPartition, int]) -> None:
        self._uncommitted |= {self._broker.topic_partition(tp): at for tp, at in positions.items()}

    async def _commit_regularly(self) -> None:
        while True:
            await asyncio.sleep(COMMIT_EVERY_S)
            await self._commit()

    async def _commit(self) -> None:
        assigned = self._member.assignment()
        offsets = {tp: at for tp, at in self._uncommitted.items() if tp in assigned}
        self._uncommitted = {}
        if offsets:
            with suppress(KafkaError, TimeoutError):  # only lag tools read these offsets
                await asyncio.wait_for(self._member.commit(offsets), 2)

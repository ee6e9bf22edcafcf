"""Read partitions of Kafka from given offsets, in bulk."""

from collections.abc import Collection, Sequence
from typing import Any

from aiokafka import AIOKafkaConsumer
from aiokafka import TopicPartition as KafkaPartition
from aiokafka.errors import OffsetOutOfRangeError

from streams.errors import RecordsGone
from streams.log.kafka_client import Broker
from streams.log.protocols import READ_BYTES, RecordBatch, TopicPartition

SLICE_RECORDS = 2048


def _own_id(headers: Sequence[tuple[str, bytes]]) -> bytes:
    """The id that one of our workers gave the record; other producers' ids mean nothing here."""
    fields = dict(headers)
    return (fields.get("ce_id") or b"") if fields.get("ce_source") == b"/gridtide" else b""


class KafkaReader:
    def __init__(
        self, broker: Broker, consumer: AIOKafkaConsumer, positions: dict[TopicPartition, int]
    ) -> None:
        self.positions = positions
        self._broker = broker
        self._consumer = consumer
        self._tps = {broker.topic_partition(tp): tp for tp in positions}
        self._paused: list[KafkaPartition] = []
        consumer.assign(list(self._tps))
        for assigned, tp in self._tps.items():
            consumer.seek(assigned, positions[tp])

    def behind(self, tp: TopicPartition) -> bool:
        end = self._consumer.last_stable_offset(self._broker.topic_partition(tp))
        return end is not None and self.positions[tp] < end

    async def read(
        self, limit: int, wait_s: float, paused: Collection[TopicPartition] = ()
    ) -> list[RecordBatch]:
        if paused or self._paused:
            self._consumer.resume(*self._paused)
            self._paused = list(map(self._broker.topic_partition, paused))
            self._consumer.pause(*self._paused)
        gathered = {assigned: RecordBatch(*tp) for assigned, tp in self._tps.items()}
        count = size = 0
        async with self._broker.deadline(wait_s):
            while count < limit and size < READ_BYTES:
                fetched = await self._fetch(min(limit - count, SLICE_RECORDS), wait_s)
                for assigned, records in fetched.items():
                    values = [record.value or b"" for record in records]
                    batch = gathered[assigned]
                    batch.values += values
                    batch.offsets += [record.offset for record in records]
                    batch.keys += [record.key or b"" for record in records]
                    batch.stamps_ms += [record.timestamp for record in records]
                    batch.ids += [_own_id(r.headers) if r.headers else b"" for r in records]
                    count += len(values)
                    size += sum(map(len, values))
                for assigned, tp in self._tps.items():
                    self.positions[tp] = await self._consumer.position(assigned)
                # Within a backlog, wait for the next fetch: large batches cost far less.
                if not any(self.behind(self._tps[assigned]) for assigned in fetched):
                    break
                wait_s = 0.02
        return [batch for batch in gathered.values() if batch]

    async def _fetch(self, limit: int, wait_s: float) -> dict[KafkaPartition, list[Any]]:
        try:
            return dict(await self._consumer.getmany(timeout_ms=wait_s * 1000, max_records=limit))
        except OffsetOutOfRangeError as error:
            lost = ", ".join(f"{at.topic} offset {offset}" for at, offset in error.args[0].items())
            raise RecordsGone(f"the log no longer holds {lost}: it was cut or re-created") from None

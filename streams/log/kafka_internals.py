"""All that gridtide does with aiokafka's private attributes, and only to clients of its own."""

from collections import OrderedDict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.protocol.metadata import MetadataRequest

Headers = Sequence[tuple[str, bytes]]


class _AsParsed(OrderedDict[Any, Any]):
    """Stands in for a fetcher's buffer, and spares each fetch the copying of its records."""

    def __setitem__(self, partition: Any, fetched: Any) -> None:
        if records := getattr(fetched, "_partition_records", None):  # an error has none
            records._consumer_record = lambda partition, record: record
        super().__setitem__(partition, fetched)


def read_in_bulk(consumer: AIOKafkaConsumer) -> None:
    """Call it before the first fetch.

    The consumer then gives the parser's own records, with `offset`, `timestamp`, `key`, `value`
    and `headers`. Copying each into a `ConsumerRecord` is half the cost of reading.
    """
    consumer._fetcher._records = _AsParsed()
    # While we work on one input, aiokafka would long-poll the idle ones, and the busy one's
    # next fetch would queue behind that. So it fetches nothing until we have taken all.
    consumer._fetcher._prefetch_backoff = 3600


def hang_up_on_stop(consumer: AIOKafkaConsumer) -> None:
    """Or TLS would wait for the broker's goodbye, which comes only after a long poll has ended."""
    client, close = consumer._client, consumer._client.close

    async def hang_up() -> None:
        for connection in client._conns.values():
            if connection._writer:
                connection._writer.transport.abort()
                connection.close()
        await close()

    client.close = hang_up


def build_batches(
    producer: AIOKafkaProducer, stamp_ms: int, records: Iterable[tuple[bytes, bytes, Headers]]
) -> Iterator[Any]:
    """Straight to the record builder, since a batch's own `append` would double the cost."""
    batch = producer.create_batch()
    append, count = batch._builder.append, 0
    for key, value, headers in records:
        while append(count, stamp_ms, key or None, value, headers) is None:
            batch._relative_offset = count
            yield batch
            batch = producer.create_batch()
            append, count = batch._builder.append, 0
        count += 1
    batch._relative_offset = count
    yield batch


def learn_topics(consumer: AIOKafkaConsumer, names: Sequence[str]) -> None:
    """Or it would learn of each topic by failing once and backing off. Requests wait for it."""
    consumer._client.set_topics(names)


async def describe_without_creating(
    admin: AIOKafkaAdminClient, names: list[str]
) -> list[dict[str, Any]]:
    """`describe_topics` lets the broker create a topic that it is asked about."""
    reply = await admin._send_request(MetadataRequest(names, allow_auto_topic_creation=False))
    return list(reply.to_object()["topics"])


def check_membership(member: AIOKafkaConsumer) -> None:
    """Raise what would otherwise stop a group's member unseen, such as a refused group."""
    member._coordinator.check_errors()


async def disconnect(client: AIOKafkaConsumer | AIOKafkaProducer) -> None:
    """A stop that was cut short leaves the sender retrying, and its sockets open."""
    if isinstance(client, AIOKafkaProducer):
        await client.client.close()
        await client._sender.close()
    else:
        await client._client.close()

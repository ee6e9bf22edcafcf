"""aiokafka's clients with safe settings, and deadlines on calls that would wait for ever."""

import asyncio
import logging
import ssl
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from aiokafka import TopicPartition as KafkaPartition
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.consumer.fetcher import PartitionRecords
from aiokafka.errors import KafkaError

from streams.errors import Unreachable
from streams.log.protocols import PATIENCE_S, TopicPartition
from streams.settings import KafkaSettings
from streams.topic import MAX_EVENT_BYTES, Topic

MAX_BATCH_BYTES = 2 * MAX_EVENT_BYTES


class _LastComplaint(logging.Handler):
    """aiokafka logs why a connection failed, but raises an error that does not say."""

    reason = ""

    def emit(self, record: logging.LogRecord) -> None:
        if str(record.msg).startswith("Unable connect") and isinstance(record.args, tuple):
            self.reason = str(record.args[-1])


_complaint = _LastComplaint()
logging.getLogger("aiokafka").addHandler(_complaint)
logging.getLogger("aiokafka").propagate = False
# A call that we gave up on may fail later, inside aiokafka. We have reported it already.
logging.getLogger("asyncio").addFilter(
    lambda record: not (record.exc_info and isinstance(record.exc_info[1], KafkaError))
)


def as_parsed(value: bytes) -> bytes:
    """As a consumer's `value_deserializer`, this asks for the parser's own records.

    They have `offset`, `timestamp`, `key`, `value` and `headers`. Copying each into a
    `ConsumerRecord` is half the cost of reading. An aiokafka that lacks the hook is only slower.
    """
    return value


def _record(fetched: Any, tp: KafkaPartition, record: Any) -> Any:
    return record if fetched._value_deserializer is as_parsed else _copy(fetched, tp, record)


_copy: Any = getattr(PartitionRecords, "_consumer_record", None)
PartitionRecords._consumer_record = _record


class Broker:
    def __init__(self, settings: KafkaSettings) -> None:
        self.settings = settings
        self._options: dict[str, Any] = {
            "bootstrap_servers": settings.bootstrap_servers,
            "client_id": "gridtide",
            "security_protocol": "SSL" if settings.tls else "PLAINTEXT",
        }
        if settings.tls:
            self._options["ssl_context"] = settings.tls.context("kafka.tls")
        if sasl := settings.sasl:
            self._options |= {
                "security_protocol": f"SASL_{self._options['security_protocol']}",
                "sasl_mechanism": sasl.mechanism,
                "sasl_plain_username": sasl.username,
                "sasl_plain_password": sasl.password.get_secret_value(),
            }

    def name(self, topic: Topic[Any]) -> str:
        return self.settings.topic_prefix + topic.name

    def topic_partition(self, tp: TopicPartition) -> KafkaPartition:
        return KafkaPartition(self.name(tp[0]), tp[1])

    @asynccontextmanager
    async def deadline(self, extra_s: float = 0) -> AsyncIterator[Callable[[], None]]:
        """Turn failure or silence into `Unreachable`. Call what this yields after progress."""
        loop = asyncio.get_running_loop()
        where = f"Kafka at {self.settings.bootstrap_servers}"
        try:
            async with asyncio.timeout(PATIENCE_S + extra_s) as timeout:
                yield lambda: timeout.reschedule(loop.time() + PATIENCE_S)
        except TimeoutError:
            raise Unreachable(f"{where} did not answer within {PATIENCE_S:.0f} s") from None
        except (KafkaError, ssl.SSLError, OSError) as error:
            reason, _complaint.reason = _complaint.reason or str(error), ""
            raise Unreachable(f"cannot use {where}: {reason}") from error

    async def start(self, kind: type[Any], **options: Any) -> Any:
        client = kind(**self._options, **options)
        try:
            await client.start()
        except BaseException:
            await self.stop(client)
            raise
        return client

    async def consumer(self, **options: Any) -> AIOKafkaConsumer:
        safe = {
            "enable_auto_commit": False,
            "auto_offset_reset": "none",
            "isolation_level": "read_committed",
        }
        return await self.start(AIOKafkaConsumer, **(safe | options))

    async def stop(self, client: Any) -> None:
        # In a task of its own: aiokafka lets the cancellation of its inner tasks escape.
        stopping = asyncio.create_task(_stop(client))
        await asyncio.wait([stopping], timeout=2)
        stopping.cancel()


async def _stop(client: Any) -> None:
    with suppress(KafkaError):
        if isinstance(client, AIOKafkaAdminClient):
            await client.close()
            return
        try:
            await client.stop()
        finally:
            # A stop that was cut short leaves the sender retrying, and its sockets open.
            if isinstance(client, AIOKafkaProducer):
                await client.client.close()
                await client._sender.close()
            else:
                await client._client.close()

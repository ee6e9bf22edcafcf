"""aiokafka's clients with safe settings, and deadlines on calls that would wait for ever."""

import asyncio
import logging
import ssl
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any

from aiokafka import AIOKafkaConsumer
from aiokafka import TopicPartition as KafkaPartition
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import KafkaConnectionError, KafkaError

from streams.errors import Unreachable
from streams.log.kafka_internals import disconnect
from streams.log.protocols import PATIENCE_S, TopicPartition
from streams.settings import KafkaSettings
from streams.topic import MAX_EVENT_BYTES, Topic

MAX_BATCH_BYTES = 2 * MAX_EVENT_BYTES


@contextmanager
def _with_reason() -> Iterator[None]:
    """aiokafka logs why it could not connect, and raises an error that does not say. Move it."""
    reasons, task = [], asyncio.current_task()
    thread = threading.get_ident()

    def take(record: logging.LogRecord) -> bool:
        ours = record.thread == thread and asyncio.current_task() is task
        if ours and str(record.msg).startswith("Unable connect to "):
            reasons.append(record.getMessage().partition('": ')[2])
            return False
        return True

    logging.getLogger("aiokafka").addFilter(take)
    try:
        yield
    except KafkaConnectionError as error:
        raise OSError("; ".join(dict.fromkeys(reasons)) or str(error)) from error
    finally:
        logging.getLogger("aiokafka").removeFilter(take)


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

    def partitions_of(self, topic: Topic[Any]) -> list[KafkaPartition]:
        count = topic.partitions(self.settings.partitions)
        return [self.topic_partition((topic, partition)) for partition in range(count)]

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
            raise Unreachable(f"cannot use {where}: {error}") from error

    async def start(self, kind: type[Any], **options: Any) -> Any:
        client = kind(**self._options, **options)
        try:
            with _with_reason():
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
            await disconnect(client)

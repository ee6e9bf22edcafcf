"""aiokafka's clients with safe settings, and deadlines on calls that would wait for ever."""

import asyncio
import logging
import ssl
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any, TypeVar

from aiokafka import AIOKafkaConsumer
from aiokafka import TopicPartition as KafkaPartition
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.conn import collect_hosts, create_conn
from aiokafka.errors import (
    ClusterAuthorizationFailedError,
    GroupAuthorizationFailedError,
    InvalidTimestampError,
    KafkaConnectionError,
    KafkaError,
    KafkaTimeoutError,
    TopicAuthorizationFailedError,
)

from streams.errors import BadConfig, Unreachable
from streams.log.kafka_internals import disconnect
from streams.log.protocols import PATIENCE_S, TopicPartition
from streams.settings import KafkaSettings
from streams.topic import MAX_EVENT_BYTES, Topic

T = TypeVar("T")

MAX_BATCH_BYTES = 2 * MAX_EVENT_BYTES
REQUEST_S = 4.0
"""Well within `PATIENCE_S`: only its own time-out makes aiokafka look for another broker."""
HEAD_START_S = 0.25
"""How long one bootstrap server is tried alone."""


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
        if reasons == [""]:
            raise KafkaTimeoutError from error
        raise OSError("; ".join(dict.fromkeys(reasons)) or str(error)) from error
    finally:
        logging.getLogger("aiokafka").removeFilter(take)


def _listed(text: str) -> list[str]:
    servers = text.replace(",", " ").split()
    with suppress(ValueError):
        if servers and all(port < 2**16 for _, port, _ in collect_hosts(servers)):
            return servers
    raise BadConfig(f"kafka.bootstrap_servers: expected HOST:PORT,...; got {text!r}")


class Broker:
    def __init__(self, settings: KafkaSettings) -> None:
        self.settings = settings
        self.user = f"user {settings.sasl.username}" if settings.sasl else "this client"
        self._servers = _listed(settings.bootstrap_servers or "")
        """The one that last answered comes first."""
        self._options: dict[str, Any] = {
            "request_timeout_ms": int(REQUEST_S * 1000),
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

    def command(self, tool: str, arguments: str) -> str:
        """A command line for one of Kafka's own tools."""
        return f"kafka-{tool}.sh --bootstrap-server {','.join(self._servers)} {arguments}"

    def denied(self, right: str, kind: str, name: str) -> BadConfig:
        return BadConfig(f"kafka: {self.user} lacks the right {right} on {kind} {name}")

    @asynccontextmanager
    async def deadline(self, extra_s: float = 0) -> AsyncIterator[Callable[[], None]]:
        """Turn failure or silence into `Unreachable`. Call what this yields after progress."""
        loop = asyncio.get_running_loop()
        where = f"Kafka at {self.settings.bootstrap_servers}"
        try:
            async with asyncio.timeout(PATIENCE_S + extra_s) as timeout:
                with self.needing("Read"):
                    yield lambda: timeout.reschedule(loop.time() + PATIENCE_S)
        except TimeoutError:
            raise Unreachable(f"{where} did not answer within {PATIENCE_S:.0f} s") from None
        except InvalidTimestampError:
            raise Unreachable(f"{where} refuses events, as this machine's clock is wrong") from None
        except (KafkaError, ssl.SSLError, OSError) as error:
            raise Unreachable(f"cannot use {where}: {error}") from error

    @contextmanager
    def needing(self, right: str, topic: str = "") -> Iterator[None]:
        """A refusal is no outage, and no retry would help."""
        try:
            yield
        except GroupAuthorizationFailedError as error:
            raise self.denied("Read", "group", error.args[0]) from None
        except TopicAuthorizationFailedError as error:
            named = error.args[0] if error.args else topic
            raise self.denied(right, "topic", getattr(named, "topic", named)) from None
        except ClusterAuthorizationFailedError:
            if not topic:
                raise
            # So it answers an idempotent producer that may write to no topic at all.
            raise self.denied(right, "topic", topic) from None

    async def retrying(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Within one deadline, try again while a broker is silent or its partitions are moving."""
        async with self.deadline():
            while True:
                try:
                    return await attempt()
                except (KafkaTimeoutError, TimeoutError):
                    pass
                except KafkaError as error:
                    if not error.retriable:
                        raise
                await asyncio.sleep(0.1)

    async def start(self, kind: type[Any], **options: Any) -> Any:
        while True:
            if len(self._servers) > 1:
                await self._put_a_live_server_first()
            client = kind(bootstrap_servers=self._servers[0], **(self._options | options))
            try:
                with _with_reason():
                    await client.start()
                return client
            except BaseException as error:
                await self.stop(client)
                if not isinstance(error, KafkaTimeoutError):
                    raise

    async def _put_a_live_server_first(self) -> None:
        """A frozen one accepts connections, so aiokafka alone would wait out its time-out."""
        servers, tls = list(self._servers), self._options.get("ssl_context")

        async def greet(place: int) -> str | None:
            await asyncio.sleep(place * HEAD_START_S)
            return servers[place] if await _answers(servers[place], tls) else None

        greetings = [asyncio.create_task(greet(place)) for place in range(len(servers))]
        try:
            for greeting in asyncio.as_completed(greetings):
                if live := await greeting:
                    self._servers.sort(key=live.__ne__)
                    return
        finally:
            for greeting in greetings:
                greeting.cancel()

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


async def _answers(server: str, tls: ssl.SSLContext | None) -> bool:
    """A broker tells its versions before any login."""
    [(host, port, _)] = collect_hosts(server)
    options = {"ssl_context": tls, "security_protocol": "SSL" if tls else "PLAINTEXT"}
    try:
        (await create_conn(host, port, request_timeout_ms=REQUEST_S * 1000, **options)).close()
    except (KafkaError, OSError):
        return False
    return True


async def _stop(client: Any) -> None:
    with suppress(KafkaError):
        if isinstance(client, AIOKafkaAdminClient):
            await client.close()
            return
        try:
            await client.stop()
        finally:
            await disconnect(client)

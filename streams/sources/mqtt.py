"""Events over MQTT 5: a bridge from a broker to the log, and a way to publish to the broker.

The bridge has a session that never expires, and acknowledges a message, in order of arrival, only
once the log has it or its dead letter. So a crash repeats messages and loses none.
"""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any

import aiomqtt
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from pydantic import ValidationError

from streams.clock import now_ms
from streams.deadletters import DEAD_LETTERS, dead_letter
from streams.errors import BadConfig, BadInput, Unreachable, explain
from streams.log.protocols import PATIENCE_S, too_large
from streams.settings import MqttSettings
from streams.sources.mqtt_client import MqttClient
from streams.sources.runner import SourceContext
from streams.topic import MAX_EVENT_BYTES, ProducerBatch, Topic

NEVER_EXPIRES = 0xFFFF_FFFF
IN_FLIGHT = 1000
"""How many messages the broker may send ahead of our acknowledgements."""
SENT_AT_ONCE = 20
QUIET_S = 1.0
KEEPALIVE_S = 30


@asynccontextmanager
async def _connected(settings: MqttSettings, *, bridge: bool) -> AsyncIterator[MqttClient]:
    host, port = settings.address
    if not host:
        raise BadConfig("mqtt.host: no broker is configured")
    session = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
    if bridge:
        session.SessionExpiryInterval, session.ReceiveMaximum = NEVER_EXPIRES, IN_FLIGHT
    client = MqttClient(
        host,
        port,
        protocol=aiomqtt.ProtocolVersion.V5,
        identifier=settings.client_id if bridge else None,
        clean_start=not bridge,
        properties=session,
        username=settings.username,
        password=settings.password.get_secret_value() if settings.password else None,
        tls_context=settings.tls.context("mqtt.tls") if settings.tls else None,
        timeout=PATIENCE_S,
        keepalive=KEEPALIVE_S,
    )
    try:
        async with client:
            yield client
    except aiomqtt.MqttError as error:
        reason = error.__cause__ or error
        raise Unreachable(f"cannot use the MQTT broker at {host}:{port}: {reason}") from None


async def bridge(
    settings: MqttSettings, topics: Sequence[Topic[Any]], context: SourceContext
) -> None:
    by_name = {topic.name: topic for topic in topics}
    async with _connected(settings, bridge=True) as client:
        wanted = f"{settings.topic_prefix}#"
        if (await client.subscribe(wanted, qos=1))[0] != 1:
            raise Unreachable(f"the MQTT broker does not grant {wanted} at QoS 1")
        messages = client.messages
        waiting = asyncio.ensure_future(anext(messages))
        try:
            while True:
                batch = []
                # A time-out must not cancel the wait, which could drop a message.
                if (await asyncio.wait([waiting], timeout=QUIET_S))[0]:
                    batch.append(waiting.result())
                    batch += [await anext(messages) for _ in range(min(len(messages), IN_FLIGHT))]
                    waiting = asyncio.ensure_future(anext(messages))
                await context.deliver(*_producer_batches(batch, settings.topic_prefix, by_name))
                for message in batch:
                    client.acknowledge(message)
                if context.once and not batch:
                    return
        finally:
            waiting.cancel()
            await asyncio.gather(waiting, return_exceptions=True)


def _producer_batches(
    messages: Sequence[aiomqtt.Message], prefix: str, topics: Mapping[str, Topic[Any]]
) -> list[ProducerBatch]:
    records: dict[Topic[Any], tuple[list[bytes], list[bytes]]] = defaultdict(lambda: ([], []))
    letters = []
    for message in messages:
        if message.retain:  # the broker replays these at every subscription
            continue
        payload, path = message.payload, message.topic.value
        topic = topics.get(path.removeprefix(prefix).partition("/")[0])
        try:
            if topic is None:
                raise BadInput(f"it names no input topic; they are {', '.join(topics)}")
            key = _key(topic, payload)
        except BadInput as error:
            origin, meant_for = f"mqtt:{path[:500]}", topic.name if topic else None
            letters.append(dead_letter(origin, str(error), payload, now_ms(), meant_for))
            continue
        keys, values = records[topic]
        keys.append(key)
        values.append(payload)
    return [
        *(ProducerBatch(topic, *records[topic]) for topic in records),
        DEAD_LETTERS.encode(letters),
    ]


def _key(topic: Topic[Any], payload: bytes) -> bytes:
    if len(payload) > MAX_EVENT_BYTES:
        raise BadInput(too_large(len(payload)))
    try:
        return topic.key_of(topic.decode(payload))
    except ValidationError as error:
        raise BadInput(explain(error)) from None


async def publish(settings: MqttSettings, producer_batch: ProducerBatch) -> None:
    """Return once the broker has acknowledged every event."""
    path = settings.topic_prefix + producer_batch.topic.name
    async with _connected(settings, bridge=False) as client:
        for start in range(0, len(producer_batch), SENT_AT_ONCE):
            values = producer_batch.values[start : start + SENT_AT_ONCE]
            await asyncio.gather(*(client.publish(path, value, qos=1) for value in values))
            if client.refusals:
                reason = client.refusals[0]
                raise Unreachable(f"the MQTT broker refuses messages on {path}: {reason}")

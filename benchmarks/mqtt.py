"""The MQTT bridge against a plain aiomqtt loop that forwards one message at a time.

Both drain the same backlog of synthetic samples from one Mosquitto into one Kafka. The plain loop
checks nothing and acknowledges on receipt, so a crash would lose its messages.
"""

import argparse
import asyncio
import tempfile
from contextlib import ExitStack, aclosing
from pathlib import Path
from statistics import median
from time import perf_counter, process_time

import aiomqtt
from aiokafka import AIOKafkaProducer

from pipeline.nettest.events import SAMPLES, Sample
from streams.log.kafka import KafkaLog
from streams.settings import KafkaSettings, MqttSettings
from streams.sources.mqtt import QUIET_S, bridge, publish
from streams.sources.runner import SOURCES, SourceContext, SourceState
from testbed.services.kafka import Kafka
from testbed.services.mosquitto import Mosquitto


async def compare(mqtt, kafka, count, rounds):
    batch = SAMPLES.encode(
        Sample(source="n1", target="n2", rtt_us=2, at_ms=at_ms) for at_ms in range(count)
    )
    async with aclosing(KafkaLog(KafkaSettings(bootstrap_servers=kafka))) as log:
        await log.prepare([SAMPLES, SOURCES])

        async def ours(expected):
            context = SourceContext(log, SourceState(name="mqtt", at_ms=0), once=True)
            await bridge(mqtt, [SAMPLES], context)
            return QUIET_S  # how long it waited for more, once it had them all

        async def plain(expected):
            client = aiomqtt.Client(*mqtt.address, identifier="plain", clean_session=False)
            producer = AIOKafkaProducer(bootstrap_servers=kafka, enable_idempotence=True)
            async with producer, client:
                await client.subscribe("gridtide/#", qos=1)
                for _ in range(expected):
                    message = await anext(client.messages)
                    await producer.send_and_wait(f"gridtide.{SAMPLES.name}", message.payload)
            return 0

        results = {ours: [], plain: []}
        for drain in results:
            await drain(0)
        for _ in range(rounds):
            await publish(mqtt, batch)
            for drain, figures in results.items():
                before = len((await log.bounds(SAMPLES))[0])
                began, began_cpu = perf_counter(), process_time()
                idle_s = await drain(count)
                figures.append((perf_counter() - began - idle_s, process_time() - began_cpu))
                assert len((await log.bounds(SAMPLES))[0]) == before + count
    return [[count / median(times) for times in zip(*of, strict=True)] for of in results.values()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--messages", type=int, default=20_000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        stack.callback((kafka := Kafka(folder)).stop)
        stack.callback((mosquitto := Mosquitto(folder)).stop)
        mqtt = MqttSettings(**mosquitto.settings)
        ours, plain = asyncio.run(compare(mqtt, kafka.address, options.messages, options.rounds))
    for name, (per_s, per_cpu_s) in (("gridtide", ours), ("plain loop", plain)):
        print(f"{name:12}{per_s:8,.0f} messages a second, {per_cpu_s:8,.0f} a CPU-second")
    print(f"Ratio: {ours[0] / plain[0]:.1f} by the clock, {ours[1] / plain[1]:.1f} by CPU time")


if __name__ == "__main__":
    main()

"""An agent's own tests, sent over MQTT, for a host that nothing can drive from outside."""

import asyncio
import logging
import os
import random
import socket
from time import monotonic, sleep

from pipeline.nettest.events import SAMPLES
from pipeline.nettest.probes.sweep import HERE, Sweep
from pipeline.nettest.settings import NettestSettings
from streams.errors import GridtideError
from streams.settings import MqttSettings
from streams.sources.mqtt import publish

logger = logging.getLogger(__name__)

PARTNERS = 8
SPREAD = 0.1
"""Agents that start together wait up to this share of the interval, so that few tests collide."""


def report_over_mqtt(
    settings: NettestSettings, mqtt: MqttSettings, cluster: str, every_s: float
) -> None:
    """Test the same few peers at each interval, for as long as the parent process lives."""
    peers, parent = settings.endpoints(), os.getppid()
    partners = random.Random(socket.gethostname()).sample(peers, min(PARTNERS, len(peers)))

    async def test() -> None:
        await publish(mqtt, SAMPLES.encode(await Sweep(settings, cluster).run(partners, HERE)))

    due = monotonic() + random.uniform(0, SPREAD * every_s)
    while os.getppid() == parent:
        if monotonic() < due:
            sleep(min(1, every_s))
            continue
        due = monotonic() + every_s
        try:
            asyncio.run(test())
        except GridtideError as error:
            logger.warning("these samples were not sent: %s", error)

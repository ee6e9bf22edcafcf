"""Follow a topic."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from pipeline.app.app import App
from pipeline.app.wiring import CONSUMERS, INPUTS
from streams.log.protocols import RecordBatch, scan
from streams.topic import Topic

# In JSON a control character can only be white space.
_SPACES = bytes.maketrans(bytes(range(32)), b" " * 32)


def on_one_line(value: bytes) -> bytes:
    return value.translate(_SPACES)


async def tail(
    app: App, topic: Topic[Any], *, from_start: bool, follow: bool
) -> AsyncGenerator[RecordBatch, None]:
    if topic not in INPUTS:
        await app.catch_up(*([spec for spec in CONSUMERS if topic in spec.outputs] or CONSUMERS))
    bounds = await app.log.bounds(topic)
    for partition, held in enumerate(bounds if from_start else ()):
        async with aclosing(scan(app.log, topic, held, partition)) as fetched:
            async for records in fetched:
                yield records
    if follow:
        ends = {(topic, partition): held.stop for partition, held in enumerate(bounds)}
        async with app.log.reader(ends) as reader:
            while True:
                for records in await reader.read(5000, 5):
                    yield records

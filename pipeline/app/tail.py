"""Follow a topic."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from pipeline.app.app import App
from pipeline.app.wiring import INPUTS, ROLES
from streams.log import Chunk, scan
from streams.topic import Topic

# In JSON a control character can only be white space.
_SPACES = bytes.maketrans(bytes(range(32)), b" " * 32)


def on_one_line(value: bytes) -> bytes:
    return value.translate(_SPACES)


async def tail(
    app: App, topic: Topic[Any], *, from_start: bool, follow: bool
) -> AsyncGenerator[Chunk, None]:
    if topic not in INPUTS:
        await app.catch_up(*([role for role in ROLES if topic in role.outputs] or ROLES))
    bounds = await app.log.bounds(topic)
    for partition, held in enumerate(bounds if from_start else ()):
        async with aclosing(scan(app.log, topic, held, partition)) as chunks:
            async for chunk in chunks:
                yield chunk
    if follow:
        ends = {(topic, partition): held.stop for partition, held in enumerate(bounds)}
        async with app.log.reader(ends) as reader:
            while True:
                for chunk in await reader.read(5000, 5):
                    yield chunk

"""List what was rejected, and send it again."""

import asyncio
from collections.abc import Collection
from contextlib import suppress
from typing import Any, Literal

from pydantic import ValidationError

from pipeline.app.app import App
from pipeline.app.wiring import CONSUMERS, INPUTS
from streams.clock import now_ms
from streams.deadletters import DEAD_LETTERS, DeadLetter
from streams.errors import BadConfig, BadInput, explain
from streams.log.protocols import scan
from streams.topic import ProducerBatch


class DeadLetterBox:
    """The letters that nobody has dealt with. Each look reads only what is new on the topic."""

    def __init__(self, app: App) -> None:
        self._app = app
        self._offsets: dict[str, int] = {}
        self._closed: set[str] = set()
        self._position = 0
        self._reading = asyncio.Lock()

    async def count(self) -> int:
        async with self._reading:
            [held] = await self._app.log.bounds(DEAD_LETTERS)
            span = range(max(self._position, held.start), held.stop)
            async for records in scan(self._app.log, DEAD_LETTERS, span):
                for offset, value in zip(records.offsets, records.values, strict=True):
                    with suppress(ValidationError):
                        self._note(DEAD_LETTERS.decode(value), offset)
            self._position = held.stop
        return len(self._offsets)

    def _note(self, letter: DeadLetter, offset: int) -> None:
        """A file can be rejected afresh. An event's letter that comes again is only a repeat."""
        self._offsets.pop(letter.id, None)
        if letter.status == "rejected" and letter.id not in self._closed:
            self._offsets[letter.id] = offset
        elif letter.topic:
            self._closed.add(letter.id)

    async def letters(
        self, ids: Collection[str] = (), limit: int | None = None, offset: int = 0
    ) -> list[DeadLetter]:
        """Those with the given ids, or else a page of all, newest first."""
        await self.count()
        if unknown := [id_ for id_ in ids if id_ not in self._offsets]:
            raise BadInput(f"no dead letter has the id {unknown[0]}")
        newest = [self._offsets[id_] for id_ in ids or list(self._offsets)[::-1]]
        if not (wanted := set(newest[offset:][:limit])):
            return []
        fetched = scan(self._app.log, DEAD_LETTERS, range(min(wanted), max(wanted) + 1))
        found = [
            DEAD_LETTERS.decode(value)
            async for records in fetched
            for at, value in zip(records.offsets, records.values, strict=True)
            if at in wanted
        ]
        return found[::-1]


async def dead_letters(app: App, limit: int | None = None, offset: int = 0) -> list[dict[str, Any]]:
    await app.catch_up(*CONSUMERS)
    return [row.model_dump() for row in await DeadLetterBox(app).letters((), limit, offset)]


async def resend(app: App, ids: Collection[str], mended: bytes | None = None) -> int:
    """Publish these events again, or without ids all that can be. Return how many."""
    await app.catch_up(*CONSUMERS)
    letters = (await DeadLetterBox(app).letters(ids))[::-1]
    if mended is not None and len(ids) != 1:
        raise BadConfig("a mended event replaces exactly one dead letter; give its id")
    topics = {topic.name: topic for topic in INPUTS}
    batches, sent = [], []
    for letter in letters:
        topic = topics.get(letter.topic or "")
        if topic and (mended or not letter.truncated):
            value = mended or letter.raw()
            try:
                key = topic.key_of(topic.decode(value))
            except ValidationError as error:
                if mended:
                    raise BadInput(f"the mended event is still bad: {explain(error)}") from None
                key = b""
            batches.append(ProducerBatch(topic, [key], [value]))
            sent.append(letter)
        elif ids:
            raise BadInput(
                f"{letter.id} is not a whole input event; mend it where it came from "
                f"({letter.origin}) and load that again, which changes nothing else"
            )
    await app.log.publish(*batches)
    return await _close(app, sent, "resent")


async def dismiss(app: App, ids: Collection[str]) -> int:
    """Take these letters off the list, or without ids all. They stay on the topic."""
    await app.catch_up(*CONSUMERS)
    return await _close(app, await DeadLetterBox(app).letters(ids), "dismissed")


async def _close(
    app: App, letters: list[DeadLetter], status: Literal["resent", "dismissed"]
) -> int:
    closing = {"status": status, "at_ms": now_ms(), "payload": ""}
    await app.log.publish(DEAD_LETTERS.encode(one.model_copy(update=closing) for one in letters))
    return len(letters)

"""Input that could not be used, kept with the reason and where it came from."""

import asyncio
import base64
import hashlib
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any, Literal

from pydantic import ValidationError

from streams.clock import now_ms
from streams.errors import BadInput, NotFound, explain
from streams.log.protocols import Log, scan
from streams.topic import Event, ProducerBatch, TimeMs, Topic

KEPT_BYTES = 256 * 2**10
# Some producers put a user's whole script in their JSON, and that is not ours to keep.
SCRIPT = re.compile(rb'("script"\s*:\s*)"(?:[^"\\]|\\.)*+\\?"?')


class DeadLetter(Event):
    """A record or event that was rejected."""

    id: str
    status: Literal["rejected", "resent", "dismissed"] = "rejected"
    at_ms: TimeMs
    origin: str
    """`FILE:LINE`, or `TOPIC/PARTITION@OFFSET`."""
    reason: str
    topic: str | None = None
    """The topic that the payload was meant for, if it is an event."""
    payload: str
    encoding: Literal["utf-8", "base64"] = "utf-8"
    truncated: bool = False

    def raw(self) -> bytes:
        if self.encoding == "base64":
            return base64.b64decode(self.payload)
        return self.payload.encode()


DEAD_LETTERS = Topic[DeadLetter](
    "dead-letters", DeadLetter, ("id",), "Rejected input, with the reason and its origin."
)


def dead_letter(
    origin: str, reason: str, payload: bytes, at_ms: int, topic: str | None = None
) -> DeadLetter:
    """The same payload from the same origin always gets the same id."""
    origin = origin.encode(errors="backslashreplace").decode()
    payload = SCRIPT.sub(rb"\1null", payload)
    kept = payload[:KEPT_BYTES]
    encoding: Literal["utf-8", "base64"]
    try:
        text, encoding = kept.decode(), "utf-8"
    except UnicodeDecodeError:
        text, encoding = base64.b64encode(kept).decode(), "base64"
    return DeadLetter(
        id=hashlib.sha256(origin.encode() + b"\n" + kept).hexdigest()[:12],
        at_ms=at_ms,
        origin=origin,
        reason=reason[:2000],
        topic=topic,
        payload=text,
        encoding=encoding,
        truncated=len(payload) > KEPT_BYTES,
    )


class DeadLetterIndex:
    """The letters that nobody has dealt with. Each look reads only what is new on the topic."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._offsets: dict[str, int] = {}
        self._closed: set[str] = set()
        self._position = 0
        self._reading = asyncio.Lock()

    async def count(self) -> int:
        async with self._reading:
            [held] = await self._log.bounds(DEAD_LETTERS)
            span = range(max(self._position, held.start), held.stop)
            async for records in scan(self._log, DEAD_LETTERS, span):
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
        self, ids: Collection[str] = (), page: slice = slice(None)
    ) -> list[DeadLetter]:
        """Those with the given ids, or else a page of all, newest first."""
        await self.count()
        if unknown := [id_ for id_ in ids if id_ not in self._offsets]:
            raise NotFound(f"no dead letter has the id {unknown[0]}")
        newest = [self._offsets[id_] for id_ in ids or list(self._offsets)[::-1]]
        if not (wanted := set(newest[page])):
            return []
        fetched = scan(self._log, DEAD_LETTERS, range(min(wanted), max(wanted) + 1))
        found = [
            DEAD_LETTERS.decode(value)
            async for records in fetched
            for at, value in zip(records.offsets, records.values, strict=True)
            if at in wanted
        ]
        return found[::-1]

    async def resend(
        self,
        letters: Sequence[DeadLetter],
        inputs: Sequence[Topic[Any]],
        mended: bytes,
        *,
        insist: bool,
    ) -> int:
        """Publish those that are whole input events, or the mended one. Return how many."""
        topics = {topic.name: topic for topic in inputs}
        batches, sent = [], []
        for letter in letters:
            topic = topics.get(letter.topic or "")
            if topic and (mended or not letter.truncated):
                value = mended.strip() if mended else letter.raw()
                try:
                    key = topic.key_of(topic.decode(value))
                except ValidationError as error:
                    if mended:
                        raise BadInput(f"the mended event is still bad: {explain(error)}") from None
                    key = b""
                batches.append(ProducerBatch(topic, [key], [value]))
                sent.append(letter)
            elif insist:
                raise BadInput(
                    f"{letter.id} is not a whole input event; mend it where it came from "
                    f"({letter.origin}) and load that again, which changes nothing else"
                )
        await self._log.publish(*batches)
        return await self.close(sent, "resent")

    async def close(
        self, letters: Sequence[DeadLetter], status: Literal["resent", "dismissed"]
    ) -> int:
        """Take them off the list. They stay on the topic."""
        closing = {"status": status, "at_ms": now_ms(), "payload": ""}
        closed = (one.model_copy(update=closing) for one in letters)
        await self._log.publish(DEAD_LETTERS.encode(closed))
        return len(letters)

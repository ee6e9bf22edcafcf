"""Input that could not be used, kept with the reason and where it came from."""

import base64
import hashlib
import re
from typing import Literal

from streams.topic import Event, TimeMs, Topic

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

"""Who may ask, and how much they may send."""

import asyncio
import ipaddress
import os
import secrets
import struct
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO
from urllib.parse import urlsplit

from fastapi import HTTPException, Request
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from pipeline.app.api.operation import Operation
from pipeline.app.config.model import WebSettings
from pipeline.web.replies import refusal

MAX_BODY_BYTES = 2**20
MAX_UPLOAD_BYTES = 8 * 2**30
MAX_STREAMS = 200
# The dashboard's own files hold no data, and it needs them to ask for the token.
OPEN_PATHS = ("/", "/healthz", "/readyz")
OPEN_FOLDER = "/assets/"
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "private, no-cache",
}


@dataclass
class Guard:
    inner: ASGIApp
    settings: WebSettings
    loopback: bool

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        headers = Headers(scope=scope)
        scope["trusted"] = self._has_token(headers)
        objection = self._objection(scope, headers)
        await (refusal(*objection) if objection else self.inner)(scope, receive, send_with_headers)

    def _objection(self, scope: Scope, headers: Headers) -> tuple[int, str] | None:
        if self.loopback:
            # Any page that the operator opens can send requests to loopback, or resolve to it.
            host = headers.get("host", "")
            if not self._is_own(host):
                return 403, "the Host header does not name this server"
            if headers.get("origin", f"http://{host}") != f"http://{host}":
                return 403, "requests from another origin are refused"
        is_open = scope["path"] in OPEN_PATHS or scope["path"].startswith(OPEN_FOLDER)
        if not scope["trusted"] and not is_open:
            return 401, "send the token, as `Authorization: Bearer TOKEN`"
        return None

    def _is_own(self, host: str) -> bool:
        """Any port will do, since a tunnel may have changed it."""
        try:
            parts = urlsplit(f"//{host}")
            if parts.netloc != host or "@" in host or not parts.hostname:
                return False
            named = parts.hostname in ("localhost", self.settings.host.lower())
            return named or ipaddress.ip_address(parts.hostname).is_loopback
        except ValueError:
            return False

    def _has_token(self, headers: Headers) -> bool:
        if not (token := self.settings.token):
            return True
        scheme, _, given = headers.get("authorization", "").partition(" ")
        same = secrets.compare_digest(given.encode("latin-1"), token.get_secret_value().encode())
        return scheme.lower() == "bearer" and same


def admit(request: Request, operation: type[Operation]) -> None:
    """Whoever is past `Guard` has the token, if the site has one."""
    if operation.access == "machine":
        raise HTTPException(403, f"`{operation.command}` runs only on the site's own machine")
    guarded = operation.access == "operator" and not request.app.state.app.config.web.token
    ends = request.scope["client"], request.scope["server"]
    if guarded and _owner_of(*ends) not in (0, os.geteuid()):
        who = "the server's own user, or for whoever has web.token once that is set"
        raise HTTPException(403, f"`{operation.command}` is for {who}")


def _owner_of(client: tuple[str, int], server: tuple[str, int]) -> int | None:
    """The user whose socket is the other end of a connection over loopback."""

    def spelt(host: str, port: int, prefix: bytes) -> str:
        packed = prefix + ipaddress.ip_address(host).packed
        words = (f"{word:08X}" for (word,) in struct.iter_unpack("=I", packed))
        return f"{''.join(words)}:{port:04X}"

    for table, prefix in ("tcp", b""), ("tcp6", b""), ("tcp6", bytes(10) + b"\xff\xff"):
        ends = [spelt(*client, prefix), spelt(*server, prefix)]
        with suppress(OSError), Path("/proc/net", table).open() as sockets:
            for fields in map(str.split, sockets):
                # A socket that its owner has closed has no inode, and is listed as root's.
                if fields[1:3] == ends and fields[9] != "0":
                    return int(fields[7])
    return None


async def read_body(
    request: Request, into: BinaryIO, operation: type[Operation], most: int = MAX_BODY_BYTES
) -> BinaryIO:
    """Return the file at its start."""
    most = MAX_UPLOAD_BYTES if operation.transfer == "upload" else most
    try:
        async for piece in request.stream():
            if max(into.tell() + len(piece), int(request.headers.get("content-length", 0))) > most:
                raise HTTPException(413, f"this request may have at most {most:,} bytes")
            into.write(piece)
        into.seek(0)
    except ClientDisconnect:
        raise HTTPException(400, "the body is cut short") from None
    except OSError as error:
        raise HTTPException(503, f"the server cannot hold the body: {error.strerror}") from None
    return into


def stream_slot(request: Request) -> asyncio.Semaphore:
    """A reply that may last holds it while it does."""
    slots: asyncio.Semaphore = request.app.state.streams
    if slots.locked():
        raise HTTPException(429, f"{MAX_STREAMS} streams are open already")
    return slots

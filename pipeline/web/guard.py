"""Who may ask, and how much they may send."""

import asyncio
import ipaddress
import os
import secrets
from dataclasses import dataclass
from typing import BinaryIO
from urllib.parse import urlsplit

from fastapi import HTTPException, Request
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from pipeline.app.api.operation import Operation
from pipeline.app.config.model import WebSettings
from pipeline.site.users import user_name
from pipeline.web.peers import owner_of
from pipeline.web.replies import refusal

MAX_BODY_BYTES = 2**20
MAX_UPLOAD_BYTES = 8 * 2**30
MAX_STREAMS = 200
PROBES = ("/healthz", "/readyz")
NOT_THE_OWNER = (
    "without a token, this server answers only its own user and root, on its own machine; "
    "to let others in, set web.token, restart it, and have them send that (GRIDTIDE_TOKEN)"
)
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

    def __post_init__(self) -> None:
        self._users = {uid: user_name(uid) for uid in (0, os.geteuid())}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        headers = Headers(scope=scope)
        scope["caller"] = self._caller(scope, headers)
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
        if scope["caller"] or (path := scope["path"]) in PROBES:
            return None
        if not self.settings.token:
            return None if path == "/metrics" else (403, NOT_THE_OWNER)
        # The dashboard's own files hold no data, and it needs them to ask for the token.
        if path == "/" or path.startswith("/assets/"):
            return None
        return 401, "send the token, as `Authorization: Bearer TOKEN`"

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

    def _caller(self, scope: Scope, headers: Headers) -> str | None:
        """Who is let in: `token`, or where the site has none, the user's name."""
        if not (token := self.settings.token):
            uid = owner_of(scope["client"], scope["server"]) if scope["client"] else None
            return None if uid is None else self._users.get(uid)
        scheme, _, given = headers.get("authorization", "").partition(" ")
        same = secrets.compare_digest(given.encode("latin-1"), token.get_secret_value().encode())
        return "token" if scheme.lower() == "bearer" and same else None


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

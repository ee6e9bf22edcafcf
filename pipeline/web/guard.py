"""Who may ask, and how much they may send."""

import ipaddress
import secrets
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from pipeline.app.config.model import WebSettings
from pipeline.web.replies import refusal

MAX_BODY_BYTES = 2**20
# The dashboard's own files hold no data, and it needs them to ask for the token.
OPEN_PATHS = ("/", "/healthz", "/readyz")
OPEN_FOLDER = "/assets/"
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "private, no-cache",
}


class Guard:
    def __init__(self, inner: ASGIApp, settings: WebSettings, *, loopback: bool) -> None:
        self._inner = inner
        self._settings = settings
        self._loopback = loopback

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        headers = Headers(scope=scope)
        scope["trusted"] = self._has_token(headers)
        objection = self._objection(scope, headers)
        await (refusal(*objection) if objection else self._inner)(scope, receive, send_with_headers)

    def _objection(self, scope: Scope, headers: Headers) -> tuple[int, str] | None:
        if self._loopback:
            # Any page that the operator opens can send requests to loopback, or resolve to it.
            host = headers.get("host", "")
            if not self._is_own(host):
                return 403, "the Host header does not name this server"
            if headers.get("origin", f"http://{host}") != f"http://{host}":
                return 403, "requests from another origin are refused"
        is_open = scope["path"] in OPEN_PATHS or scope["path"].startswith(OPEN_FOLDER)
        if not scope["trusted"] and not is_open:
            return 401, "send the token, as `Authorization: Bearer TOKEN`"
        if "transfer-encoding" in headers:
            return 411, "send a Content-Length"
        if int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
            return 413, f"a request may have at most {MAX_BODY_BYTES:,} bytes"
        return None

    def _is_own(self, host: str) -> bool:
        """Any port will do, since a tunnel may have changed it."""
        try:
            parts = urlsplit(f"//{host}")
            if parts.netloc != host or "@" in host or not parts.hostname:
                return False
            named = parts.hostname in ("localhost", self._settings.host.lower())
            return named or ipaddress.ip_address(parts.hostname).is_loopback
        except ValueError:
            return False

    def _has_token(self, headers: Headers) -> bool:
        if not (token := self._settings.token):
            return True
        scheme, _, given = headers.get("authorization", "").partition(" ")
        expected = token.get_secret_value().encode()
        return scheme.lower() == "bearer" and secrets.compare_digest(
            given.encode("latin-1"), expected
        )

"""A site behind a URL. `pipeline/web/calls.py` is the other end, and describes the exchange.

urllib, because httpx alone would double what a command costs a login node.
"""

import base64
import json
import urllib.request
from collections.abc import Callable, Generator, Iterator
from functools import partial
from http.client import HTTPException
from typing import Any, BinaryIO
from urllib.error import HTTPError
from urllib.parse import quote, urlsplit

from pipeline.app.api.operation import Json, Operation
from pipeline.app.client.connection import Connection
from streams.errors import BadArgument, BadConfig, BadInput, GridtideError, Unreachable

PATIENCE_S = 15
"""A server that is still working says so every second."""
PIECE_BYTES = 2**20


class RemoteConnection(Connection):
    def __init__(self, url: str, token: str | None, note: Callable[[str], None]) -> None:
        super().__init__(note)
        self._url = (url if "://" in url else f"http://{url}").strip().rstrip("/")
        try:
            parts = urlsplit(self._url)
            usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            usable = False
        if not usable or "@" in self._url or not self._url.isascii():
            raise BadConfig("the server's address is not like http://HOST:PORT")
        self._token = token and token.strip()
        if self._token and not self._token.isprintable():
            raise BadConfig("the token holds a control character")

    def parts(
        self, operation: type[Operation], arguments: Json, file: BinaryIO | None
    ) -> Generator[Any, None, None]:
        if operation.access == "machine":
            raise BadConfig(f"`{operation.command}` runs only on the site's own machine")
        line = json.dumps(arguments).encode() + b"\n"
        body = _with_file(line, file) if file and operation.transfer == "upload" else line
        for message in self._messages(operation.command, body):
            self.timezone = message.get("timezone", self.timezone)
            for note in message.get("notes", ()):
                self.note(note)
            if progress := message.get("progress"):
                self.advance(*progress)
            if "error" in message:
                raise _error_from(message)
            if file and "file" in message:
                file.write(base64.b64decode(message["file"]))
            if "part" in message:
                yield message["part"]
            if "end" in message:
                return
        raise Unreachable(f"{self._url} broke off its answer")

    def _messages(self, command: str, body: bytes | Iterator[bytes]) -> Iterator[Json]:
        headers = {"Content-Type": "application/octet-stream"}
        request = urllib.request.Request(f"{self._url}/api/call/{quote(command)}", body, headers)
        if self._token:
            request.add_unredirected_header(
                "Authorization", f"Bearer {self._token}".encode().decode("latin-1")
            )
        try:
            with urllib.request.urlopen(request, timeout=PATIENCE_S) as reply:
                if reply.headers.get_content_type() != "application/jsonl":
                    raise BadConfig(f"{self._url} is not a gridtide server")
                yield from map(json.loads, reply)
        except HTTPError as refusal:
            with refusal:
                raise self._refused(refusal) from None
        except (OSError, HTTPException, ValueError) as error:
            reason = getattr(error, "reason", None) or error
            raise Unreachable(f"cannot use {self._url}: {reason}") from None

    def _refused(self, refusal: HTTPError) -> GridtideError:
        if refusal.code == 401:
            how = "refuses this token" if self._token else "needs its token; set GRIDTIDE_TOKEN"
            return BadConfig(f"{self._url} {how}")
        if refusal.code in (404, 405):
            return BadConfig(
                f"{self._url} is not a gridtide server, or one too old for this command"
            )
        try:
            return _error_from(json.loads(refusal.read(2**16)))
        except (OSError, ValueError, LookupError, TypeError):  # a proxy's own page
            kind = Unreachable if refusal.code >= 500 else BadConfig
            return kind(f"{self._url} answers {refusal.code} {refusal.reason}")


def _with_file(first: bytes, file: BinaryIO) -> Iterator[bytes]:
    yield first
    yield from iter(partial(file.read, PIECE_BYTES), b"")


def _error_from(fields: Json) -> GridtideError:
    kinds = [GridtideError]
    for known in kinds:
        kinds += known.__subclasses__()
    kind = next((known for known in kinds if known.__name__ == fields["kind"]), GridtideError)
    if issubclass(kind, BadArgument):
        return kind(fields["argument"], fields["reason"])
    return BadInput(fields["error"], fields["line"]) if "line" in fields else kind(fields["error"])

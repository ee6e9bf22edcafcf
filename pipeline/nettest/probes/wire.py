"""How agents and those who drive them talk.

Each side opens with a greeting: the protocol's name and a nonce. Then come frames: a length, a
signature and a JSON message. The signature covers both nonces, the sender and the frame's number,
so a frame is of no use on another connection. It proves the shared key; nothing is encrypted.
"""

import asyncio
import hmac
import os
import socket
import struct
from contextlib import closing
from itertools import count
from typing import Literal, TypeVar

from pydantic import Field, ValidationError

from pipeline.nettest.endpoints import DEFAULT_PORT, split_endpoint
from pipeline.nettest.events import BytesPerSecond, Microseconds
from pipeline.nettest.settings import MAX_SIZE_BYTES, MAX_TEST_S, MAX_TIMEOUT_S, Transport
from streams.errors import explain
from streams.topic import Event, Name

PROTOCOL = b"gridtide-nettest/1\n"
NONCE_BYTES = 16
GREETING_BYTES = len(PROTOCOL) + NONCE_BYTES
HEADER = struct.Struct("!I32s")
MAX_FRAME_BYTES = 2**20

M = TypeVar("M", bound=Event)
Test = Literal["pingpong", "stream", "bcast_reduce"]


class Refused(Exception):
    """A test cannot go on, and the network is not the reason."""


class RdmaAddress(Event):
    lid: int = Field(ge=0, lt=2**16)
    gid: str = Field(pattern=r"^[0-9a-f]{4}(:[0-9a-f]{4}){7}$")
    queue_pair: int = Field(ge=0, lt=2**24)
    mtu: int = Field(ge=1, le=5)


class ProbeRequest(Event):
    """To `lead` is to measure, to `follow` is to be the other end, and `greet` does nothing."""

    part: Literal["greet", "lead", "follow"]
    test: Test = "pingpong"
    transport: Transport = "tcp"
    size_bytes: int = Field(1, ge=1, le=MAX_SIZE_BYTES)
    duration_s: float = Field(0.1, gt=0, le=MAX_TEST_S)
    timeout_s: float = Field(5, gt=0, le=MAX_TIMEOUT_S)
    others: list[Name] = []
    """The target, or the agents that are below the receiver in the tree."""
    rdma: RdmaAddress | None = None


class ProbeReply(Event):
    error: str | None = None
    timed_out: bool = False
    rdma: RdmaAddress | None = None
    rtt_us: Microseconds | None = None
    rtt_min_us: Microseconds | None = None
    rtt_mean_us: Microseconds | None = None
    rtt_p99_us: Microseconds | None = None
    bandwidth_bytes_per_s: BytesPerSecond | None = None


class FrameSigner:
    """One side's signing and checking, without any I/O."""

    def __init__(self, key: bytes, *, calling: bool) -> None:
        self.greeting = PROTOCOL + os.urandom(NONCE_BYTES)
        self._key, self._calling = key, calling
        self._sent, self._received = count(), count()

    def handshake(self, greeting: bytes) -> None:
        if not greeting.startswith(PROTOCOL):
            raise Refused("it is not a gridtide agent of this version")
        both = self.greeting + greeting if self._calling else greeting + self.greeting
        self._key = hmac.digest(self._key, both, "sha256")

    def frame(self, message: Event) -> bytes:
        body = message.model_dump_json(exclude_defaults=True).encode()
        return HEADER.pack(len(body), self._sign(self._calling, next(self._sent), body)) + body

    def verify(self, header: bytes, body: bytes, kind: type[M]) -> M:
        expected = self._sign(not self._calling, next(self._received), body)
        if not hmac.compare_digest(HEADER.unpack(header)[1], expected):
            raise Refused("the two sides do not have the same nettest.key")
        try:
            return kind.model_validate_json(body)
        except ValidationError as error:
            raise Refused(explain(error)) from None

    def _sign(self, calling: bool, number: int, body: bytes) -> bytes:
        return hmac.digest(self._key, struct.pack("!?I", calling, number) + body, "sha256")


def _body_length(header: bytes) -> int:
    if (length := int(HEADER.unpack(header)[0])) > MAX_FRAME_BYTES:
        raise Refused(f"a message of {length:,} bytes is over the limit")
    return length


class Wire:
    """A blocking connection. Its process's alarm is what limits a wait."""

    def __init__(self, sock: socket.socket, key: bytes, *, calling: bool) -> None:
        self.sock = sock
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._signer = FrameSigner(key, calling=calling)
        sock.sendall(self._signer.greeting)
        self._signer.handshake(self._read(GREETING_BYTES))

    def send(self, message: Event) -> None:
        self.sock.sendall(self._signer.frame(message))

    def receive(self, kind: type[M]) -> M:
        header = self._read(HEADER.size)
        return self._signer.verify(header, self._read(_body_length(header)), kind)

    def _read(self, size: int) -> bytes:
        data = bytearray(size)
        fill(self.sock, memoryview(data))
        return bytes(data)


def fill(sock: socket.socket, view: memoryview) -> None:
    while (got := sock.recv_into(view, 0, socket.MSG_WAITALL)) < len(view):
        if not got:
            raise EOFError
        view = view[got:]


def address_of(endpoint: str) -> tuple[str, int]:
    host, port = split_endpoint(endpoint)
    return host, port or DEFAULT_PORT


async def ask(endpoint: str, request: ProbeRequest, key: bytes, timeout_s: float) -> ProbeReply:
    """An agent's reply, or one that says why there is none."""
    signer = FrameSigner(key, calling=True)
    try:
        async with asyncio.timeout(timeout_s):
            reader, writer = await asyncio.open_connection(*address_of(endpoint))
            with closing(writer):
                writer.write(signer.greeting)
                signer.handshake(await reader.readexactly(GREETING_BYTES))
                writer.write(signer.frame(request))
                header = await reader.readexactly(HEADER.size)
                return signer.verify(
                    header, await reader.readexactly(_body_length(header)), ProbeReply
                )
    except TimeoutError:
        return ProbeReply(error=f"{endpoint}: no answer within {timeout_s:g} s")
    except FAILURES as error:
        return ProbeReply(error=f"{endpoint}: {describe(error)}")


FAILURES = (OSError, EOFError, UnicodeError, Refused)


def describe(error: Exception) -> str:
    if isinstance(error, EOFError):
        return "it closed the connection"
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno) if error.errno > 0 else str(error.strerror)
    return str(error)

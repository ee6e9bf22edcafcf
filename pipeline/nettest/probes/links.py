"""What a test sends its messages over, once the two ends have agreed on it."""

import socket
from functools import partial
from typing import Protocol

from pipeline.nettest.probes.wire import ProbeRequest, RdmaAddress, fill
from pipeline.nettest.settings import RdmaSettings


class ProbeLink(Protocol):
    buffer: memoryview
    """One message: what is sent, and where what is received lands."""
    address: RdmaAddress | None

    def connect(self, address: RdmaAddress | None) -> None: ...

    def send(self) -> None: ...

    def receive(self) -> None:
        """Raises EOFError once the other end has finished."""

    def finish(self) -> None:
        """Tell the other end that nothing follows what was sent."""

    def close(self) -> None: ...


class TcpLink:
    address: RdmaAddress | None = None

    def __init__(self, sock: socket.socket, size_bytes: int) -> None:
        self.buffer = memoryview(bytearray(size_bytes))
        self.send = partial(sock.sendall, self.buffer)
        self.receive = partial(fill, sock, self.buffer)
        self.finish = partial(sock.shutdown, socket.SHUT_WR)

    def connect(self, address: RdmaAddress | None) -> None:
        pass

    def close(self) -> None:
        pass


def open_link(sock: socket.socket, request: ProbeRequest, settings: RdmaSettings) -> ProbeLink:
    if request.transport == "tcp":
        return TcpLink(sock, request.size_bytes)
    from pipeline.nettest.probes.rdma import RdmaLink

    return RdmaLink(sock, request.size_bytes, settings)

"""The two ends of each test.

They block, and an alarm ends them, so they need the main thread of a process that does nothing
else. That is also what keeps a measurement true: one busy thread would add milliseconds.
"""

import math
import signal
import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from statistics import fmean, median
from time import perf_counter_ns
from typing import Protocol

import numpy as np

from pipeline.nettest.figures import BCAST_REDUCE, PINGPONG, STREAM
from pipeline.nettest.probes.wire import (
    FAILURES,
    ProbeReply,
    ProbeRequest,
    RdmaAddress,
    Refused,
    Wire,
    address_of,
    describe,
    fill,
)
from pipeline.nettest.settings import RdmaSettings

WARM_UP_SHARE = 0.2
MAX_WARM_UPS = 500
MAX_REPEATS = 5000
FAN_OUT = 2


@contextmanager
def deadline(seconds: float) -> Iterator[None]:
    def expire(*_: object) -> None:
        raise TimeoutError(f"no result within {seconds:g} s")

    previous = signal.signal(signal.SIGALRM, expire)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


class ProbeLink(Protocol):
    """What a test sends its messages over, once the two ends have agreed on it."""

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


def _open_link(sock: socket.socket, request: ProbeRequest, settings: RdmaSettings) -> ProbeLink:
    if request.transport == "tcp":
        return TcpLink(sock, request.size_bytes)
    from pipeline.nettest.probes.rdma import RdmaLink

    return RdmaLink(sock, request.size_bytes, settings)


@dataclass(frozen=True)
class Prober:
    key: bytes
    rdma: RdmaSettings
    allows: Callable[[str], bool]
    """Whether an endpoint may be connected to."""

    def lead(self, request: ProbeRequest) -> ProbeReply:
        try:
            with deadline(request.duration_s + request.timeout_s), ExitStack() as stack:
                return self._lead(request, stack)
        except FAILURES as error:
            return failure(error)

    def _lead(self, request: ProbeRequest, stack: ExitStack) -> ProbeReply:
        if request.test == BCAST_REDUCE:
            return _lead_tree(self._branches(request, stack), request)
        if len(request.others) != 1:
            raise Refused("the test needs one target")
        wire, link = self._call(request.others, request, stack)
        if request.test == PINGPONG:
            return _summary(_timed((link.send, link.receive), request), 2 * request.size_bytes)
        end_ns = perf_counter_ns() + request.duration_s * 1e9
        link.send()
        while perf_counter_ns() < end_ns:
            link.send()
        link.finish()
        return wire.receive(ProbeReply)

    def follow(self, wire: Wire, request: ProbeRequest) -> None:
        with deadline(request.duration_s + request.timeout_s), ExitStack() as stack:
            below = self._branches(request, stack) if request.test == BCAST_REDUCE else []
            link = stack.enter_context(closing(_open_link(wire.sock, request, self.rdma)))
            link.connect(request.rdma)
            wire.send(ProbeReply(rdma=link.address))
            if request.test == STREAM:
                wire.send(_take_stream(link))
                return
            steps = _tree_steps(link.buffer, below) if below else []
            receive, send = link.receive, link.send
            # The leader sees a failure here as a closed link; a reply would pass for data.
            with suppress(*FAILURES):
                while True:
                    receive()
                    for step in steps:
                        step()
                    send()

    def _branches(self, request: ProbeRequest, stack: ExitStack) -> list[ProbeLink]:
        others = request.others
        width = math.ceil(len(others) / FAN_OUT) or 1
        subtrees = (others[start : start + width] for start in range(0, len(others), width))
        return [self._call(subtree, request, stack)[1] for subtree in subtrees]

    def _call(
        self, agents: Sequence[str], request: ProbeRequest, stack: ExitStack
    ) -> tuple[Wire, ProbeLink]:
        """Have the first of these agents follow, with the others below it."""
        endpoint, *below = agents
        if not self.allows(endpoint):
            raise Refused(f"{endpoint} is not among this agent's nettest.peers")
        try:
            sock = stack.enter_context(socket.create_connection(address_of(endpoint)))
            wire = Wire(sock, self.key, calling=True)
            link = stack.enter_context(closing(_open_link(sock, request, self.rdma)))
            changes = {"part": "follow", "others": below, "rdma": link.address}
            wire.send(request.model_copy(update=changes))
            if (reply := wire.receive(ProbeReply)).error:
                raise Refused(reply.error)
            link.connect(reply.rdma)
        except TimeoutError:
            raise
        except FAILURES as error:
            raise Refused(f"{endpoint}: {describe(error)}") from None
        return wire, link


def failure(error: Exception) -> ProbeReply:
    return ProbeReply(error=describe(error), timed_out=isinstance(error, TimeoutError))


def _timed(steps: Sequence[Callable[[], object]], request: ProbeRequest) -> list[int]:
    """How many nanoseconds each repeat of the steps took, after a warm-up."""
    for share, most in ((WARM_UP_SHARE, MAX_WARM_UPS), (1 - WARM_UP_SHARE, MAX_REPEATS)):
        times_ns = []
        end_ns = perf_counter_ns() + int(share * request.duration_s * 1e9)
        for _ in range(most):
            began_ns = perf_counter_ns()
            for step in steps:
                step()
            ended_ns = perf_counter_ns()
            times_ns.append(ended_ns - began_ns)
            if ended_ns > end_ns:
                break
    return times_ns


def _summary(times_ns: list[int], payload_bytes: int) -> ProbeReply:
    times_us = sorted(time / 1000 for time in times_ns)
    typical_us = median(times_us)
    return ProbeReply(
        rtt_us=typical_us,
        rtt_min_us=times_us[0],
        rtt_mean_us=fmean(times_us),
        rtt_p99_us=times_us[math.ceil(0.99 * len(times_us)) - 1],
        bandwidth_bytes_per_s=1e6 * payload_bytes / typical_us,
    )


def _take_stream(link: ProbeLink) -> ProbeReply:
    """The receiver times a stream, since a sender cannot tell delivered from buffered."""
    arrivals_ns = [perf_counter_ns()]
    with suppress(EOFError):
        while True:
            link.receive()
            arrivals_ns.append(perf_counter_ns())
    if len(warm := arrivals_ns[int(WARM_UP_SHARE * len(arrivals_ns)) :]) < 2:
        raise Refused("no whole message arrived")
    rate = 1e9 * (len(warm) - 1) * len(link.buffer) / (warm[-1] - warm[0])
    return ProbeReply(bandwidth_bytes_per_s=rate)


def _tree_steps(own: memoryview, below: Sequence[ProbeLink]) -> list[Callable[[], object]]:
    """Pass a vector down, then add to it, byte by byte, the sums that come back."""
    total = np.asarray(own)

    def scatter() -> None:
        for link in below:
            link.buffer[:] = own
            link.send()

    def gather() -> None:
        for link in below:
            link.receive()
            np.add(total, np.asarray(link.buffer), out=total)

    return [scatter, gather]


def _lead_tree(below: Sequence[ProbeLink], request: ProbeRequest) -> ProbeReply:
    agents = len(request.others) + 1
    vector = np.resize(np.arange(1, 252, dtype=np.uint8), request.size_bytes)
    total = np.empty_like(vector)
    steps = [lambda: np.copyto(total, vector), *_tree_steps(total.data, below)]
    times_ns = _timed(steps, request)
    if not np.array_equal(total, vector * np.uint8(agents % 256)):
        raise Refused("the reduce gave a wrong sum")
    return _summary(times_ns, 2 * agents * request.size_bytes)

"""The agent. Each connection gets a process of its own, which an alarm ends."""

import os
import signal
import socket
import socketserver
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

from pipeline.nettest.endpoints import is_loopback, join_endpoint, split_endpoint
from pipeline.nettest.probes.measure import Prober, deadline, failure
from pipeline.nettest.probes.wire import FAILURES, ProbeReply, ProbeRequest, Wire, describe
from pipeline.nettest.settings import NettestSettings
from streams.errors import BadConfig

HANDSHAKE_S = 3
STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)


def peer_guard(settings: NettestSettings) -> Callable[[str], bool]:
    """Whether the agent may connect to an endpoint."""
    peers = {endpoint.lower() for endpoint in settings.endpoints()}
    on_loopback = is_loopback(settings.listen)
    return lambda endpoint: (
        endpoint.lower() in peers or (on_loopback and is_loopback(split_endpoint(endpoint)[0]))
    )


class Agent(socketserver.ForkingTCPServer):
    allow_reuse_address = True
    request_queue_size = 128
    timeout = 0.25

    def __init__(self, settings: NettestSettings) -> None:
        if not settings.key and not is_loopback(settings.listen):
            raise BadConfig(
                f"nettest.key: an agent that listens on {settings.listen} needs a shared key; "
                "set GRIDTIDE_NETTEST__KEY, or `key: {file: PATH}`"
            )
        self._prober = Prober(settings.secret(), settings.rdma, peer_guard(settings))
        self._most = settings.max_connections
        self.max_children = self._most + 1  # at its own limit the base class would block
        self.address_family = socket.AF_INET6 if ":" in settings.listen else socket.AF_INET
        for message in (ProbeRequest, ProbeReply):  # once here, instead of in every child
            message.model_rebuild()
        try:
            super().__init__((settings.listen, settings.port), socketserver.BaseRequestHandler)
        except OSError as error:
            where = join_endpoint(settings.listen, settings.port)
            raise BadConfig(f"cannot listen on {where}: {describe(error)}") from None
        self.endpoint = join_endpoint(settings.listen, self.server_address[1])

    def serve(
        self, on_ready: Callable[[], None] = lambda: None, beside: Callable[[], None] | None = None
    ) -> None:
        """Until SIGTERM or Ctrl-C. `beside` runs meanwhile, in a process of its own."""
        companion = beside and (os.fork() or self._run_as_child(beside))
        stops = []
        for number in STOP_SIGNALS:  # an exception raised here could be swallowed by a fork's hooks
            signal.signal(number, lambda number, frame: stops.append(number))
        on_ready()
        while not stops:
            self.handle_request()
        for child in filter(None, [companion, *(self.active_children or ())]):
            with suppress(ProcessLookupError):
                os.kill(child, signal.SIGKILL)
        self.server_close()

    def _become_child(self) -> None:
        self.socket.close()
        for number in STOP_SIGNALS:
            signal.signal(number, signal.SIG_DFL)

    def _run_as_child(self, work: Callable[[], None]) -> NoReturn:
        self._become_child()
        work()
        os._exit(0)

    def verify_request(self, request: Any, client_address: Any) -> bool:
        self.collect_children()
        return len(self.active_children or ()) < self._most

    def finish_request(self, request: Any, client_address: Any) -> None:
        self._become_child()
        with suppress(*FAILURES), deadline(HANDSHAKE_S):
            wire = Wire(request, self._prober.key, calling=False)
            self._answer(wire)

    def _answer(self, wire: Wire) -> None:
        try:
            request = wire.receive(ProbeRequest)
            if request.part == "follow":
                self._prober.follow(wire, request)
            else:
                wire.send(self._prober.lead(request) if request.part == "lead" else ProbeReply())
        except FAILURES as error:
            wire.send(failure(error))

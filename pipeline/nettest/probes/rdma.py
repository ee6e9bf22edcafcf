"""A link of RDMA sends on a reliable connection. The TCP socket only sets it up and ends it."""

import ctypes
import os
import select
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pipeline.nettest.probes.wire import RdmaAddress, Refused
from pipeline.nettest.settings import RdmaSettings
from pipeline.site.verbs import device_names, enums
from streams.errors import Unreachable

DEPTH = 16
SEND, RECEIVE = 0, 1
POLLS_PER_PAUSE = 200
ETHERNET = 2  # IBV_LINK_LAYER_ETHERNET
IPV4_GID = "0000:0000:0000:0000:0000:ffff:"


class RdmaLink:
    def __init__(self, sock: socket.socket, size_bytes: int, settings: RdmaSettings) -> None:
        try:
            names = device_names()
        except Unreachable as error:
            raise Refused(str(error)) from None
        self._sock = sock
        self._sending = self._arrived = 0
        with _verbs_errors():
            self._context, self._port, port = _active_port(names, settings)
            self._routed = port.link_layer == ETHERNET
            self._gid_index = settings.gid_index or 0
            if self._routed and settings.gid_index is None:
                self._gid_index = _ipv4_gid(self._context, self._port, port.gid_tbl_len)
            self._create(size_bytes)
            self._mtu = int(port.active_mtu)
            gid = self._context.query_gid(self._port, self._gid_index).gid
        self.address: RdmaAddress | None = RdmaAddress(
            lid=port.lid, gid=gid, queue_pair=self._queue_pair.qp_num, mtu=self._mtu
        )

    def _create(self, size_bytes: int) -> None:
        from pyverbs.cq import CQ
        from pyverbs.mr import MR
        from pyverbs.pd import PD
        from pyverbs.qp import QP, QPCap, QPInitAttr
        from pyverbs.wr import SGE, RecvWR, SendWR

        verbs = enums()
        domain = PD(self._context)
        self._queue = CQ(self._context, 2 * DEPTH)
        # The other end gets no right to read or write this memory.
        access = verbs.ibv_access_flags.IBV_ACCESS_LOCAL_WRITE
        self._region = region = MR(domain, size_bytes, access)
        self.buffer = memoryview((ctypes.c_ubyte * size_bytes).from_address(region.buf)).cast("B")
        depths = QPCap(max_send_wr=DEPTH, max_recv_wr=DEPTH)
        reliable = verbs.ibv_qp_type.IBV_QPT_RC
        shape = QPInitAttr(qp_type=reliable, scq=self._queue, rcq=self._queue, cap=depths)
        self._queue_pair = QP(domain, shape)
        whole = [SGE(region.buf, size_bytes, region.lkey)]
        self._send = SendWR(wr_id=SEND, num_sge=1, sg=whole)
        self._receive = RecvWR(wr_id=RECEIVE, num_sge=1, sg=whole)

    def connect(self, address: RdmaAddress | None) -> None:
        from pyverbs.addr import GID, AHAttr, GlobalRoute
        from pyverbs.qp import QPAttr

        if address is None:
            raise Refused("the other end gave no RDMA address")
        with _verbs_errors():
            route = GlobalRoute(dgid=GID(address.gid), sgid_index=self._gid_index, hop_limit=64)
            state = QPAttr(port_num=self._port)
            state.ah_attr = AHAttr(
                port_num=self._port, dlid=address.lid, is_global=int(self._routed), gr=route
            )
            state.dest_qp_num, state.path_mtu = address.queue_pair, min(address.mtu, self._mtu)
            # Retry for half a second on loss, and for ever while the receiver is not ready.
            # Soft-RoCE would take a `retry_cnt` of 7 for ever, too.
            state.timeout, state.retry_cnt, state.rnr_retry, state.min_rnr_timer = 14, 6, 7, 1
            self._queue_pair.to_rts(state)
            for _ in range(DEPTH):
                self._queue_pair.post_recv(self._receive)

    def send(self) -> None:
        while self._sending == DEPTH:
            self._complete()
        self._queue_pair.post_send(self._send)
        self._sending += 1

    def receive(self) -> None:
        while not self._arrived:
            self._complete()
        self._arrived -= 1
        self._queue_pair.post_recv(self._receive)

    def finish(self) -> None:
        while self._sending:
            self._complete()
        self._sock.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        self._context.close()

    def _complete(self) -> None:
        """Spin until some work is done, or the other end has left."""
        left = False
        while True:
            for _ in range(POLLS_PER_PAUSE):
                count, completions = self._queue.poll(DEPTH)
                if count:
                    return self._count(completions)
            if left:
                raise EOFError
            left = bool(select.select([self._sock], [], [], 0)[0])
            os.sched_yield()

    def _count(self, completions: list[Any]) -> None:
        for completion in completions:
            if completion.status:
                from pyverbs.cq import cqe_status_to_str

                lost = completion.status == enums().ibv_wc_status.IBV_WC_RETRY_EXC_ERR
                reason = f"RDMA: {cqe_status_to_str(completion.status)}"
                raise TimeoutError(reason) if lost else Refused(reason)
            if completion.wr_id == SEND:
                self._sending -= 1
            else:
                self._arrived += 1


@contextmanager
def _verbs_errors() -> Iterator[None]:
    from pyverbs.pyverbs_error import PyverbsError

    try:
        yield
    except PyverbsError as error:
        raise Refused(f"RDMA: {error}") from None


def _active_port(names: list[str], settings: RdmaSettings) -> tuple[Any, int, Any]:
    from pyverbs.device import Context

    for name in [settings.device] if settings.device else names:
        context = Context(name=name)
        ports = range(1, context.query_device().phys_port_cnt + 1)
        for number in [settings.port] if settings.port else ports:
            if (port := context.query_port(number)).state == enums().ibv_port_state.IBV_PORT_ACTIVE:
                return context, number, port
        context.close()
    raise Refused("no RDMA port is active")


def _ipv4_gid(context: Any, port: int, entries: int) -> int:
    """An address has its RoCE v2 entry after its v1 entry."""
    gids = (context.query_gid(port, index).gid for index in range(min(entries, 32)))
    return max((index for index, gid in enumerate(gids) if gid.startswith(IPV4_GID)), default=0)

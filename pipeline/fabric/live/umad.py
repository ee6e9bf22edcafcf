"""Send MADs and collect their answers, through libibumad."""

import ctypes
import errno
import os
import struct
from time import monotonic, sleep
from typing import NamedTuple

from pipeline.fabric.live import mads
from pipeline.fabric.settings import Collector
from streams.errors import Unreachable

GENERAL_QKEY = 0x80010000
MAX_LOCAL_PORTS = 16
BURST_S = 0.01
"""The rate cap holds over any stretch this long."""
PERFORMANCE_WINDOW = 16
"""Performance MADs travel on a data lane, which has flow control."""
GRACE_MS = 1000
"""The kernel reports time-outs itself. This is how much longer to wait for that report."""

_ADDRESS = struct.Struct(">IIH")
_ADDRESS_AT = 20
_WORD = struct.Struct(">I")
_TRANSACTION_AT = 12  # the kernel owns the upper half of the id
_CA_PAIR = struct.Struct("20sI20sI")  # struct umad_ca_pair


class DevicePort(NamedTuple):
    """None and 0 leave the choice to libibumad."""

    device: bytes | None
    port: int


class MadAgent(NamedTuple):
    """An open port, and the id under which one management class is registered on it."""

    port: int
    id: int


def _smi_and_gsi(lib: ctypes.CDLL, asked: DevicePort) -> tuple[DevicePort, DevicePort]:
    """Where QP0 and QP1 are. A multi-plane adapter has them on different devices."""
    pair = ctypes.create_string_buffer(_CA_PAIR.size)
    find = getattr(lib, "umad_get_smi_gsi_pair_by_ca_name", None)
    if not find or find(*asked, pair, 1):  # 1: only a pair that has an SMI
        return asked, asked
    smi, smi_port, gsi, gsi_port = _CA_PAIR.unpack(pair.raw)
    return DevicePort(smi.rstrip(b"\0"), smi_port), DevicePort(gsi.rstrip(b"\0"), gsi_port)


class UmadPort:
    """The local port. It keeps few SMPs outstanding, since VL15 has no flow control."""

    def __init__(self, settings: Collector) -> None:
        try:
            self._lib = ctypes.PyDLL("libibumad.so.3")  # it keeps the GIL, which no one wants
        except OSError:
            raise Unreachable(
                "libibumad is missing: install libibumad3 (Debian) or libibumad (RHEL)"
            ) from None
        self._settings = settings
        self._lib.umad_init()
        named = settings.device.encode() if settings.device else None
        smi, gsi = _smi_and_gsi(self._lib, DevicePort(named, settings.port or 0))
        self._device = smi.device
        self._subnet = self._open(smi, mads.DIRECTED_ROUTE)
        self._performance = self._open(gsi, mads.PERFORMANCE)
        self._head = self._lib.umad_size()  # which is right only once a port is open
        self._asked = 0
        self._burst = max(1, int(settings.max_mads_per_s * BURST_S))
        self._next_burst_s = 0.0

    def _open(self, where: DevicePort, management_class: int) -> MadAgent:
        if (port := self._lib.umad_open_port(*where)) < 0:
            name = where.device.decode() if where.device else "an InfiniBand port"
            raise Unreachable(
                f"cannot open {name}: this needs an adapter in "
                "InfiniBand mode, the ib_umad module, and access to /dev/infiniband/umad*"
            )
        if (agent := self._lib.umad_register(port, management_class, 1, 0, None)) < 0:
            raise Unreachable(
                "the port takes no InfiniBand management datagrams; if it is in Ethernet mode or "
                "a virtual function, name another device, and if it is a multi-plane adapter, "
                "install a newer libibumad"
            )
        return MadAgent(port, agent)

    def guids(self) -> list[int]:
        """The GUIDs of the local device's ports."""
        guids = (ctypes.c_uint64.__ctype_be__ * MAX_LOCAL_PORTS)()
        count = self._lib.umad_get_ca_portguids(self._device, guids, MAX_LOCAL_PORTS)
        return list(filter(None, guids[: max(count, 0)]))

    def close(self) -> None:
        for agent in (self._subnet, self._performance):
            self._lib.umad_close_port(agent.port)

    def _pace(self) -> None:
        if (early_s := self._next_burst_s - monotonic()) > 0:
            sleep(early_s)
        self._next_burst_s = monotonic() + self._burst / self._settings.max_mads_per_s

    def ask(self, questions: list[mads.Question]) -> mads.Answers:
        """The questions are all SMPs, or all performance MADs."""
        count, head, first = len(questions), self._head, self._asked
        data: list[bytes | None] = [None] * count
        at_s = [0.0] * count
        outgoing, incoming = bytearray(head + mads.MAD_BYTES), bytearray(head + mads.MAD_BYTES)
        array = ctypes.c_char * len(outgoing)
        to_send, to_fill = array.from_buffer(outgoing), array.from_buffer(incoming)
        length = ctypes.c_int(mads.MAD_BYTES)
        room = ctypes.byref(length)
        send, receive = self._lib.umad_send, self._lib.umad_recv
        window, retries = self._settings.outstanding, self._settings.retries
        port, agent = self._subnet
        qp = qkey = 0
        if questions and questions[0][0] != mads.PERMISSIVE_LID:
            port, agent = self._performance
            window, qp, qkey = PERFORMANCE_WINDOW, 1, GENERAL_QKEY
        timeout_ms = max(1, round(self._settings.timeout * 1000))
        patience_ms = timeout_ms * (retries + 1) + GRACE_MS
        waiting: set[int] = set()
        silent_lids: set[int] = set()  # not asked again, since each time-out holds up the rest
        mad = memoryview(outgoing)[head:]
        sent = addressed = 0
        while sent < count or waiting:
            while sent < count and len(waiting) < window:
                if not (first + sent) % self._burst:
                    self._pace()
                lid, mad[:] = questions[sent]
                if lid in silent_lids:
                    sent += 1
                    continue
                if lid != addressed:
                    _ADDRESS.pack_into(outgoing, _ADDRESS_AT, qp, qkey, lid)
                    addressed = lid
                _WORD.pack_into(outgoing, head + _TRANSACTION_AT, (first + sent) & 0xFFFFFFFF)
                # The kernel refuses a route that leaves by a port which is down: that is silence.
                if send(port, agent, to_send, mads.MAD_BYTES, timeout_ms, retries) >= 0:
                    waiting.add(sent)
                sent += 1
            if not waiting:
                break
            length.value = mads.MAD_BYTES
            if (outcome := receive(port, to_fill, room, patience_ms)) < 0:
                if outcome != -errno.ETIMEDOUT:
                    raise Unreachable(f"the InfiniBand port failed: {os.strerror(-outcome)}")
                waiting.clear()
                continue
            row = (_WORD.unpack_from(incoming, head + _TRANSACTION_AT)[0] - first) & 0xFFFFFFFF
            if row in waiting:
                waiting.remove(row)
                if incoming[4] or incoming[7]:  # the kernel's status, in either byte order
                    silent_lids |= {questions[row][0]} - {mads.PERMISSIVE_LID}
                else:
                    refused = incoming[head + 4] & 0x7F or incoming[head + 5]
                    data[row] = b"" if refused else to_fill[head + mads.DATA :]
                    at_s[row] = monotonic()
        self._asked += count
        return mads.Answers(data, at_s, self._asked)

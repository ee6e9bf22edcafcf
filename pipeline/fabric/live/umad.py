"""Send MADs and collect their answers, through libibumad."""

import ctypes
import errno
import os
import struct
from time import monotonic, sleep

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
        self._device = settings.device.encode() if settings.device else None
        self._port = self._lib.umad_open_port(self._device, settings.port or 0)
        if self._port < 0:
            raise Unreachable(
                f"cannot open {settings.device or 'an InfiniBand port'}: this needs an adapter in "
                "InfiniBand mode, the ib_umad module, and access to /dev/infiniband/umad*"
            )
        self._subnet_agent = self._register(mads.DIRECTED_ROUTE)
        self._performance_agent = self._register(mads.PERFORMANCE)
        self._head = self._lib.umad_size()  # which is right only once a port is open
        self._asked = 0
        self._burst = max(1, int(settings.max_mads_per_s * BURST_S))
        self._next_burst_s = 0.0

    def _register(self, management_class: int) -> int:
        agent: int = self._lib.umad_register(self._port, management_class, 1, 0, None)
        if agent < 0:
            raise Unreachable(
                "the port takes no InfiniBand management datagrams; if it is in Ethernet mode or "
                "a virtual function, name another device"
            )
        return agent

    def guids(self) -> list[int]:
        """The GUIDs of the local device's ports."""
        guids = (ctypes.c_uint64.__ctype_be__ * MAX_LOCAL_PORTS)()
        count = self._lib.umad_get_ca_portguids(self._device, guids, MAX_LOCAL_PORTS)
        return list(filter(None, guids[: max(count, 0)]))

    def close(self) -> None:
        self._lib.umad_close_port(self._port)

    def _pace(self) -> None:
        if (early_s := self._next_burst_s - monotonic()) > 0:
            sleep(early_s)
        self._next_burst_s = monotonic() + self._burst / self._settings.max_mads_per_s

    def _address(self, outgoing: bytearray, lid: int) -> int:
        """Return the agent to send it by."""
        if lid == mads.PERMISSIVE_LID:
            _ADDRESS.pack_into(outgoing, _ADDRESS_AT, 0, 0, lid)
            return self._subnet_agent
        _ADDRESS.pack_into(outgoing, _ADDRESS_AT, 1, GENERAL_QKEY, lid)
        return self._performance_agent

    def ask(self, questions: list[mads.Question]) -> mads.Answers:
        count, head, port, first = len(questions), self._head, self._port, self._asked
        data: list[bytes | None] = [None] * count
        at_s = [0.0] * count
        outgoing, incoming = bytearray(head + mads.MAD_BYTES), bytearray(head + mads.MAD_BYTES)
        array = ctypes.c_char * len(outgoing)
        to_send, to_fill = array.from_buffer(outgoing), array.from_buffer(incoming)
        length = ctypes.c_int(mads.MAD_BYTES)
        room = ctypes.byref(length)
        send, receive = self._lib.umad_send, self._lib.umad_recv
        window, retries = self._settings.outstanding, self._settings.retries
        if questions and questions[0][0] != mads.PERMISSIVE_LID:
            window = PERFORMANCE_WINDOW
        timeout_ms = max(1, round(self._settings.timeout * 1000))
        patience_ms = timeout_ms * (retries + 1) + GRACE_MS
        waiting: set[int] = set()
        silent_lids: set[int] = set()  # not asked again, since each time-out holds up the rest
        mad = memoryview(outgoing)[head:]
        sent = agent = addressed = 0
        while sent < count or waiting:
            while sent < count and len(waiting) < window:
                if not (first + sent) % self._burst:
                    self._pace()
                lid, mad[:] = questions[sent]
                if lid in silent_lids:
                    sent += 1
                    continue
                if lid != addressed:
                    agent, addressed = self._address(outgoing, lid), lid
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

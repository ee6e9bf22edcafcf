"""The management datagrams that gridtide sends, all of them Gets, and the fields that it reads.

Protocol logic is an `Exchange`: a generator that yields questions and is sent the answers.
So it does no I/O, and runs the same on libibumad and in a test.
"""

import struct
from collections.abc import Generator
from typing import NamedTuple, Protocol, TypeVar

T = TypeVar("T")

MAD_BYTES = 256
DATA = 64
"""Where an attribute starts, in an SMP and in a performance MAD alike."""
DIRECTED_ROUTE, PERFORMANCE = 0x81, 0x04
GET = 0x01
PERMISSIVE_LID = 0xFFFF

NODE_DESCRIPTION, NODE_INFO, SWITCH_INFO, PORT_INFO = 0x10, 0x11, 0x12, 0x15
MELLANOX_PORT_INFO = 0xFF90
CLASS_PORT_INFO, PORT_COUNTERS, PORT_COUNTERS_EXTENDED = 0x01, 0x12, 0x1D

ADAPTER, SWITCH, ROUTER = 1, 2, 3

Question = tuple[int, bytes]
"""A destination LID and a MAD."""


class Answers(NamedTuple):
    data: list[bytes | None]
    """For each question its attribute; empty if it was refused, None if nothing came back."""
    at_s: list[float]
    """When each came, on a monotonic clock."""
    asked: int
    """How many questions the transport has sent so far."""


Exchange = Generator[list[Question], Answers, T]


class MadTransport(Protocol):
    def ask(self, questions: list[Question]) -> Answers: ...


def run_exchange(exchange: Exchange[T], transport: MadTransport) -> T:
    try:
        questions = next(exchange)
        while True:
            questions = exchange.send(transport.ask(questions))
    except StopIteration as end:
        result: T = end.value
        return result


_SMP = struct.Struct(">4s3xB8xH2xIQ4s93x63s64x")
_SMP_START = bytes([1, DIRECTED_ROUTE, 1, GET])
_PMA = struct.Struct(">4s12xH47xB190x")
_PMA_START = bytes([1, PERFORMANCE, 1, GET])


def smp(route: bytes, key: int, attribute: int, port: int = 0) -> Question:
    """Ask the node at the end of a route, which lists the ports to leave by."""
    mad = _SMP.pack(_SMP_START, len(route), attribute, port, key, b"\xff\xff\xff\xff", route)
    return PERMISSIVE_LID, mad


def pma(lid: int, attribute: int, port: int = 0) -> Question:
    return lid, _PMA.pack(_PMA_START, attribute, port)


class NodeInfo(NamedTuple):
    kind: int
    ports: int
    system_guid: int
    guid: int
    port_guid: int
    device_id: int
    port: int
    """The port by which the question came in."""
    vendor_id: int


_NODE_INFO = struct.Struct(">2xBBQQQ2xH4xI")


def node_info(data: bytes) -> NodeInfo:
    kind, ports, system, guid, port_guid, device, last = _NODE_INFO.unpack_from(data)
    return NodeInfo(kind, ports, system, guid, port_guid, device, last >> 24, last & 0xFFFFFF)


def description(data: bytes) -> str:
    return data[:64].partition(b"\0")[0].decode(errors="replace").strip()


def port_changed(switch_info: bytes) -> bool:
    """The PortStateChange bit. Only the subnet manager clears it."""
    return bool(switch_info[11] & 0x04)


def lid(port_info: bytes) -> int:
    return port_info[16] << 8 | port_info[17]


def extended_speed_fields(port_info: bytes) -> int:
    """How many of LinkSpeedExtActive and LinkSpeedExt2Active are valid, by the capability masks.

    Of a switch, only port 0 says so.
    """
    if not port_info[22] & 0x40:
        return 0
    return 2 if port_info[22] & 0x80 and port_info[60] & 0x08 else 1


def is_up(port_info: bytes) -> bool:
    """Physically up, or recovering from an error, with or without a subnet manager."""
    return port_info[33] >> 4 in (5, 6)


_WIDTHS = {1: 1, 2: 4, 4: 8, 8: 12, 16: 2}
_SPEEDS = {1: "SDR", 2: "DDR", 4: "QDR"}
_EXTENDED_SPEEDS = {1: "FDR", 2: "EDR", 4: "HDR", 8: "NDR"}


def width(port_info: bytes) -> int | None:
    return _WIDTHS.get(port_info[31])


def speed(port_info: bytes, extended_fields: int) -> str | None:
    """FDR10 passes for QDR here; only Mellanox's own attribute tells them apart."""
    if extended_fields > 1 and (second := port_info[56] >> 5 & 3):
        return "XDR" if second == 1 else None
    if extended_fields and (first := port_info[62] >> 4):
        return _EXTENDED_SPEEDS.get(first)
    return _SPEEDS.get(port_info[35] >> 4)


def may_be_fdr10(node: NodeInfo) -> bool:
    """ConnectX-3 and SwitchX brought it; older devices do not know the attribute."""
    newer = 0x1003 <= node.device_id < 0x1100 or node.device_id >= 0xC738
    return newer and node.vendor_id in (0x0002C9, 0x00119F)


def is_fdr10(mellanox_port_info: bytes) -> bool:
    return bool(mellanox_port_info[15] & 1)

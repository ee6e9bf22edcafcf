"""A transport that answers MADs itself, for what ibsim cannot show.

That is M_Keys, the newest speeds, 32-bit data counters, 64-bit error counters and a clock.
"""

import struct
from collections import Counter, defaultdict

from pipeline.fabric.live.mads import Answers

# Each counter's offset and width in bits in PortCounters, and its offset in PortCountersExtended.
COUNTERS = {
    "symbol_errors": (32, 16, 576),
    "link_recoveries": (48, 8, 640),
    "link_downs": (56, 8, 704),
    "receive_errors": (64, 16, 768),
    "remote_physical_errors": (80, 16, 832),
    "relay_errors": (96, 16, 896),
    "send_discards": (112, 16, 960),
    "send_constraint_errors": (128, 8, 1024),
    "receive_constraint_errors": (136, 8, 1088),
    "link_integrity_errors": (152, 4, 1152),
    "buffer_overruns": (156, 4, 1216),
    "vl15_drops": (176, 16, 1280),
    "sent_words": (192, 32, 64),
    "received_words": (224, 32, 128),
    "wait_ticks": (320, 32, 1344),
}
# LinkSpeedActive, LinkSpeedExtActive and LinkSpeedExt2Active, as in rdma-core's libibmad/dump.c.
SPEEDS = {
    "SDR": (1, 0, 0),
    "DDR": (2, 0, 0),
    "QDR": (4, 0, 0),
    "FDR10": (4, 0, 0),
    "FDR": (4, 1, 0),
    "EDR": (4, 2, 0),
    "HDR": (4, 4, 0),
    "NDR": (4, 8, 0),
    "XDR": (4, 0, 1),
}


def bits(*fields):
    """An attribute, from the offset, width and value of each field."""
    packed = sum(min(value, 2**width - 1) << (1536 - at - width) for at, width, value in fields)
    return packed.to_bytes(192)


class FakeFabric:
    def __init__(self, cabling):
        self.cabling = cabling
        self.lids = {name: lid for lid, name in enumerate(cabling.guids, 1)}
        self.speed = "EDR"
        self.reserved_bits = 0
        """What a device from before XDR has in the place of LinkSpeedExt2Active."""
        self.keys = {}
        self.silent = set()
        self.hinted = set()
        self.counters = defaultdict(Counter)
        self.wide_data, self.wide_errors = True, False
        self.now_s = 0.0
        self.asked = 0
        self.timeouts = 0
        self.wrong_keys = 0

    def unplug(self, name, port):
        far, far_port = self.cabling.cables[name].pop(port)
        del self.cabling.cables[far][far_port]
        self.hinted |= {name, far}
        return far, far_port

    def plug(self, one, other):
        self.cabling.cables[one[0]][one[1]], self.cabling.cables[other[0]][other[1]] = other, one
        self.hinted |= {one[0], other[0]}

    def ask(self, questions):
        assert all(len(mad) == 256 and mad[3] == 0x01 for _, mad in questions), "only Get is sent"
        data = [self._smp(mad) if mad[1] == 0x81 else self._pma(lid, mad) for lid, mad in questions]
        self.asked += len(data)
        self.timeouts += data.count(None)
        return Answers(data, [self.now_s] * len(data), self.asked)

    def _smp(self, mad):
        cabling = self.cabling
        name, entry = next(iter(cabling.guids)), 1
        for hop, port in enumerate(mad[129 : 129 + mad[7]]):
            if port not in cabling.cables[name] or (hop and not cabling.is_switch(name)):
                return None
            name, entry = cabling.cables[name][port]
            if name in self.silent:
                return None
        attribute, port, key = struct.unpack_from(">H2xIQ", mad, 16)
        if key != self.keys.get(name, key):
            self.wrong_keys += 1
            return None
        guid, switch = cabling.guids[name], cabling.is_switch(name)
        speed, extended, second = SPEEDS[self.speed]
        up = port in cabling.cables[name]
        match attribute:
            case 0x10:
                return name.encode().ljust(192, b"\0")
            case 0x11:
                kind = (16, 8, 2 if switch else 1), (24, 8, cabling.ports[name])
                guids = (96, 64, guid), (160, 64, guid if switch else guid + entry)
                return bits(*kind, *guids, (240, 16, 0xCB20), (288, 8, entry), (296, 24, 0x2C9))
            case 0x12:
                return bits((93, 1, name in self.hinted))
            case 0x15:
                own = (0, 64, key), (128, 16, self.lids[name]), (160, 32, 3 << 14)
                link = (248, 8, 2), (264, 4, 5 if up else 2), (280, 4, speed)
                xdr = (480, 16, second << 11), (449, 2, second or self.reserved_bits)
                return bits(*own, *link, (496, 4, extended), *xdr)
            case 0xFF90:
                return bits((120, 8, self.speed == "FDR10"))

    def _pma(self, lid, mad):
        name = next(name for name in self.lids if self.lids[name] == lid)
        if name in self.silent:
            return None
        values = [(self.counters[name, mad[65]][counter], *at) for counter, at in COUNTERS.items()]
        match mad[17]:
            case 0x01:
                return bits((16, 16, self.wide_data << 9), (32, 27, self.wide_errors << 1))
            case 0x12:
                return bits(*((at, width, value) for value, at, width, _ in values))
            case 0x1D if self.wide_data:
                kept = (one for one in values if self.wide_errors or one[3] < 576)
                return bits(*((at, 64, value) for value, _, _, at in kept))
        return b""

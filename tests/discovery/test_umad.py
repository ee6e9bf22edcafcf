"""Opening the local port, on a fake of libibumad, since ibsim has no multi-plane adapter."""

import ctypes
import errno
import struct
from contextlib import closing

import pytest

from pipeline.fabric.live import mads
from pipeline.fabric.live.umad import UmadPort
from pipeline.fabric.settings import Collector
from streams.errors import Unreachable
from tests.discovery.fake import FakeFabric

HEAD = 64
QPS = {b"smi0": 0, b"mlx5_0": 1}


class OldLibrary:
    """The calls of rdma-core's libibumad/umad.h, on a host whose devices each have one QP."""

    def __init__(self, fabric):
        self.fabric = fabric
        self.opened, self.closed, self.answers = [], [], {}

    def umad_init(self):
        return 0

    def umad_size(self):
        return HEAD

    def umad_open_port(self, device, port):
        if (device := device or b"mlx5_0") not in QPS:
            return -errno.ENODEV
        self.opened.append((device, port))
        return len(self.opened) - 1

    def umad_close_port(self, port):
        self.closed.append(port)

    def umad_register(self, port, management_class, *_):
        has_qp = QPS[self.opened[port][0]] == (management_class != 0x81)
        return 0 if has_qp else -errno.EPERM

    def umad_send(self, port, agent, umad, *_):
        qp, _, lid = struct.unpack_from(">IIH", umad, 20)
        if qp != QPS[self.opened[port][0]]:
            return -errno.EINVAL
        [data] = self.fabric.ask([(lid, umad[HEAD:])]).data
        self.answers.setdefault(port, []).append(umad[: HEAD + 64] + data)
        return 0

    def umad_recv(self, port, umad, *_):
        if not self.answers.get(port):
            return -errno.ETIMEDOUT
        umad[:] = self.answers[port].pop(0)
        return 0


class Library(OldLibrary):
    def umad_get_smi_gsi_pair_by_ca_name(self, device, port, pair, enforce_smi):
        if device and device not in QPS:
            return -errno.ENODEV
        struct.pack_into("20sI20sI", pair, 0, b"smi0", 2, b"mlx5_0", 1)
        return 0


@pytest.mark.parametrize("device", [None, "mlx5_0", "smi0"])
def test_a_multi_plane_adapter_is_asked_through_both_of_its_devices(monkeypatch, cabling, device):
    library = Library(FakeFabric(cabling))
    monkeypatch.setattr(ctypes, "PyDLL", lambda name: library)
    with closing(UmadPort(Collector(device=device))) as port:
        [description] = port.ask([mads.smp(b"\x01", 0, mads.NODE_DESCRIPTION)]).data
        [capabilities] = port.ask([mads.pma(1, mads.CLASS_PORT_INFO)]).data
    assert (mads.description(description), capabilities[2]) == ("leaf1", 2)
    assert (library.opened, library.closed) == ([(b"smi0", 2), (b"mlx5_0", 1)], [0, 1])


@pytest.mark.parametrize(
    ("library", "device", "reason"),
    [(OldLibrary, None, "a newer libibumad"), (Library, "mlx5_9", "cannot open mlx5_9")],
)
def test_a_port_that_cannot_serve_is_refused_with_the_cause(monkeypatch, library, device, reason):
    monkeypatch.setattr(ctypes, "PyDLL", lambda name: library(None))
    with pytest.raises(Unreachable, match=reason):
        UmadPort(Collector(device=device))

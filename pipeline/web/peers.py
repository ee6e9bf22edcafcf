"""Who owns the other end of a connection over loopback, as Linux's sock_diag(7) tells it."""

import ipaddress
import socket
import struct

NETLINK_SOCK_DIAG, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST = 4, 20, 1
ANY = 0xFFFF_FFFF

_HEADER = struct.Struct("=IHH8x")  # nlmsghdr: length, type, flags
_ENDS = struct.Struct("!HH16s16s")  # the start of inet_diag_sockid: ports, then addresses
_REQUEST = struct.Struct(f"=BB2xI{_ENDS.size}s4xII")  # inet_diag_req_v2
_REPLY = struct.Struct("=4x4s56xII")  # inet_diag_msg: the ports, the owner and the inode

Address = tuple[str, int]


def owner_of(client: Address, server: Address) -> int | None:
    """None if it is not known. This is one look-up, however many sockets the machine has."""
    (near, near_port), (far, far_port) = client, server
    try:
        hosts = [ipaddress.ip_address(host) for host in (near, far)]
        ends = _ENDS.pack(near_port, far_port, *(host.packed for host in hosts))
        # The kernel itself matches IPv4 addresses with their mapped forms.
        family = socket.AF_INET if hosts[0].version == 4 else socket.AF_INET6
        request = _REQUEST.pack(family, socket.IPPROTO_TCP, ANY, ends, ANY, ANY)
        header = _HEADER.pack(_HEADER.size + len(request), SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST)
        with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, NETLINK_SOCK_DIAG) as kernel:
            kernel.send(header + request)
            reply = kernel.recv(8192, socket.MSG_DONTWAIT)
    except (OSError, ValueError, AttributeError):  # the last where there is no netlink
        return None
    if _HEADER.unpack_from(reply)[1] != SOCK_DIAG_BY_FAMILY:
        return None
    ports, uid, inode = _REPLY.unpack_from(reply, _HEADER.size)
    # A closed socket has no inode and may pass for root's. For one that is gone, the kernel
    # answers with whatever listens on its port.
    return int(uid) if inode and ports == ends[:4] else None

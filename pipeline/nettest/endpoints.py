"""Endpoints, written `HOST`, `HOST:PORT` or `[IPv6]:PORT`."""

import ipaddress
import re
from collections.abc import Iterable

from pipeline.site.hostlists import expand_hosts

DEFAULT_PORT = 7471

_WITH_PORT = re.compile(r"(?:\[([^\]]*:[^\]]*)\]|([^:]+))(?::(\d{1,5}))?", re.ASCII)


def split_endpoint(endpoint: str) -> tuple[str, int | None]:
    if not (match := _WITH_PORT.fullmatch(endpoint)):
        return endpoint, None  # a bare IPv6 address
    return match[1] or match[2], int(match[3]) if match[3] else None


def join_endpoint(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def expand_endpoints(lists: Iterable[str], default_port: int) -> list[str]:
    """The distinct endpoints of lists such as `n[01-04]`, `n05:7000` and `[::1]:7000`."""
    endpoints = []
    for text in lists:
        hosts, port = split_endpoint(text.strip())
        if port is not None and not 0 < port < 65_536:
            raise ValueError(f"{text!r} has no valid port")
        try:
            names = [str(ipaddress.IPv6Address(hosts))] if ":" in hosts else expand_hosts(hosts)
        except ipaddress.AddressValueError:
            names = []
        if not names or max(map(len, names)) > 240:
            raise ValueError(f"{text[:80]!r} is not an endpoint; write it like n01:{DEFAULT_PORT}")
        endpoints += [join_endpoint(name, port or default_port) for name in names]
    return list(dict.fromkeys(endpoints))


def is_loopback(host: str) -> bool:
    """No name is looked up, since its answer could change before it is used."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"

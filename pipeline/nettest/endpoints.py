"""Endpoints, written `HOST`, `HOST:PORT` or `[IPv6]:PORT`."""

import re

_WITH_PORT = re.compile(r"(?:\[([^\]]*:[^\]]*)\]|([^:]+))(?::(\d{1,5}))?", re.ASCII)


def split_endpoint(endpoint: str) -> tuple[str, int | None]:
    if not (match := _WITH_PORT.fullmatch(endpoint)):
        return endpoint, None  # a bare IPv6 address
    return match[1] or match[2], int(match[3]) if match[3] else None


def join_endpoint(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def natural_order(name: str | None) -> list[str]:
    """A sort key that puts n2 before n10."""
    parts = re.split(r"(\d+)", name or "")
    return [part.zfill(20) if part.isdigit() else part for part in parts]

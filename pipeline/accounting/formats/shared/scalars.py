"""Single values, for formats that must compare or choose before the normaliser reads them."""

from collections.abc import Collection

from pipeline.site.hostlists import fold_hosts
from pipeline.site.slurm import amount

FOLD_FROM_HOSTS = 200
"""Folding a list is slow, and only a long one needs it to fit the job record."""


def positive(text: str | None) -> float | None:
    try:
        number = float(text or 0)
    except ValueError:
        return None
    return number if 0 < number < 2**63 else None


def clock_s(text: str | None) -> float | None:
    """From seconds or `H:M:S`."""
    parts = (text or "").split(":")[-3:]
    return sum((positive(part) or 0) * 60**at for at, part in enumerate(reversed(parts))) or None


def size_bytes(text: str | None) -> int | None:
    """From `15240kb` or `1.5G`, in powers of 1024."""
    size = amount(text.rstrip("bB")) if text else None
    return size if size and size < 2**63 else None


def host_list(names: Collection[str]) -> str:
    return fold_hosts(names) if len(names) >= FOLD_FROM_HOSTS else ",".join(names)

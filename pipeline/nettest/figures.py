"""Round trips and bandwidths, as people read them."""

from collections.abc import Sequence


def format_time(microseconds: float) -> str:
    return _scaled(microseconds, ("µs", "ms", "s"))


def format_rate(bytes_per_s: float) -> str:
    return _scaled(bytes_per_s, ("B/s", "kB/s", "MB/s", "GB/s", "TB/s"))


def significant(value: float, digits: int = 3) -> float:
    return float(f"{value:.{digits}g}")


def _scaled(value: float, units: Sequence[str]) -> str:
    for unit in units[:-1]:
        if significant(value) < 1000:
            return f"{significant(value):g} {unit}"
        value /= 1000
    return f"{significant(value):g} {units[-1]}"

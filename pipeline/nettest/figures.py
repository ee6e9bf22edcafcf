"""The names of the tests, and their figures as people read them."""

from collections.abc import Sequence

OWN_TOOL = "gridtide"
PINGPONG = "pingpong"
STREAM = "stream"
BCAST_REDUCE = "bcast_reduce"
GREETING = "greeting"
"""The test that an agent fails by not answering."""
BULK_BYTES = 64 * 2**10
"""A ping-pong of this size or more is judged as bandwidth, and a smaller one as latency."""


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

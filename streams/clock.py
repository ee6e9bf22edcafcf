"""The wall clock. Producers and workers read it; consumers get the time with their batch."""

import time


def now_ms() -> int:
    return time.time_ns() // 1_000_000

"""The wall clock, which consumers never read; the days of a time zone; and deadlines."""

import heapq
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from functools import lru_cache
from time import time_ns
from typing import Generic, TypeVar
from zoneinfo import ZoneInfo

HOUR_MS = 3_600_000
DAY_MS = 86_400_000
SKEW_MS = 60_000
"""How far the clocks of two workers may differ without the site's time being set back."""
LATEST_MS = 7_258_118_400_000  # 2200-01-01


def now_ms() -> int:
    return time_ns() // 1_000_000


ONE_DAY = timedelta(days=1)


def day_of(at_ms: int, zone: str) -> date:
    return datetime.fromtimestamp(at_ms // 1000, ZoneInfo(zone)).date()


@lru_cache(maxsize=8192)
def midnight_ms(day: date, zone: str) -> int:
    """When a day begins, also where the clocks skip or repeat midnight."""
    return round(datetime.combine(day, time(), ZoneInfo(zone)).timestamp()) * 1000


def next_month(day: date) -> date:
    return (day.replace(day=1) + 31 * ONE_DAY).replace(day=1)


K = TypeVar("K", str, tuple[str, str])


class Deadlines(Generic[K]):
    def __init__(self) -> None:
        self._due: dict[K, int] = {}
        self._heap: list[tuple[int, K]] = []

    def set(self, key: K, due_ms: int | None) -> None:
        if due_ms is None:
            self._due.pop(key, None)
        elif self._due.get(key) != due_ms:
            self._due[key] = due_ms
            heapq.heappush(self._heap, (due_ms, key))
        if len(self._heap) > 2 * len(self._due) + 64:
            self._heap = sorted((due_ms, key) for key, due_ms in self._due.items())

    @property
    def next_ms(self) -> int | None:
        while self._heap and self._due.get(self._heap[0][1]) != self._heap[0][0]:
            heapq.heappop(self._heap)
        return self._heap[0][0] if self._heap else None

    def take_due(self, now_ms: int) -> Iterator[K]:
        while (due_ms := self.next_ms) is not None and due_ms <= now_ms:
            _, key = heapq.heappop(self._heap)
            del self._due[key]
            yield key

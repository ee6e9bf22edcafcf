"""The days of a time zone."""

from datetime import date, datetime, time, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

ONE_DAY = timedelta(days=1)


def day_of(at_ms: int, zone: str) -> date:
    return datetime.fromtimestamp(at_ms // 1000, ZoneInfo(zone)).date()


@lru_cache(maxsize=8192)
def midnight_ms(day: date, zone: str) -> int:
    """When a day begins, also where the clocks skip or repeat midnight."""
    return round(datetime.combine(day, time(), ZoneInfo(zone)).timestamp()) * 1000


def next_month(day: date) -> date:
    return (day.replace(day=1) + 31 * ONE_DAY).replace(day=1)

"""Sizes, durations and moments, as people type and read them."""

import re
from datetime import datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

from streams.clock import LATEST_MS

MAX_BYTES = 2**53
MAX_DURATION_S = 10 * 366 * 86_400

_SIZE = re.compile(r"(\d{1,20}(?:\.\d{1,20})?) *(?:([kmgtp])(i?)(b?)|b?)", re.IGNORECASE)
_DURATION_PART = re.compile(r"(\d{1,12}(?:\.\d{1,9})?) *(w|d|h|min|m|s) *", re.IGNORECASE)
_CLOCK = re.compile(r"(?:(\d{1,6})-)?(\d{1,6}):([0-5]\d):([0-5]\d)")
_SECONDS = {"w": 604_800, "d": 86_400, "h": 3600, "min": 60, "m": 60, "s": 1}


def parse_size(text: str) -> int:
    """Bytes. `GB` is decimal; `GiB` is binary, and so is a bare `G`, as in Slurm."""
    if not (match := _SIZE.fullmatch(text.strip())):
        raise ValueError(f"{text!r} is not a size; write it like 512MiB, 256GiB or 1TB")
    number, prefix, binary, byte = match.groups()
    power = "kmgtp".index(prefix.lower()) + 1 if prefix else 0
    return int(Decimal(number) * (1000 if byte and not binary else 1024) ** power)


def parse_duration(text: str) -> float:
    """Seconds, from `90`, `15m`, `1h30m`, `2d` or `1-12:00:00`."""
    text = text.strip()
    if clock := _CLOCK.fullmatch(text):
        days, hours, minutes, seconds = (int(part or 0) for part in clock.groups())
        return ((days * 24 + hours) * 60 + minutes) * 60 + seconds
    spelt = f"{text}s" if text.replace(".", "", 1).isdigit() else text
    if not spelt or _DURATION_PART.sub("", spelt):
        raise ValueError(f"{text!r} is not a duration; write it like 90s, 15m, 2h or 1-12:00:00")
    return sum(float(n) * _SECONDS[unit.lower()] for n, unit in _DURATION_PART.findall(spelt))


def parse_moment(text: str, zone: str, now_ms: int) -> int:
    """Epoch milliseconds, from an ISO month, day or time, `now`, or an age like `2h ago`.

    A moment beyond those that an event can carry is moved to the nearest of them.
    """
    return min(max(_moment(text.strip(), zone, now_ms), 0), LATEST_MS - 1)


def _moment(text: str, zone: str, now_ms: int) -> int:
    if text.lower() == "now":
        return now_ms
    if text.lower().endswith(" ago"):
        return now_ms - round(parse_duration(text[:-4]) * 1000)
    if re.fullmatch(r"\d{13}", text):
        return int(text)
    try:
        moment = datetime.fromisoformat(f"{text}-01" if re.fullmatch(r"\d{4}-\d\d", text) else text)
    except ValueError:
        raise ValueError(
            f"{text!r} is not a time; write it like 2026-03-01, 2026-03-01T14:30 or '2h ago'"
        ) from None
    return round(moment.replace(tzinfo=moment.tzinfo or ZoneInfo(zone)).timestamp() * 1000)


def format_size(size: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB", "TiB"):
        if abs(size) < 1024:
            return f"{round(size, 1):g} {unit}"
        size /= 1024
    return f"{round(size, 1):g} PiB"


def format_duration(seconds: float) -> str:
    for unit, size in (("d", 86_400), ("h", 3600), ("min", 60)):
        if abs(seconds) >= 2 * size:
            return f"{round(seconds / size, 1):g} {unit}"
    return f"{round(seconds, 1):g} s"


def format_moment(at_ms: int, zone: str) -> str:
    return f"{datetime.fromtimestamp(at_ms / 1000, ZoneInfo(zone)):%Y-%m-%d %H:%M:%S}"


def check_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{name!r} is not a time zone; write it like Europe/London") from None
    return name

"""Absolute and relative times. A time with no zone is in UTC, whatever the machine's zone."""

import math
import re
from datetime import datetime, timedelta, timezone

from pipeline.classad.values import ERROR, AbsTime, Record, RelTime, Value

_ABSOLUTE = re.compile(
    r"\D*(\d{4})" + r"(?:\D*?(\d\d))?" * 5 + r"\s*(?:[zZ]|([-+])(\d\d):?(\d\d))?\s*", re.ASCII
)
_CLOCK = re.compile(r"(?:(\d+)\+)?(?:(?:(\d+):)?(\d+):)?(\d+(?:\.\d*)?)")
_UNITS = re.compile(r"(?:(\d+)d)?(?:(\d+)h)?(?:(\d+)m)?(?:(\d+(?:\.\d*)?)s?)?")
_FIELDS = ("year", "month", "day", "hours", "minutes", "seconds")
_MAX_TIME_CHARS = 64
_LAST_SECOND = 253_402_000_000
_FIRST_SECOND = -62_135_000_000


def _absolute(seconds: float, offset_s: float) -> Value:
    if _FIRST_SECOND < seconds < _LAST_SECOND and abs(offset_s) < 86_400:
        return AbsTime(int(seconds), int(offset_s))
    return ERROR


def _relative(seconds: float) -> Value:
    return RelTime(float(seconds)) if math.isfinite(seconds) else ERROR


def _from_fields(fields: list[int], offset_s: int) -> Value:
    year, month, day, hour, minute, second = fields
    zone = timezone(timedelta(seconds=offset_s))
    moment = datetime(year, month, day, hour, minute, second, tzinfo=zone)
    return _absolute(moment.timestamp(), offset_s)


def _moment(time: AbsTime) -> datetime:
    return datetime.fromtimestamp(time.seconds, timezone(timedelta(seconds=time.offset_s)))


def abs_time(when: Value, offset_s: Value = None) -> Value:
    if isinstance(when, str):
        if not (found := _ABSOLUTE.fullmatch(when[:_MAX_TIME_CHARS])):
            return ERROR
        *fields, sign, hours, minutes = found.groups()
        own_s = int(sign + "1") * (3600 * int(hours) + 60 * int(minutes)) if sign else 0
        when = _from_fields([int(field or at < 3) for at, field in enumerate(fields)], own_s)
    if isinstance(when, AbsTime):
        return when if offset_s is None else _absolute(when.seconds, offset_s)
    return _absolute(when, offset_s or 0) if type(when) in (int, float) else ERROR


def rel_time(span: Value) -> Value:
    if isinstance(span, str):
        text = span.replace(" ", "").lower()
        unsigned = text.removeprefix("-")[:_MAX_TIME_CHARS]
        if not (found := _CLOCK.fullmatch(unsigned) or _UNITS.fullmatch(unsigned)):
            return ERROR
        days, hours, minutes, seconds = (float(field or 0) for field in found.groups())
        span = (((days * 24 + hours) * 60 + minutes) * 60 + seconds) * (-1 if "-" in text else 1)
    if isinstance(span, AbsTime | RelTime):
        span = span.seconds
    return _relative(span) if type(span) in (int, float) else ERROR


def _split(seconds: float) -> tuple[int, int, int, float]:
    minutes, seconds = divmod(abs(seconds), 60)
    hours, minutes = divmod(int(minutes), 60)
    return *divmod(hours, 24), minutes, seconds


def interval(seconds: float) -> str:
    """Days+hours:minutes:seconds, without the leading zeros."""
    days, hours, minutes, rest = _split(seconds)
    text = f"{days}+{hours:02}:{minutes:02}:{int(rest):02}".lstrip("0+:") or "0"
    return "-" * (seconds <= -1) + text


def time_text(time: AbsTime | RelTime) -> str:
    return _moment(time).isoformat() if isinstance(time, AbsTime) else interval(time.seconds)


def split_time(time: Value) -> Value:
    if isinstance(time, RelTime):
        parts = _split(time.seconds)
        signed = [-part if time.seconds < 0 else part for part in parts]
        return Record(dict(zip(("days", *_FIELDS[3:]), signed, strict=True), type="RelativeTime"))
    if not isinstance(time, AbsTime):
        return ERROR
    fields = zip(_FIELDS, _moment(time).timetuple(), strict=False)
    return Record(dict(fields, offset=time.offset_s, type="AbsoluteTime"))


def format_time(time: Value, layout: str = "%c") -> Value:
    if isinstance(time, Record):
        fields = [time.attributes.get(name, 0) for name in _FIELDS]
        time = _from_fields(fields, time.attributes.get("offset", 0))
    time = abs_time(time) if type(time) is int else time
    if not isinstance(time, AbsTime) or not isinstance(layout, str):
        return ERROR
    # The C library would answer %s in the machine's zone, and pad to any width it is given.
    return re.sub(
        r"%[a-zA-Z%]",
        lambda code: str(time.seconds) if code[0] == "%s" else _moment(time).strftime(code[0]),
        layout,
    )


def time_arithmetic(symbol: str, left: Value, right: Value) -> Value:
    match left, symbol, right:
        case AbsTime(), "-", AbsTime():
            return _relative(left.seconds - right.seconds)
        case AbsTime(), "+" | "-", RelTime():
            shift = int(right.seconds) if symbol == "+" else -int(right.seconds)
            return _absolute(left.seconds + shift, left.offset_s)
        case (RelTime(), "+", AbsTime()) | (int() | float(), "*", RelTime()):
            return time_arithmetic(symbol, right, left)
        case RelTime(), "+" | "-", RelTime():
            return _relative(left.seconds + (right.seconds if symbol == "+" else -right.seconds))
        case RelTime(), "*", int() | float():
            return _relative(left.seconds * right)
        case RelTime(), "/", int() | float() if right:
            return _relative(left.seconds / right)
    return ERROR

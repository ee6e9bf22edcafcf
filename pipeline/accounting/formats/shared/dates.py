"""Dates as people, `strftime` and spreadsheets write them, without the time of day."""

import re
from collections.abc import Collection
from contextlib import suppress
from datetime import date

_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
_MONTH_NUMBERS = {"sept": 9} | {
    word: number for number, name in enumerate(_MONTHS, 1) for word in (name, name[:3])
}
_WEEKDAY = re.compile(r"\b(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(?:st|nd|rd|th)\b")
_ORDERS = ("dmy", "mdy", "ymd")


def read_dates(texts: Collection[str]) -> dict[str, date]:
    """The dates that are beyond doubt. 01/02/27 is, if the others show the order of the parts."""
    readings = {text: found for text in texts if (found := _readings(text))}
    numeric = [found for found in readings.values() if "any" not in found]
    orders = [order for order in _ORDERS if all(order in found for found in numeric)]
    if numeric and not any("-" in text for text in readings):
        orders = _without_rare_order(orders, numeric)
    dates = {}
    for text, found in readings.items():
        possible = {found[order] for order in ("any", *orders) if order in found}
        if len(possible) == 1:
            dates[text] = possible.pop()
    return dates


def _without_rare_order(orders: list[str], readings: list[dict[str, date]]) -> list[str]:
    """15/03/24 hardly ever starts with its year, unless that brings the dates closer together."""

    def days(order: str) -> int:
        dates = [found[order] for found in readings]
        return (max(dates) - min(dates)).days

    usual = [order for order in orders if order != "ymd"]
    return usual if usual and days(orders[-1]) >= min(map(days, usual)) else orders


def _readings(text: str) -> dict[str, date]:
    """The date for each order of its parts, or for `any` where the spelling shows the order."""
    parts = re.findall(r"[0-9]+|[^\W\d_]+", _WEEKDAY.sub("", text.lower()))
    if len(parts) != 3 or max(map(len, parts)) > 9:
        return {}
    orders: dict[str, str]
    if parts[0] in _MONTH_NUMBERS:
        orders = {"any": "mdy"}
    elif len(parts[0]) == 4:
        orders = {"any": "ymd"}
    elif parts[1] in _MONTH_NUMBERS or "." in text:
        orders = {"any": "dmy"}
    else:
        orders = {order: order for order in _ORDERS}
    found = {}
    for key, order in orders.items():
        with suppress(ValueError):
            found[key] = _date(**dict(zip(order, parts, strict=True)))
    return found


def _date(y: str, m: str, d: str) -> date:
    if len(y) not in (2, 4):
        raise ValueError(y)
    century = 0 if len(y) == 4 else 1900 if int(y) >= 69 else 2000  # as POSIX has it
    return date(century + int(y), _MONTH_NUMBERS.get(m) or int(m), int(d))

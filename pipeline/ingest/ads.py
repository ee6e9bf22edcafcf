"""The ads that HTCondor's commands print, in the long form or as JSON."""

from collections import deque
from collections.abc import Callable, Container, Iterable, Iterator
from functools import partial
from typing import Any

from pipeline.classad.reader import ParsedAd, read_ads
from pipeline.classad.values import Formula, from_plain
from pipeline.ingest.asides import is_prompt
from pipeline.ingest.uploads import Upload
from streams.errors import BadInput

KEPT_LINES = 5000
"""Of the latest ad."""

AdInFull = Callable[[], dict[str, Any]]
"""Gives all of the latest ad's attributes, any of which an expression may use."""


def ads_in(
    upload: Upload, wanted: Container[str]
) -> Iterator[tuple[ParsedAd | BadInput, AdInFull]]:
    """Each ad's wanted attributes. A prompt ends an ad, as an empty line does."""
    latest: deque[tuple[int, str]] = deque(maxlen=KEPT_LINES)

    def lines() -> Iterator[tuple[int, str]]:
        for number, line in upload.lines():
            marked = "$" in line or "@" in line or "#" in line
            latest.append((number, "\n" if marked and is_prompt(line) else line))
            yield latest[-1]

    for ad in read_ads(lines(), wanted):
        yield ad, partial(_in_full, ad, latest) if isinstance(ad, ParsedAd) else dict


def _in_full(ad: ParsedAd, latest: Iterable[tuple[int, str]]) -> dict[str, Any]:
    again = read_ads(line for line in latest if line[0] >= ad.line)
    found = (one.attributes for one in again if isinstance(one, ParsedAd))
    return next((one for one in found if ad.attributes.items() <= one.items()), ad.attributes)


def json_ad(item: dict[str, Any], wanted: Container[str] | None = None) -> dict[str, Any]:
    """By lower-case name. Lists and nested ads are undefined."""
    named = ((name.lower(), value) for name, value in item.items())
    return {name: _value(value) for name, value in named if wanted is None or name in wanted}


def _value(value: Any) -> Any:
    if isinstance(value, str) and value.startswith("/Expr(") and value.endswith(")/"):
        return Formula(value[6:-2])
    return None if isinstance(value, list | dict) else from_plain(value)

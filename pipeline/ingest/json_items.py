"""JSON objects, one to a line or as the items of an array, read without holding the file."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

import orjson

from pipeline.ingest.uploads import CUT_SHORT, RawRecord
from streams.errors import BadInput

MAX_ITEM_CHARS = 64 * 2**20
ANY_OBJECTS = r"\[|(?=\{)"
"""Opens an array, or objects that just follow one another."""

JSON_START = r"\s*(\{|\[\s*(\{|$))"
"""A line that opens an object, or an array of them."""

_BETWEEN = re.compile(r"[\s,]*")
_DECODER = json.JSONDecoder()


def in_lines(head: str) -> bool:
    """Whether the text has an object on each line, and not an array or an indented object."""
    return re.match(r"\s*(\[|\{\s*\n)", head) is None


def object_in(line: str) -> dict[str, Any]:
    try:
        value = orjson.loads(line)
        if line.count("[") + line.count("{") > 100:
            orjson.dumps(value)  # which refuses a depth that Python could not print
    except orjson.JSONEncodeError:
        raise ValueError("it is nested too deeply") from None
    except orjson.JSONDecodeError as error:
        raise ValueError(f"it is not JSON: {error.msg} at column {error.colno}") from None
    if not isinstance(value, dict):
        raise ValueError("it is not a JSON object")
    return value


def json_items(
    pieces: Iterator[str], opener: str, *, amid_text: bool = False
) -> Iterator[tuple[int, Any, str]]:
    """The line, value and text of each item that follows a match of `opener`, up to a `]`.

    With `amid_text`, whatever else stands between two objects is passed over.
    """
    text = _Text(pieces)
    while text.skip_past(re.compile(opener)):
        in_array = text.last() == "["
        while (start := text.peek()) not in ("]", "") and (start == "{" or not amid_text):
            yield text.line, *text.value()
        if in_array and not start:
            raise BadInput("the file ends before its list does", text.line)


def item_records(
    pieces: Iterator[str], opener: str, parse: Callable[[dict[str, Any]], RawRecord]
) -> Iterator[RawRecord]:
    """What `parse` makes of each item."""
    for line, value, raw in json_items(pieces, opener):
        record = parse(value) if isinstance(value, dict) else {"fault": "it is not a JSON object"}
        yield record | {"line": line, "raw": raw}


class _Text:
    """A moving window on the text, which knows its line."""

    def __init__(self, pieces: Iterator[str]) -> None:
        self.line = 1
        self._pieces = pieces
        self._window = ""
        self._at = 0

    def _advance(self, to: int) -> None:
        self.line += self._window.count("\n", self._at, to)
        self._at = to

    def _widen(self) -> bool:
        """Double what lies ahead, so that a large item is parsed only a few times."""
        parts = [self._window[self._at :]]
        for piece in self._pieces:
            parts.append(piece)
            if sum(map(len, parts)) >= 2 * len(parts[0]):
                break
        self._window, self._at = "".join(parts), 0
        return len(parts) > 1

    def last(self) -> str:
        return self._window[max(self._at - 1, 0) : self._at]

    def skip_past(self, pattern: re.Pattern[str]) -> bool:
        while not (match := pattern.search(self._window, self._at)):
            self._advance(max(self._at, len(self._window) - 100))
            if not self._widen():
                return False
        self._advance(match.end())
        return True

    def peek(self) -> str:
        """The next character that is neither space nor comma."""
        while True:
            between = _BETWEEN.match(self._window, self._at)
            self._advance(between.end() if between else self._at)
            if self._at < len(self._window) or not self._widen():
                return self._window[self._at : self._at + 1]

    def value(self) -> tuple[Any, str]:
        while True:
            try:
                value, end = _DECODER.raw_decode(self._window, self._at)
            except json.JSONDecodeError as error:
                line = self.line + self._window.count("\n", self._at, error.pos)
                rest = self._window[error.pos : error.pos + 10]
                # Only a number or a word that a piece's end cuts is wrong before that end.
                if "Unterminated" not in error.msg and (len(rest) == 10 or "}" in rest):
                    raise BadInput(f"it is not JSON ({error.msg}); reading stops", line) from None
                if len(self._window) - self._at > MAX_ITEM_CHARS:
                    raise BadInput(f"it is over {MAX_ITEM_CHARS // 2**20} MiB", line) from None
                if not self._widen():
                    raise BadInput(CUT_SHORT, self.line) from None
            except (RecursionError, ValueError):
                raise BadInput("it is nested too deeply or has a vast number", self.line) from None
            else:
                raw = self._window[self._at : end]
                self._advance(end)
                return value, raw

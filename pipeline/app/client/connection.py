"""What the command line and Python need of a site, wherever it is."""

import json
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Mapping
from contextlib import closing
from datetime import date, timedelta
from functools import partial
from typing import Any, BinaryIO

from pipeline.app.api.operation import Json, Operation
from streams.errors import BadArgument, GridtideError


class Connection(ABC):
    def __init__(self, note: Callable[[str], None]) -> None:
        self.note = note
        self.advance: Callable[[float, float | None], None] = lambda done, total: None
        self.timezone = "UTC"
        """The site's, once it has answered."""
        self.closed = False

    def call(self, operation: type[Operation], arguments: Mapping[str, Any]) -> Any:
        """The answer in plain values; that of a stream, as an iterator of lists."""
        self._check_open()
        given = {
            name: _plain(name, value) for name, value in arguments.items() if value is not None
        }
        for name, option in operation.options.items():
            if option.path and (name in given or option.default is ...):
                value = given.get(name)
                paths = value if option.default == () and isinstance(value, list) else [value]
                if not all(isinstance(path, str) and "\0" not in path for path in paths):
                    raise BadArgument(name, "give a file's path")
        return operation.on_client(partial(self._send, operation), given)

    def _send(
        self, operation: type[Operation], arguments: Json, file: BinaryIO | None = None
    ) -> Any:
        for name, value in arguments.items():
            try:
                json.dumps(value, ensure_ascii=False, allow_nan=False).encode()
            except ValueError:
                raise BadArgument(name, "it is neither UTF-8 text nor a finite number") from None
        parts = self.parts(operation, arguments, file)
        if operation.streams():
            return parts
        with closing(parts):
            [answer] = parts
        return answer

    @abstractmethod
    def parts(
        self, operation: type[Operation], arguments: Json, file: BinaryIO | None
    ) -> Generator[Any, None, None]:
        """As `App.answer` gives them."""

    def _check_open(self) -> None:
        if self.closed:
            raise GridtideError("the site has been closed")

    def close(self) -> None:
        self.closed = True


def _plain(name: str, value: object) -> Any:
    """As it would cross HTTP, so that a site on this machine sees the same."""

    def convert(other: object) -> object:
        if isinstance(other, date):
            return other.isoformat()
        if isinstance(other, timedelta):
            return other.total_seconds()
        if isinstance(other, os.PathLike):
            return os.fsdecode(other)
        if hasattr(other, "tolist"):  # numpy's
            return other.tolist()
        if (
            isinstance(other, Iterable)
            and not isinstance(other, bytes)
            and not hasattr(other, "read")
        ):
            return list(other)
        raise BadArgument(name, f"it cannot be given as {type(other).__name__}")

    return json.loads(json.dumps(value, default=convert))

"""A site as Python sees it: a method for each command, with typed results."""

import inspect
import json
import weakref
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from itertools import chain
from typing import TYPE_CHECKING, Any, Self, get_args

from pydantic import TypeAdapter

from pipeline.app.api import OPERATIONS
from pipeline.app.api.operation import Operation
from pipeline.app.api.validation import result_type
from pipeline.app.client.connection import Connection
from pipeline.app.client.rows import Rows

if TYPE_CHECKING:
    from pipeline.app.client.methods import Methods
else:
    Methods = object


class Site(Methods):
    """Each command is a method, named by its words and with its options as keyword arguments."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._close = weakref.finalize(self, connection.close)

    def close(self) -> None:
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self.close()

    def tail(self, topic: str, *, from_start: bool = False, follow: bool = True) -> Iterator[Any]:
        """A topic's events from this call on, as dicts. One that is not JSON is passed over."""
        arguments = {"topic": topic, "from_start": from_start, "follow": follow}
        parts = self._connection.call(OPERATIONS["tail"], arguments)
        return self._events(chain(next(parts), chain.from_iterable(parts)))

    def _events(self, lines: Iterator[str]) -> Iterator[Any]:
        """It is a method, so that the site stays open for as long as this is read."""
        for line in lines:
            with suppress(ValueError, RecursionError):
                yield json.loads(line)


def method_name(operation: type[Operation]) -> str:
    return operation.command.replace(" ", "_").replace("-", "_")


def signature_of(operation: type[Operation]) -> inspect.Signature:
    parameter = inspect.Parameter
    parameters = [
        parameter(
            name,
            parameter.POSITIONAL_OR_KEYWORD if option.positional else parameter.KEYWORD_ONLY,
            default=parameter.empty if option.default is ... else option.default,
        )
        for name, option in operation.options.items()
    ]
    own = parameter("self", parameter.POSITIONAL_ONLY)
    return inspect.Signature([own, *sorted(parameters, key=lambda one: one.kind)])


@cache
def _adapter(operation: type[Operation]) -> TypeAdapter[Any]:
    return TypeAdapter(result_type(operation))


def _method(operation: type[Operation]) -> Callable[..., Any]:
    positional = [name for name, option in operation.options.items() if option.positional]

    def method(self: Site, /, *values: Any, **arguments: Any) -> Any:
        if len(values) > 1 and positional and operation.options[positional[0]].default == ():
            values = (values,)
        if len(values) > len(positional) or arguments.keys() & positional[: len(values)]:
            raise TypeError(f"{method.__name__}() was given too many positional arguments")
        arguments |= zip(positional, values, strict=False)
        answer = self._connection.call(operation, arguments)
        parts = map(
            _adapter(operation).validate_python, answer if operation.streams() else [answer]
        )
        if not operation.streams() and not isinstance(answer, list):
            return next(parts)
        row_type = result_type(operation)
        while get_args(row_type):
            row_type = get_args(row_type)[0]
        return Rows(chain.from_iterable(parts), row_type)

    helps = (
        f"{' or '.join(filter(str.isidentifier, names))}: {option.help}"
        for name, option in operation.options.items()
        for names in [dict.fromkeys([name, *option.flags.replace("--", "").split()])]
    )
    method.__doc__ = "\n".join([inspect.getdoc(operation) or "", "", *helps])
    method.__name__ = method_name(operation)
    method.__signature__ = signature_of(operation)  # type: ignore[attr-defined]
    return method


for _operation in OPERATIONS.values():
    if not hasattr(Site, method_name(_operation)):
        setattr(Site, method_name(_operation), _method(_operation))

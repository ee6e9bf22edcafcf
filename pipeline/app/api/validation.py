"""The one place where what callers give is checked, whichever way they come."""

import ast
import difflib
import inspect
import sys
from collections.abc import Mapping
from functools import cache
from pkgutil import resolve_name
from typing import Any, BinaryIO, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model
from pydantic_core import ErrorDetails

from pipeline.app.api.operation import Operation, Period
from streams.errors import BadArgument

Declared = TypeVar("Declared", bound=Operation)


class _Deferred(dict[str, Any]):
    """The names that a module imports only for type checkers, each imported when it is needed."""

    def __init__(self, module: str) -> None:
        source = ast.parse(inspect.getsource(sys.modules[module]))
        blocks = (node.body for node in source.body if isinstance(node, ast.If))
        imports = (node for block in blocks for node in block if isinstance(node, ast.ImportFrom))
        self._origins = {
            a.asname or a.name: f"{n.module}.{a.name}" for n in imports for a in n.names
        }

    def __missing__(self, name: str) -> Any:
        return resolve_name(self._origins[name])


_deferred = cache(_Deferred)


def resolved(annotation: str, module: str) -> Any:
    return eval(annotation, vars(sys.modules[module]), _deferred(module))


@cache
def result_type(operation: type[Operation]) -> Any:
    """Of a stream, that of each of its lists."""
    declared = resolved(operation.run.__annotations__["return"], operation.run.__module__)
    return declared.__args__[0] if operation.streams() else declared


@cache
def model_of(operation: type[Operation]) -> type[BaseModel]:
    fields: dict[str, Any] = {
        name: (
            resolved(*operation.annotation(name)),
            Field(option.default, description=option.help),
        )
        for name, option in operation.options.items()
        if not option.path
    }
    config = ConfigDict(extra="forbid", allow_inf_nan=False)
    return create_model(operation.__name__, __config__=config, **fields)


def validated(
    operation: type[Declared], arguments: Mapping[str, Any], zone: str, file: BinaryIO | None = None
) -> Declared:
    """Null is the same as not given."""
    defaults = {n: o.default for n, o in operation.options.items() if isinstance(o.default, str)}
    try:
        given = defaults | _by_own_names(operation, arguments)
        values = dict(model_of(operation).model_validate(given, context={"timezone": zone}))
    except ValidationError as error:
        fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
        raise BadArgument(str(fault["loc"][0])[:80], _reason(operation, fault)) from None
    asked = operation(**values, file=file)
    if isinstance(asked, Period) and asked.until is not None and asked.until <= (asked.since or -1):
        raise BadArgument("until", "it must be later than `since`")
    return asked


def _by_own_names(operation: type[Operation], arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Under an option's name a number means what it would on the command line."""
    fields = {flag[2:]: n for n, one in operation.options.items() for flag in one.flags.split()}
    renamed: dict[str, Any] = {}
    for key, value in arguments.items():
        if value is None:
            continue
        if key in fields and key not in operation.options:
            key, value = fields[key], str(value) if isinstance(value, int | float) else value
        if key in renamed:
            raise BadArgument(key, "it is given twice, under two names")
        renamed[key] = value
    return renamed


def _reason(operation: type[Operation], fault: ErrorDetails) -> str:
    if fault["type"] == "literal_error":
        choices = fault["ctx"]["expected"].replace("'", "").replace(" or ", ", ")
        return f"{fault['input']!s:.80} is none of {choices}"
    if fault["type"] == "extra_forbidden":
        known = list(model_of(operation).model_fields)
        nearest = difflib.get_close_matches(str(fault["loc"][0])[:80].lower(), known, 1)
        takes = ", ".join(known) or "none"
        hint = f"did you mean {nearest[0]}?" if nearest else f"it takes {takes}"
        return f"{operation.command} has no such argument; {hint}"
    return fault["msg"].removeprefix("Value error, ")[:300]

"""How a question or a command is declared: its arguments as fields, and its logic as `run`."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, ClassVar, Literal, NamedTuple, dataclass_transform

if TYPE_CHECKING:
    from pipeline.app.api.arguments import Limit, Moment, Offset
    from pipeline.app.app import App

Json = dict[str, Any]
Access = Literal["anyone", "operator", "machine"]
WithoutSite = Literal["create", "answer", "wait", "refuse"] | Path
"""Make one; answer as an empty one would; wait for one; fail; or use the site of this file."""
Send = Callable[..., Any]
"""Given arguments, and a file if the operation has one, it returns the answer in plain values."""


class Option(NamedTuple):
    help: str
    default: Any = None
    """False makes it a flag, () a list, and ... an argument that must be given."""
    flags: str = ""
    """Its names on the command line, if not its own. They work in Python and over HTTP too."""
    metavar: str | None = None
    positional: bool = False
    hidden: bool = False
    """It is for programs, and not on the command line."""
    path: bool = False
    """It names a file of the caller's. `on_client` takes it, and the site refuses it."""


def option(help_: str, default: Any = None, **how: Any) -> Any:
    return Option(help_, default, **how)


@dataclass_transform(kw_only_default=True, eq_default=False)
class Operation:
    """The docstring is its help, and the annotation of `run` its result."""

    command: ClassVar[str] = ""
    """Its words on the command line. Joined by underscores, they are its Python method."""
    routes: ClassVar[tuple[str, ...]]
    """Below `/api`. By default a `Query` is a GET of its words, and any other a POST."""
    http_defaults: ClassVar[Json] = {}
    access: ClassVar[Access]
    """An `operator` command has threads of its own. `machine` is not served over HTTP."""
    required_options: ClassVar[tuple[str, ...]] = ()
    """The command line asks for these, though a program may leave them out."""
    transfer: ClassVar[Literal["upload", "download"] | None] = None
    adopts_edits: ClassVar[bool] = True
    """On the embedded log, it first puts an edit of the site's own file into force."""
    options: ClassVar[dict[str, Option]]
    __hash__: ClassVar[Any]  # or mypy doubts that the class can be a key of a cache

    def __init_subclass__(cls, command: str = "") -> None:
        own = {name: value for name, value in vars(cls).items() if isinstance(value, Option)}
        cls.command, cls.options = command, own.copy()
        for name, declared in own.items():
            setattr(cls, name, declared.default)
        for base in cls.__bases__:
            inherited = getattr(base, "options", {})
            cls.options |= {name: one for name, one in inherited.items() if name not in cls.options}
        if command and "routes" not in vars(cls):
            method = "GET" if issubclass(cls, Query) else "POST"
            cls.routes = (f"{method} /{command.replace(' ', '/')}",) * (cls.access != "machine")

    def __init__(self, **values: Any) -> None:
        """Nothing is checked here. What users give goes through `validation.validated`."""
        self.file: BinaryIO
        """What an upload reads, or a download writes."""
        vars(self).update(values)

    @property
    def uses_log(self) -> bool:
        return True

    @property
    def without_site(self) -> WithoutSite:
        """What it does where there is neither data nor a configuration file."""
        return "create"

    def run(self, app: App) -> Any:
        """A coroutine; or, for more rows than memory holds, an asynchronous generator of lists."""
        raise NotImplementedError

    @classmethod
    def annotation(cls, name: str) -> tuple[str, str]:
        """An argument's type as it is written, and the module in which it is."""
        owner = next(base for base in cls.__mro__ if name in inspect.get_annotations(base))
        return owner.__annotations__[name], owner.__module__

    @classmethod
    def streams(cls) -> bool:
        return inspect.isasyncgenfunction(cls.run)

    @classmethod
    def on_client(cls, send: Send, arguments: Json) -> Any:
        """What happens on the caller's machine, such as reading and writing its files."""
        return send(arguments)


class Query(Operation):
    """It changes nothing."""

    access: ClassVar[Access] = "anyone"

    @property
    def without_site(self) -> WithoutSite:
        return "answer"


class Command(Operation):
    """It changes the site, or costs it much."""

    access: ClassVar[Access] = "operator"


class OnStoredData(Command):
    """Where there is no site, it finds nothing to change."""

    @property
    def without_site(self) -> WithoutSite:
        return "answer"


class NeedsSite(Command):
    """Where there is no site, its success would mislead."""

    @property
    def without_site(self) -> WithoutSite:
        return "refuse"


class Paged(Operation):
    limit: Limit | None = option("At most this many rows.")
    offset: Offset = option("Leave out this many rows at the start.", 0)

    @property
    def page(self) -> slice:
        return slice(self.offset, None if self.limit is None else self.offset + self.limit)


class Period(Operation):
    since: Moment | None = option("From 2026-03, 2026-03-01T14:30 or '7d ago' on.")
    until: Moment | None = option("Up to, but without, this.")

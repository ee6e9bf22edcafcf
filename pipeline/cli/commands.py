"""A command for each operation: its options as it declares them, and a view of its answer."""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from inspect import Parameter, Signature, signature
from itertools import chain
from typing import Annotated, Any, TypeVar

import typer

from pipeline.app.api.operation import Json, Operation, Option
from pipeline.app.client.connection import Connection
from pipeline.cli.output import NOTHING, Output, OutputOption, printable, say, show
from pipeline.cli.process import tidying_on_sigterm
from streams.errors import BadArgument, Unconfirmed

View = TypeVar("View", bound=Callable[..., None])
TableLine = Callable[[Json], Json]
"""Turns a row into what a person wants to see of it."""

METAVARS = {"Listed": "A,B,...", "Moment": "TIME", "Duration": "DURATION", "Size": "SIZE"}
METAVARS |= {"int|float|Instance|Cores|Limit|Offset": "N", "": "NAME"}

_VIEWS: dict[type[Operation], tuple[Callable[..., None], bool]] = {}


@dataclass(frozen=True)
class Invocation:
    connection: Connection
    operation: type[Operation]
    arguments: Json
    """As they were typed. The site checks them."""
    output: Output

    def ask(self, **changes: Any) -> Any:
        try:
            return self.connection.call(self.operation, self.arguments | changes)
        except Unconfirmed as question:
            if not sys.stdin.isatty():
                raise Unconfirmed(f"{question} Add --yes to do so.") from None
            if not typer.confirm(printable(str(question)), err=True):
                raise typer.Exit(1) from None
        return self.ask(**changes, yes=True)

    def rows(self, **changes: Any) -> Any:
        answer = self.ask(**changes)
        return chain.from_iterable(answer) if self.operation.streams() else answer

    def show(self, answer: Any, line: TableLine = dict, empty: str = NOTHING) -> None:
        show(answer, self.output, line, empty, lambda: self.connection.timezone)

    def show_latest(
        self, most: int, line: TableLine, empty: str, which: str = "latest", *, always: bool = False
    ) -> None:
        """Without --limit, a table has only the first rows. With `always`, so have JSON and CSV."""
        if "limit" in self.arguments or not (always or self.output is Output.table):
            self.show(self.rows(), line, empty)
            return
        rows = list(self.rows(limit=most + 1))
        self.show(rows[:most], line, empty)
        if len(rows) > most:
            say(f"These are the {which} {most}; --limit shows more.")

    @contextmanager
    def progress(self, label: str) -> Iterator[None]:
        """A bar on stderr, where that is a terminal."""
        if not sys.stderr.isatty():
            yield
            return
        from rich.console import Console
        from rich.markup import escape
        from rich.progress import Progress

        with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
            task = bar.add_task(escape(printable(label)), total=None)
            self.connection.advance = lambda done, of: bar.update(task, completed=done, total=of)
            yield


def view(*operations: type[Operation], has_output: bool = True) -> Callable[[View], View]:
    """Replace the plain table. Parameters after the invocation become further options."""

    def register(function: View) -> View:
        _VIEWS.update(dict.fromkeys(operations, (function, has_output)))
        return function

    return register


def only(*fields: str) -> TableLine:
    return lambda row: {field: row[field] for field in fields}


def plain(line: TableLine = dict, empty: str = NOTHING) -> Callable[[Invocation], None]:
    return lambda call: call.show(call.rows(), line, empty)


def command_of(operation: type[Operation]) -> Callable[..., None]:
    present, has_output = _VIEWS.get(operation, (plain(), True))
    _, *further = signature(present).parameters.values()

    def command(context: typer.Context, output: Output = Output.table, **typed: Any) -> None:
        if context.invoked_subcommand:
            return
        options = {one.name: typed.pop(one.name) for one in further}
        arguments = {name: value for name, value in typed.items() if value not in (None, [])}
        with tidying_on_sigterm(), closing(context.obj.connect(say)) as connection:
            try:
                present(Invocation(connection, operation, arguments, output), **options)
            except BadArgument as error:
                hint = _spelling(operation, error.argument)
                reason = re.sub(r"`(\w+)`", lambda m: _spelling(operation, m[1]), error.reason)
                raise typer.BadParameter(printable(reason), param_hint=hint) from None

    parameters = [
        _parameter("context", typer.Context),
        *(_declared(operation, n) for n, one in operation.options.items() if not one.hidden),
        *(_parameter(one.name, one.annotation, one.default) for one in further),
        *[_parameter("output", OutputOption, Output.table)] * has_output,
    ]
    command.__doc__ = operation.__doc__
    command.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {one.name: one.annotation for one in parameters}
    return command


def _parameter(name: str, annotation: Any, default: Any = ...) -> Parameter:
    default = Parameter.empty if default is ... else default
    return Parameter(name, Parameter.KEYWORD_ONLY, annotation=annotation, default=default)


def _declared(operation: type[Operation], name: str) -> Parameter:
    """Values stay text, so that the command line understands what Python and HTTP do."""
    option, flag = operation.options[name], _spelling(operation, name)
    both = [f"{flag}/--no-{flag[2:]}"] if option.default is True else []
    flags = both or option.flags.split() or [flag]
    if isinstance(option.default, bool):
        info = typer.Option(*flags, help=option.help)
        return _parameter(name, Annotated[bool, info], option.default)
    shown = option.default if isinstance(option.default, str) else False
    how: Json = {"help": option.help, "metavar": _metavar(operation, name), "show_default": shown}
    info = typer.Argument(**how) if option.positional else typer.Option(*flags, **how)
    kind: Any = list[str] if option.default == () else str
    required = option.default is ... or name in operation.required_options
    return _parameter(name, Annotated[kind, info], ... if required else None)


def _metavar(operation: type[Operation], name: str) -> str:
    option, (kind, _) = operation.options[name], operation.annotation(name)
    usual = next(word for pattern, word in METAVARS.items() if re.search(pattern, kind))
    usual = "FILE" if option.path else usual
    return option.metavar or (name.upper() if option.positional else usual)


def _spelling(operation: type[Operation], name: str) -> str:
    option = operation.options.get(name, Option(""))
    if option.positional:
        return _metavar(operation, name)
    return option.flags.partition(" ")[0] or f"--{name.replace('_', '-')}"

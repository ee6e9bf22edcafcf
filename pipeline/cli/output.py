"""Results on stdout, as a table, JSON or CSV; messages on stderr."""

import csv
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import StrEnum
from itertools import chain, islice
from typing import Annotated, Any

import typer

from pipeline.app.api.operation import Json
from pipeline.site.units import format_moment, format_size

ROWS_AT_ONCE = 5000
NOTHING = "Nothing to show."

# Names and messages come from users' files, and must not steer the terminal.
_CONTROLS = {code: f"\\x{code:02x}" for code in (*range(32), *range(127, 160))}
_JSON_CONTROLS = re.compile(rb"\x7f|\xc2[\x80-\x9f]")


class Output(StrEnum):
    table = "table"
    json = "json"
    csv = "csv"


OutputOption = Annotated[
    Output, typer.Option("--output", "-o", case_sensitive=False, help="How to print the results.")
]


def printable(text: str) -> str:
    return text.translate(_CONTROLS)


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


def write_json(text: bytes) -> None:
    """JSON may hold DEL and the C1 controls as they are. Escaped, they have the same value."""
    if b"\x7f" in text or b"\xc2" in text:
        text = _JSON_CONTROLS.sub(lambda found: b"\\u%04x" % found[0][-1], text)
    sys.stdout.buffer.write(text)


def say(*lines: str) -> None:
    for line in lines:
        print(printable(line), file=sys.stderr)


def show(
    result: Iterable[Json] | Json,
    output: Output,
    line: Callable[[Json], Json] = dict,
    empty: str = NOTHING,
    zone: Callable[[], str] = lambda: "UTC",
) -> None:
    """Print rows, or one object. `line` turns a row into what a table shows of it.

    JSON and CSV are written as the rows come, so there may be more than memory holds.
    """
    rows = iter([result] if isinstance(result, dict) else result)
    first = list(islice(rows, ROWS_AT_ONCE))
    if output is Output.json:
        _print_json(result if isinstance(result, dict) else first, rows)
    elif not first:
        say(empty)
    elif output is Output.csv:
        writer = csv.writer(sys.stdout)
        columns = _columns(first)
        cell = _csv_cell_on_terminal if sys.stdout.isatty() else _csv_cell
        writer.writerow(map(cell, columns))
        writer.writerows([cell(row.get(c)) for c in columns] for row in chain(first, rows))
    else:
        print_table([line(row) for row in chain(first, rows)], zone())
    sys.stdout.flush()


def _print_json(first: object, rest: Iterator[Json]) -> None:
    import orjson

    option = orjson.OPT_NON_STR_KEYS | (orjson.OPT_INDENT_2 if sys.stdout.isatty() else 0)
    text = orjson.dumps(first, option=option)
    while more := list(islice(rest, ROWS_AT_ONCE)):
        write_json(text[:-1].rstrip())
        text = b"," + orjson.dumps(more, option=option)[1:]
    write_json(text + b"\n")


def _columns(rows: Sequence[Json]) -> list[str]:
    return list(dict.fromkeys(column for row in rows for column in row))


def _csv_cell(value: Any) -> Any:
    if isinstance(value, list | tuple | dict):
        import orjson

        return orjson.dumps(value).decode()
    formula = isinstance(value, str) and value.lstrip(" ").startswith(tuple("=+-@\t\r\n"))
    return f"'{value}" if formula else value


def _csv_cell_on_terminal(value: Any) -> Any:
    """CSV has no escapes, so a file or a pipe gets the text as it is."""
    cell = _csv_cell(value)
    return printable(cell) if isinstance(cell, str) else cell


def print_table(rows: Sequence[Json], zone: str) -> None:
    """Columns named `*_ms` are shown as times and `*_bytes` as sizes. Nothing is cut short."""
    columns = []
    for name in _columns(rows):
        values = [row.get(name) for row in rows]
        title = name.removesuffix("_ms").removesuffix("_bytes").replace("_", " ").upper()
        cells = [printable(title), *map(_formatter(name, zone), values)]
        numeric = not name.endswith("_ms") and any(type(value) in (int, float) for value in values)
        width = max(map(len, cells))
        columns.append([cell.rjust(width) if numeric else cell.ljust(width) for cell in cells])
    head, *body = ("  ".join(line).rstrip() for line in zip(*columns, strict=True))
    typer.secho(head, bold=True)
    print("\n".join(body))


def _formatter(name: str, zone: str) -> Callable[[Any], str]:
    def cell(value: Any) -> str:
        if value is None:
            return "-"
        if isinstance(value, bool):
            return "yes" if value else "no"
        if isinstance(value, list | tuple):
            return "; ".join(map(cell, value))
        if not isinstance(value, int | float):
            return printable(str(value))
        if name.endswith("_ms"):
            return format_moment(int(value), zone)
        if name.endswith("_bytes"):
            return format_size(value)
        if isinstance(value, int):
            return f"{value:,}"
        return f"{value + 0.0:.3g}" if abs(value) < 1 else f"{value:,.2f}".removesuffix(".00")

    return cell

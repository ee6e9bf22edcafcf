"""The header of a table of `sinfo`, and how it divides a row.

sinfo cuts names and cells to a column's width, may leave no space between two columns, and
quotes nothing. So a row is divided in whichever way gives each column a cell of its shape.
"""

import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, pairwise
from typing import Any

from pipeline.ingest.asides import is_aside

MAX_COLUMNS = 100
NODE_COLUMNS = ("NODELIST", "HOSTNAMES", "NODE_ADDR")

_WORD, _TEXT = r"[^\s|;]+", r".*?"
_NUMBER = r"\d[\d.,]*[KMGTP]?\+?|N/A"
_COUNTS = r"\d[\d./K]*"
_STATE = r"[A-Za-z][^\s|;,]*"
_HOSTS = r"(?:[\w.,-]|\[[\d,-]*\])*"
_SHAPES = {
    "PARTITION": r"[^\s|;,]+",
    "AVAIL": _STATE,
    "TIMELIMIT": r"[^\s|;,]+(?: days?(?:,? [\d:]+)?)?",
    **dict.fromkeys(("NODES", "CPUS", "MEMORY", "TMP_DISK"), _NUMBER),
    **dict.fromkeys(("NODES(A/I)", "NODES(A/I/O/T)", "CPUS(A/I/O/T)"), _COUNTS),
    **dict.fromkeys(NODE_COLUMNS, _HOSTS),
    **dict.fromkeys(("STATE", "STATECOMPLETE"), _STATE),
    **dict.fromkeys(("REASON", "COMMENT", "EXTRA"), _TEXT),
    "TIMESTAMP": r"(?:(?:[A-Z][a-z]{2,5}|[\d./-]+) +){0,4}[^\s|;]+",
    **dict.fromkeys(("SOCKETS", "CORES", "THREADS", "WEIGHT"), _NUMBER),
    **dict.fromkeys(("GRES", "GRES_USED", "AVAIL_FEATURES", "ACTIVE_FEATURES", "FEATURES"), _WORD),
    **dict.fromkeys(("ALLOCNODES", "ALLOCMEM", "CLUSTER", "CPU_LOAD", "DEFAULTTIME"), _WORD),
    **dict.fromkeys(("FREE_MEM", "GROUPS", "JOB_SIZE", "MAX_CPUS_PER_NODE", "PORT"), _WORD),
    **dict.fromkeys(("OVERSUBSCRIBE", "PREEMPT_MODE", "PRIO_JOB_FACTOR", "PRIO_TIER"), _WORD),
    **dict.fromkeys(("PRIORITY", "ROOT", "S:C:T", "SHARE", "USER", "VERSION"), _WORD),
    "RESERVATION": r"[^\s|;]*",
}
"""By each header that sinfo prints. One that is cut short is the first here that starts so."""
_FITS = {name: re.compile(shape).fullmatch for name, shape in _SHAPES.items()}
_OWN = {"PARTITION", "AVAIL", "MEMORY", "S:C:T", "CPUS(A/I/O/T)", "STATECOMPLETE", "NODES(A/I/O/T)"}
_OF_JOBS = re.compile(r"JOB.*ID|JOBNAME|END|START|ELAPSED|SUBMIT|ACCOUNT")
_NAME = re.compile(r'[^\s|;,"]+')
_SEPARATOR = re.compile(r"[|;,\t]")


def _named(word: str) -> str | None:
    if word in _SHAPES or len(word) < 3:
        return word if word in _SHAPES else None
    return next((name for name in _SHAPES if name.startswith(word)), None)


def _names(word: str) -> list[tuple[int, str]]:
    """The place and name of each header in a word, such as `PARTINODELIST`; or none."""
    if name := _named(word):
        return [(0, name)]
    for size in range(min(len(word) - 3, 20), 2, -1) if len(word) < 40 else ():
        if (name := _named(word[:size])) and (rest := _names(word[size:])):
            return [(0, name), *((size + at, other) for at, other in rest)]
    return []


def _stripped(cells: Iterable[str]) -> list[str]:
    return [cell.strip() for cell in cells]


@dataclass(frozen=True)
class SinfoHeader:
    text: str
    names: tuple[str, ...]
    starts: tuple[int, ...]

    @property
    def node_column(self) -> str | None:
        return next((name for name in NODE_COLUMNS if name in self.names), None)

    @cached_property
    def separator(self) -> str | None:
        return found[0] if (found := _SEPARATOR.search(self.text)) else None

    @cached_property
    def closed(self) -> bool:
        """Whether a separator ends each line."""
        return self.text.rstrip(' "')[-1] == self.separator

    def cells(self, line: str) -> list[str]:
        """A row's cells. Where no way fits, those that the separator gives."""
        plain = self._split(line)
        for cells in self._ways(line, plain):
            if len(cells) == len(self.names) and all(map(self._fits, self.names, cells)):
                return cells
        if len(plain) != len(self.names):
            raise ValueError(f"the header has {len(self.names)} columns, and this {len(plain)}")
        return plain

    def _fits(self, name: str, cell: str) -> bool:
        return bool(name not in _FITS or _FITS[name](cell) or (self.separator and not cell))

    def _split(self, line: str) -> list[str]:
        if not self.separator:
            return line.split()
        line = line.strip(" ")
        line = line.removesuffix('""') if self.closed else line
        line = line.removesuffix(self.separator) if self.closed else line
        line = line.removeprefix("|") if self.text.lstrip().startswith("|") else line
        cells = line.split(self.separator)
        if '"' in line and len(line) < csv.field_size_limit():
            cells = next(csv.reader([line], delimiter=self.separator))
        return _stripped(cells)

    def _ways(self, line: str, plain: list[str]) -> Iterator[list[str]]:
        yield plain
        if not self.separator:
            cells = [line[start:end] for start, end in pairwise((0, *self.starts[1:], None))]
            if all(cell.isspace() or not cell.startswith(" ") for cell in cells):
                yield _stripped(cells)
        longest, shortest = (pattern.fullmatch(f"{line.strip()} ") for pattern in self._rows)
        if (
            longest
            and self.separator == ","
            and _stripped(longest.groups()) != _stripped(shortest.groups())
        ):
            raise ValueError("its lists hold commas too; put | between sinfo's columns")
        if longest:
            yield _stripped(longest.groups())

    @cached_property
    def _rows(self) -> list[Any]:
        """The shapes with what stands between the names, greedy and not. RE2 never backtracks."""
        import re2

        def gap(before: str) -> str:
            mark = re.search(r"([|;,])[\s\"]*$", before)
            return rf"\s*[{mark[1]}]\s*" if mark else r"\s+"

        gaps = [gap(self.text[:start]) for start in self.starts[1:]]
        cells = [f"({_SHAPES.get(name, _WORD)})" for name in self.names]
        row = "".join(cell + after for cell, after in zip(cells, [*gaps, ""], strict=True))
        end = "[|;,]?" if self.closed else ""
        return [re2.compile(rf"{flag}\|?\s*{row}\s*{end}\s*") for flag in ("", "(?U)")]


def header_in(line: str) -> SinfoHeader | None:
    if re.search(r"[\s|;,]\d", line):  # as nearly every row has
        return None
    words = list(islice(_NAME.finditer(line), MAX_COLUMNS + 1))
    if not 1 < len(words) <= MAX_COLUMNS:
        return None
    columns, all_known = [], line.isupper()
    for word in words:
        if _OF_JOBS.match(upper := word[0].upper()):
            return None
        found = _names(upper) if word[0].isupper() or upper in _SHAPES else []
        all_known &= bool(found)
        columns += [(word.start() + at, name) for at, name in found or [(0, upper)]]
    starts, names = zip(*columns, strict=True)
    ours = all_known or ("NODELIST" in names and not _OWN.isdisjoint(names))
    return SinfoHeader(line.rstrip("\r\n"), names, starts) if ours else None


def has_header(head: str) -> bool:
    lines = (line for line in head.splitlines() if line.strip() and not is_aside(line))
    telling = {*NODE_COLUMNS, "AVAIL", "NODES(A/I)", "NODES(A/I/O/T)", "CPUS(A/I/O/T)"}
    headers = filter(None, map(header_in, islice(lines, 10)))
    return any(not telling.isdisjoint(header.names) for header in headers)

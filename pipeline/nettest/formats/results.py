"""What the readers of result files share: printed tables, JSON documents, and publishing."""

import re
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from hashlib import blake2b
from itertools import islice
from pathlib import PurePath
from typing import Any

from pydantic import ValidationError

from pipeline.ingest.json_items import json_items
from pipeline.ingest.uploads import Format, Upload, text_pieces
from pipeline.nettest.events import SAMPLES, Sample
from streams.errors import BadInput, explain
from streams.topic import ProducerBatch

MAX_SAMPLES = 500_000
BATCH_SAMPLES = 5000

_FIGURE = re.compile(r"-?\d[\d.,;]*")
_HOSTS = re.compile(r"#\s*hosts:\s*([^\s,]+)[\s,]+([^\s,]+)", re.IGNORECASE)
# What `srun --label` and `mpirun --tag-output` put before a line, and a terminal's colours
_DECORATION = re.compile(r"^\s*(?:\d+: |\[\d+,\d+\]<stdout>:)|\x1b\[[\d;]*[mK]")


class Table(ABC):
    """The state of reading one tool's printout."""

    columns: Sequence[str] = ()
    """Those of the table that is being read; empty outside one."""

    @abstractmethod
    def note(self, line: str) -> None:
        """Take in a line that is not a row: a title, a header, or something else's chatter."""

    @abstractmethod
    def sample(self, cells: Sequence[str]) -> Sample:
        """Turn a row into a sample, or raise ValueError."""


def table_format(name: str, mark: str, table: Callable[[], Table]) -> Format:
    """`mark` is a regular expression that only this format's files contain."""
    return _format(name, mark, lambda upload: _table_samples(upload, table()))


def json_format(name: str, mark: str, convert: Callable[[Any], list[Sample]]) -> Format:
    return _format(name, mark, lambda upload: _json_samples(upload, convert))


def _format(name: str, mark: str, read: Callable[[Upload], Iterable[Sample]]) -> Format:
    async def batches(upload: Upload) -> AsyncIterator[ProducerBatch]:
        samples = []
        with upload.until_refused():
            for sample in islice(read(upload), MAX_SAMPLES + 1):
                samples.append(sample)
        if len(samples) > MAX_SAMPLES:
            raise BadInput(f"it holds more than {MAX_SAMPLES:,} results; split it")
        if not samples and not upload.rejected:
            raise BadInput(f"it holds no {name} results")
        cluster = upload.cluster_for()
        origin = {"cluster": cluster, "file": PurePath(upload.name).name[-255:] or None}
        # The hash is of the results, so that other line ends do not make another document.
        document = blake2b(b"".join(SAMPLES.encode(samples).values), digest_size=8).hexdigest()
        for start in range(0, len(samples), BATCH_SAMPLES):
            part = samples[start : start + BATCH_SAMPLES]
            upload.count(cluster, len(part), *(sample.at_ms for sample in part))
            yield SAMPLES.encode(
                one.model_copy(update=origin | {"document": None if one.at_ms else document})
                for one in part
            )

    return Format(name, lambda head: bool(re.search(mark, head)), batches)


def _table_samples(upload: Upload, table: Table) -> Iterator[Sample]:
    """These tools do not name their endpoints, so a line `# hosts: A B` may."""
    ends: dict[str, str] = {}
    decimals = 2
    for number, raw in upload.lines():
        line = _DECORATION.sub("", raw).strip()
        try:
            if hosts := _HOSTS.fullmatch(line):
                ends = {"source": hosts[1], "target": hosts[2]}
            elif not _is_row(cells := line.split(), table.columns):
                table.note(line)
            else:
                if len(cells) < len(table.columns):
                    raise ValueError(f"the row has {len(cells)} of {len(table.columns)} columns")
                if not raw.endswith("\n") and _is_cut(cells, table.columns, decimals):
                    raise ValueError("the file ends in the middle of this row")
                decimals = len(cells[-1].partition(".")[2])
                sample = table.sample(cells)
                yield Sample(**sample.model_dump() | ends) if ends else sample
        except ValueError as error:
            upload.reject(number, reason_of(error), raw)


def _is_row(cells: Sequence[str], columns: Sequence[str]) -> bool:
    """A damaged row is one too, but not chatter such as `3 more processes have sent a message`."""
    if not (columns and cells and _FIGURE.fullmatch(cells[0])):
        return False
    return len(cells) <= len(columns) or cells[1][0].isdigit()


def _is_cut(cells: Sequence[str], columns: Sequence[str], decimals: int) -> bool:
    """A column always has the same number of decimals, so fewer mean that some are missing."""
    whole, _, fraction = cells[-1].partition(".")
    return len(cells) == len(columns) and whole.isdigit() and len(fraction) < decimals


def number(cell: str | None, scale: float = 1) -> float | None:
    """A printed figure. Zero is one too small to print, so it is unknown."""
    if cell is None:
        return None
    if not re.fullmatch(r"\d+\.?\d*(?:e[+-]?\d+)?", cell, re.ASCII | re.IGNORECASE):
        raise ValueError(f"{cell[:40]!r} is not a number")
    return float(cell) * scale or None


def size(cell: str) -> int:
    if not cell.isdecimal():
        raise ValueError(f"{cell[:40]!r} is not a size in bytes")
    return int(cell)


def _json_samples(upload: Upload, convert: Callable[[Any], list[Sample]]) -> Iterator[Sample]:
    """Runs that are appended to one file follow each other as JSON documents."""
    for line, document, raw in json_items(text_pieces(upload), r"(?=\{)", amid_text=True):
        try:
            yield from convert(document)
        except ValueError as error:
            upload.reject(line, reason_of(error), raw)


def reason_of(error: ValueError) -> str:
    return explain(error) if isinstance(error, ValidationError) else str(error)

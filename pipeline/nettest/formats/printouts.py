"""Read what the tools print. One job's output may hold runs of several, so all see each line."""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager
from itertools import chain
from typing import ClassVar, NamedTuple

from pipeline.ingest.uploads import Format, Upload
from pipeline.nettest.events import Sample
from pipeline.nettest.formats.results import rejecting, result_format
from pipeline.site.hostlists import expand_hosts, fold_hosts

CUT_ROW = "the file ends in the middle of this row"
MAX_NAME_CHARS = 255

SampleEnds = dict[str, str]
"""A sample's `source` and `target`, as far as they are known."""

_FIGURE = re.compile(r"-?\d[\d.,;]*")
_HOSTS = re.compile(r"#\s*hosts:\s*(.*)", re.IGNORECASE)
_PINNING = re.compile(r"MPI startup\(\): +(\d+)\s+\d+\s+([\w.-]+)\s+\{?\d")
_FAILURE = re.compile(
    r"Test (?:NCCL|CUDA|HIP) failure|DATA VALIDATION ERROR"
    r"|MPI_ABORT was invoked|called MPI_Abort|BAD TERMINATION|exited on signal"
    r"|Completion with error|Failed to complete run_iter|Did not get Message for"
    r"|Couldn't connect to|Unable to init the socket|Failed to exchange data|Failed to modify QP"
)
# A terminal's colours, and a launcher's tag where only some of a job's steps have one
_DECORATION = re.compile(r"^\s*(?:\d+: |\[\d+,\d+\]<stdout>:)|\x1b\[[\d;]*[mK]")


class PrintedLine(NamedTuple):
    number: int
    text: str
    """Its words, with one space between them."""
    raw: str

    @property
    def ended(self) -> bool:
        return self.raw.endswith("\n")


class Transcript:
    """What the printouts of one file share."""

    def __init__(self, upload: Upload) -> None:
        self.upload = upload
        self.samples: list[Sample] = []
        """Those that have not been passed on yet."""
        self.table: Table | None = None
        """The one that rows belong to."""
        self.pinning: dict[int, str] = {}
        """Each rank's host, which Intel MPI prints if `I_MPI_DEBUG` is 4 or more."""
        self._stated: SampleEnds = {}
        self._stated_is_new = False
        self._rejected_before = 0

    def rejecting(self, line: PrintedLine) -> AbstractContextManager[None]:
        return rejecting(self.upload, line.number, line.raw)

    def add(self, sample: Sample, ends: SampleEnds) -> None:
        self.samples.append(sample.model_copy(update=ends) if ends else sample)

    def turn_to(self, table: "Table | None") -> None:
        if self.table:
            self.table.finish()
        self.table, self._rejected_before = table, self.upload.rejected

    def ends(self, own: SampleEnds) -> SampleEnds:
        """A `# hosts:` line names the next run's, and those of later runs that name none."""
        if own and not self._stated_is_new:
            self._stated = {}
        self._stated_is_new = False
        return self._stated or own

    def note(self, line: PrintedLine) -> None:
        if hosts := _HOSTS.fullmatch(line.text):
            self._stated, self._rejected_before = {}, self.upload.rejected
            self._stated, self._stated_is_new = ends_of(_listed(hosts[1])), True
        elif line.text.startswith("#"):
            return
        elif pinned := _PINNING.search(line.text):
            if int(pinned[1]) == 0:
                self.pinning = {}
            self.pinning[int(pinned[1])] = pinned[2]
        elif _FAILURE.search(line.text) and self.upload.rejected == self._rejected_before:
            raise ValueError(f"the run failed: {line.text[:200]}")


class Printout(ABC):
    """The state of reading one tool's output."""

    name: ClassVar[str]
    mark: ClassVar[str]
    """A regular expression that only files with this output contain."""

    def __init__(self, transcript: Transcript) -> None:
        self.transcript = transcript

    @abstractmethod
    def note(self, line: PrintedLine) -> None:
        """Take in a line that is no table's row: a title, a header, or another's chatter."""

    def finish(self) -> None:  # noqa: B027
        """Deliver what was held back for the end of the run."""


class Table(Printout):
    """A printout with a header, and then a row of figures for each size."""

    columns: Sequence[str] = ()
    ends: SampleEnds
    decimals = 2
    """Of the last column."""

    def open(self, columns: Sequence[str], own: SampleEnds) -> None:
        self.transcript.turn_to(self)
        self.columns, self.ends = columns, self.transcript.ends(own)

    def is_row(self, cells: Sequence[str]) -> bool:
        """A damaged row is one too, but not chatter such as `3 more processes have sent help`."""
        if not _FIGURE.fullmatch(cells[0]):
            return False
        return len(cells) <= min(len(self.columns), 3) or cells[1][0].isdigit()

    def row(self, line: PrintedLine, cells: Sequence[str]) -> None:
        if len(cells) < len(self.columns):
            raise ValueError(f"the row has {len(cells)} of {len(self.columns)} columns")
        # A column always has the same number of decimals, so fewer mean that some are missing.
        whole, _, fraction = cells[-1].partition(".")
        is_short = whole.isdigit() and len(fraction) < self.decimals
        if not line.ended and len(cells) == len(self.columns) and is_short:
            raise ValueError(CUT_ROW)
        self.decimals = len(fraction)
        self.transcript.add(self.sample(dict(zip(self.columns, cells, strict=False))), self.ends)

    @abstractmethod
    def sample(self, row: dict[str, str]) -> Sample:
        """Turn a row into a sample, or raise ValueError."""


def printed_formats(*kinds: type[Printout]) -> Iterator[Format]:
    def read(upload: Upload) -> Iterator[Sample]:
        transcript = Transcript(upload)
        printouts = [kind(transcript) for kind in kinds]
        with upload.until_refused():
            for at, raw in upload.lines():
                if text := " ".join(_DECORATION.sub("", raw).split()):
                    _take(PrintedLine(at, text, raw), transcript, printouts)
                    yield from transcript.samples
                    transcript.samples.clear()
        for printout in printouts:
            printout.finish()
        yield from transcript.samples

    return (result_format(kind.name, kind.mark, read) for kind in kinds)


def _take(line: PrintedLine, transcript: Transcript, printouts: Sequence[Printout]) -> None:
    with transcript.rejecting(line):
        if transcript.table and transcript.table.is_row(cells := line.text.split()):
            transcript.table.row(line, cells)
        elif " NCCL INFO " not in line.text or line.text.startswith("#"):
            transcript.note(line)
            for printout in printouts:
                printout.note(line)


def _listed(text: str) -> list[str]:
    words = re.findall(r"(?:[^\s,\[]|\[[^][]*\])+", text)
    if any(word.isdigit() or "(" in word for word in words):  # a remark, such as `2 of rack A`
        return []
    lists = (expand_hosts(word) if "[" in word and ":" not in word else [word] for word in words)
    return list(chain.from_iterable(lists))


def ends_of(hosts: Collection[str]) -> SampleEnds:
    """One host tests itself, and two are a pair. More are a host list, which blames nobody."""
    distinct = list(dict.fromkeys(hosts))
    if len(distinct) > 2:
        return group_of(distinct)
    return _if_names(source=distinct[0], target=distinct[-1]) if distinct else {}


def group_of(hosts: Collection[str]) -> SampleEnds:
    return _if_names(source=fold_hosts(hosts))


def _if_names(**ends: str) -> SampleEnds:
    fit = all(0 < len(name) <= MAX_NAME_CHARS and name.isprintable() for name in ends.values())
    return ends if fit else {}


def number(cell: str | None, scale: float = 1) -> float | None:
    """A printed figure. Zero is one too small to print, so it is unknown."""
    if cell is None:
        return None
    if not re.fullmatch(r"\d+\.?\d*(?:e[+-]?\d+)?", cell, re.ASCII | re.IGNORECASE):
        raise ValueError(f"{cell[:40]!r} is not a number")
    return float(cell) * scale or None


def size(cell: str) -> int:
    if not (whole := re.fullmatch(r"(\d{1,18})(?:\.0+)?", cell)):
        raise ValueError(f"{cell[:40]!r} is not a size in bytes")
    return int(whole[1])

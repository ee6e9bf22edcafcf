"""nccl-tests. Columns are found by name, since releases differ; the first set is out-of-place.

A row is printed in three parts, between which NCCL may log. A run's rows are held until its
closing line says whether their values were right.
"""

import re
import sys
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from pipeline.nettest.events import Sample
from pipeline.nettest.formats.printouts import (
    CUT_ROW,
    PrintedLine,
    SampleEnds,
    Table,
    Transcript,
    ends_of,
    group_of,
    number,
    size,
)
from pipeline.nettest.formats.results import MAX_SAMPLES

WRONG_VALUES = "the collective gave wrong values"

_PROGRAM = re.compile(
    r"\b(all_reduce|all_gather|reduce_scatter|reduce|broadcast|alltoallv?|scatter|gather"
    r"|sendrecv|hypercube)_(?:perf|test)(?:_mpi)?\b"
)
_RANK = re.compile(
    r"#\s*Rank\s+(\d+)\s+(?:Group\s+(\d+)\s+)?(?:Pid\s+\d+\s+)?(?:on\s+(\S+)|uses)\s+device", re.I
)
_HEADER = re.compile(r"#\s*(?:size|bytes)\s.{0,200}\salgbw\s+busbw")
_VERDICT = re.compile(r"#?\s*out of bounds values\s*:\s*(\d\S*)\s*(failed)?")
_LOG = re.compile(r":\d+:\d+ \[\d+\] (?:\S+ ){0,2}NCCL [A-Z]+")
_VALUE = re.compile(r"-?\d[\d.]*(?:e[+-]\d+)?|N/A|-?(?:nan|inf)\b", re.I)
_CHECKS = ("#wrong", "error", "res")
_ROUNDING = {"half": 1e-2, "bfloat16": 1e-2, "float": 1e-5, "double": 1e-12}
"""The largest `error` that nccl-tests allows for each further rank."""


class _Check(IntEnum):
    RIGHT = 0
    NOT_MADE = 1
    DOUBTFUL = 2
    WRONG = 3


class _Rank(NamedTuple):
    number: int
    group: str | None
    host: str | None


class NcclTable(Table):
    name = "nccl"
    mark = (
        r"(?mi)^[^{\n]{0,40}#\s*(nThread\s+\d+\s+nGpus|(size|bytes)\s.{0,200}\salgbw\s+busbw)"
        r"|^\S{1,100} \[\d+\] NCCL INFO "
    )

    def __init__(self, transcript: Transcript) -> None:
        super().__init__(transcript)
        self._program = self._test = "collective"
        self._listed: list[_Rank] = []
        self._ranks: list[_Rank] = []
        self._hosts: set[str] = set()
        self._begun: tuple[PrintedLine, list[str]] | None = None
        self._held: list[tuple[PrintedLine, Sample, _Check]] = []

    def note(self, line: PrintedLine) -> None:
        text = line.text.lower()
        if program := _PROGRAM.search(text):
            self._program = program[1].replace("all_", "all")
        elif re.match(r"#\s*(?:using devices|nthread\s)", text):
            self._listed = []
        elif rank := _RANK.match(line.text):
            self._listed.append(_Rank(int(rank[1]), rank[2], rank[3]))
        elif _HEADER.match(text):
            # `redop` is a word or blank, and so is left out, as its cells are.
            names = [name for name in text[1:].split() if name not in ("redop", "op", "timestamp")]
            self.open(names, _ends(self._listed))
            self._test, self._ranks = self._program, self._listed.copy()
            self._hosts = {rank.host for rank in self._ranks if rank.host}
        elif verdict := _VERDICT.match(text):
            self._listed = []
            self._conclude(passed=not (verdict[1].strip("0") or verdict[2]), verdict=line)

    def is_row(self, cells: Sequence[str]) -> bool:
        """Or a later part of one."""
        if not _VALUE.fullmatch(cells[0]):
            return super().is_row(cells)
        return len(cells) == 1 or bool(_VALUE.match(cells[1]))

    def row(self, line: PrintedLine, cells: Sequence[str]) -> None:
        if "NCCL" in line.text and (log := _LOG.search(line.text)):
            cells = self._before_log(line.text[: log.start()])
        if len(cells) > 2 and cells[2][0].isalpha() and not _VALUE.fullmatch(cells[2]):
            self._end_row()
            self._begun = line, []
            cells = [*cells[:3], *cells[4:]] if cells[3:] and cells[3].isalpha() else cells
        elif not self._begun or len(self._begun[1]) >= len(self.columns):
            raise ValueError("the row is cut short")
        self._extend(self._begun[1], cells)
        if not line.ended and len(self._begun[1]) < len(self.columns):
            self._begun = None
            raise ValueError(CUT_ROW)

    def _extend(self, row: list[str], cells: Sequence[str]) -> None:
        """Words where a part would start are another program's. Any other cell keeps its column."""
        for at, cell in enumerate(cells):
            starts_part = len(row) < len(self.columns) and self.columns[len(row)] == "time"
            if starts_part and not any(map(_VALUE.fullmatch, cells[at : at + 2])):
                return
            row.append(cell)

    def _before_log(self, text: str) -> list[str]:
        """A log line starts with its host's name, which runs into the cell before it."""
        *cells, last = text.split()
        if name := next(
            (last[at:] for at in range(len(last[:40])) if last[at:] in self._hosts), ""
        ):
            last = last.removesuffix(name)
        elif (value := _VALUE.match(last)) and last[value.end() :][:1].isalpha():
            last = value[0]
        elif last[0].isalpha() and len(cells) != 2:
            last = ""
        return [*cells, last] if last else cells

    def _end_row(self) -> None:
        if not self._begun:
            return
        (line, cells), self._begun = self._begun, None
        with self.transcript.rejecting(line):
            if "cputime" in self.columns:
                raise ValueError("the table has CPU times, not the collective's; run without -C")
            lacks_check = len(cells) < len(self.columns) and self.columns[len(cells)] in _CHECKS
            if lacks_check or len(cells) <= self.columns.index("busbw") + 1:
                raise ValueError("the row is cut short")
            row = dict(reversed(list(zip(self.columns, cells, strict=False))))
            self._held.append((line, self.sample(row), self._check(cells)))
        if len(self._held) > MAX_SAMPLES:
            self.finish()

    def _check(self, cells: Sequence[str]) -> _Check:
        places = [at for at, name in enumerate(self.columns) if name in _CHECKS]
        allowed = _ROUNDING.get(cells[2], 0) * max(len(self._ranks) - 1, 1)
        checks = []
        for at in places:
            if at >= len(cells) or cells[at] == "N/A":
                checks.append(_Check.NOT_MADE)
            elif self.columns[at] == "#wrong":
                checks.append(_Check.RIGHT if _at_most(cells[at], 0) else _Check.WRONG)
            elif _at_most(cells[at], allowed):
                checks.append(_Check.RIGHT)
            elif not _at_most(cells[at], sys.float_info.max):
                checks.append(_Check.WRONG)
            else:
                # Old releases print an error for an in-place all-to-all, which they do not count.
                is_sure = at == places[0] and not _at_most(cells[at], max(2 * allowed, 0.5))
                checks.append(_Check.WRONG if is_sure else _Check.DOUBTFUL)
        return max(checks, default=_Check.NOT_MADE)

    def sample(self, row: dict[str, str]) -> Sample:
        # The first releases printed `bytes` and milliseconds.
        time_us = number(row.get("time"), 1000 if "bytes" in row else 1)
        size_bytes = size(row[self.columns[0]])
        return Sample(
            tool="nccl",
            transport="nccl",
            test=self._test,
            size_bytes=size_bytes,
            participants=len({rank.number for rank in self._ranks}) or None,
            rtt_us=time_us,
            rtt_mean_us=time_us,
            # This is `algbw`, which is printed to two decimals only.
            bandwidth_bytes_per_s=1e6 * size_bytes / time_us if size_bytes and time_us else None,
            bus_bandwidth_bytes_per_s=number(row["busbw"], 1e9),
        )

    def finish(self) -> None:
        self._conclude(passed=None, verdict=None)

    def _conclude(self, *, passed: bool | None, verdict: PrintedLine | None) -> None:
        """Of a failed run, keep the rows that were checked, if other rows explain the failure."""
        self._end_row()
        held, self._held = self._held, []
        worst = max((check for _, _, check in held), default=_Check.RIGHT)
        if verdict and not passed and worst < _Check.DOUBTFUL:
            reason = f"{WRONG_VALUES} and no row says where, so the whole run is left out"
            self.transcript.upload.reject(verdict.number, reason, verdict.raw)
            return
        allowed = {True: _Check.DOUBTFUL, None: _Check.NOT_MADE, False: _Check.RIGHT}[passed]
        for line, sample, check in held:
            with self.transcript.rejecting(line):
                if check > allowed:
                    unchecked = "this row was not checked, and its run gave wrong values"
                    raise ValueError(unchecked if check is _Check.NOT_MADE else WRONG_VALUES)
                self.transcript.add(sample, self.ends)


def _at_most(cell: str, limit: float) -> bool:
    try:
        return 0 <= float(cell) <= limit
    except ValueError:
        return False


def _ends(ranks: Sequence[_Rank]) -> SampleEnds:
    hosts = [rank.host for rank in ranks if rank.host and rank.host != "localhost"]
    # A build without MPI makes each process a rank 0, and their rows cannot be told apart.
    if len(hosts) < len(ranks) or len({rank.number for rank in ranks}) < len(set(ranks)):
        return {}
    # With NCCL_TESTS_SPLIT, two hosts may each have kept to themselves.
    apart = len({(rank.group, rank.host) for rank in ranks}) == len({rank.group for rank in ranks})
    return group_of(hosts) if apart and len(set(hosts)) > 1 else ends_of(hosts)

"""nccl-tests. Columns are found by name, since releases differ; the first set is out-of-place."""

import re
from collections.abc import Sequence

from pipeline.nettest.events import Sample
from pipeline.nettest.formats.results import Table, number, size, table_format

_PROGRAM = re.compile(
    r"\b(all_reduce|all_gather|reduce_scatter|reduce|broadcast|alltoallv?|scatter|gather"
    r"|sendrecv|hypercube)_(?:perf|test)\b"
)
_HEADER = re.compile(r"#\s*(?:size|bytes)\s.*\salgbw\s+busbw")


class NcclTable(Table):
    def __init__(self) -> None:
        self._names: list[str] = []
        self._test = "collective"
        self._ranks: set[str] = set()

    def note(self, line: str) -> None:
        line = line.lower()
        if program := _PROGRAM.search(line):
            self._test = program[1].replace("all_", "all")
        elif re.match(r"#\s*using devices", line):
            self._ranks = set()
        elif rank := re.match(r"#\s*rank\s+(\d+)\s", line):
            self._ranks.add(rank[1])
        elif _HEADER.match(line):
            self._names = line[1:].split()
            # Some releases leave `redop` blank, and a log line may break into the in-place half.
            names = [name for name in self._names if name != "redop"]
            self.columns = names[: self._names.index("busbw") + 1]

    def sample(self, cells: Sequence[str]) -> Sample:
        if "cputime" in self._names:
            raise ValueError("the table has CPU times, not the collective's; run without -C")
        algbw = self._names.index("algbw")
        if "redop" in self._names and not cells[self._names.index("redop")].isalpha():
            algbw -= 1
        if len(cells) <= algbw + 2:
            raise ValueError("the row is cut short")
        if "#wrong" in self._names and cells[algbw + 2].isdecimal() and int(cells[algbw + 2]):
            raise ValueError("the collective gave wrong values")
        # The first releases printed `bytes` and milliseconds.
        time_us = number(cells[algbw - 1], 1000 if self._names[0] == "bytes" else 1)
        size_bytes = size(cells[0])
        return Sample(
            tool="nccl",
            transport="nccl",
            test=self._test,
            size_bytes=size_bytes,
            participants=len(self._ranks) or None,
            rtt_us=time_us,
            rtt_mean_us=time_us,
            # This is `algbw`, which is printed to two decimals only.
            bandwidth_bytes_per_s=1e6 * size_bytes / time_us if size_bytes and time_us else None,
            bus_bandwidth_bytes_per_s=number(cells[algbw + 1], 1e9),
        )


NCCL = table_format(
    "nccl",
    r"(?mi)^[^{\n]{0,40}#\s*(nThread\s+\d+\s+nGpus|(size|bytes)\s.{0,200}\salgbw\s+busbw)"
    r"|^\S{1,100} \[\d+\] NCCL INFO ",
    NcclTable,
)

"""The Intel MPI Benchmarks. PingPong's time is one way.

Their Mbytes are 10^6 bytes, but were 2^20 up to release 4.
"""

import re
from collections.abc import Sequence

from pipeline.nettest.events import Sample, pingpong_bandwidth
from pipeline.nettest.figures import PINGPONG, STREAM
from pipeline.nettest.formats.printouts import PrintedLine, Table, ends_of, number, size

_RELEASE = re.compile(r"#\s*Intel ?\(R\) MPI Benchmark\D{0,20}(\d+)")
_TITLE = re.compile(r"#\s*Benchmarking\s+([A-Z][\w-]*)")
_PROCESSES = re.compile(r"#\s*(?:#processes\s*=\s*(\d+)|\(\s*(\d+) groups of (\d+) processes)")
_MODE = re.compile(r"#\s*MODE:\s*(\S+)")
_HEADER = re.compile(r"(?:Group\s+)?(?:#bytes\s+)?#repetitions\s")
_LEFT_OUT = re.compile(r"time-out|out-of-mem|int-overflow")
_WRONG = re.compile(r"Error \w+, ?size =")
_TESTS = {"uniband": STREAM, "biband": "stream_both_ways"}
_TIMES = ("t[usec]", "t_avg[usec]", "t_pure[usec]")


class ImbTable(Table):
    name = "imb"
    mark = r"(?m)^[^{\n]{0,40}(?:#\s*Intel ?\(R\) MPI Benchmark|#repetitions\s+(?:t|Mbytes/))"

    _mbyte = 10**6
    _benchmark: str | None = None
    _mode = ""
    _ranks: int | None = None
    _hosts: tuple[str, ...] = ()
    _wrong = False

    def note(self, line: PrintedLine) -> None:
        text = line.text
        if _HEADER.match(text):
            # The ranks past those of this table wait in a barrier.
            self.open(text.split(), ends_of(self._hosts[: self._ranks]))
            self._wrong = False
            self.decimals = 0 if text.endswith("Msg/sec") else 2
        elif not text.startswith("#"):
            # It precedes its row, whose `defects` may still be 0.
            self._wrong |= bool(_WRONG.match(text))
        elif release := _RELEASE.match(text):
            self._mbyte = 10**6 if int(release[1]) >= 2017 else 2**20
            self._hosts, self.transcript.pinning = tuple(self.transcript.pinning.values()), {}
        elif title := _TITLE.fullmatch(text):
            self._benchmark, self._mode, self._ranks = title[1].lower().replace("-", "_"), "", None
        elif count := _PROCESSES.match(text):
            self._ranks = int(count[1]) if count[1] else int(count[2]) * int(count[3])
        elif mode := _MODE.match(text):
            self._mode = "_aggregate" if mode[1] == "AGGREGATE" else ""
        elif " -map " in text:  # which renumbers the ranks
            self._hosts = ()

    def is_row(self, cells: Sequence[str]) -> bool:
        return super().is_row(cells) or bool(cells[1:] and _LEFT_OUT.match(cells[1]))

    def row(self, line: PrintedLine, cells: Sequence[str]) -> None:
        wrong, self._wrong = self._wrong, False
        if why := _LEFT_OUT.search(line.text):
            self.transcript.upload.passed_over[f"sizes that the benchmark left out ({why[0]})"] += 1
        elif "t[usec]" not in self.columns and "Msg/sec" in self.columns and self._is_empty(cells):
            self.transcript.upload.passed_over["bandwidths of empty messages"] += 1
        elif wrong:
            raise ValueError("the benchmark's check found wrong values")
        else:
            super().row(line, cells)

    def _is_empty(self, cells: Sequence[str]) -> bool:
        return dict(zip(self.columns, cells, strict=False)).get("#bytes") == "0"

    def sample(self, row: dict[str, str]) -> Sample:
        if not self._benchmark:
            raise ValueError("no line such as `# Benchmarking PingPong` names this table's test")
        if number(row.get("defects")):
            raise ValueError("the benchmark's check found wrong values")
        size_bytes = size(row["#bytes"]) if "#bytes" in row else None
        legs = 2 if PINGPONG in self._benchmark else 1
        rtt_us = number(next((row[name] for name in _TIMES if name in row), None), legs)
        rate = number(row.get("Mbytes/sec"), self._mbyte)
        rate = rate or number(row.get("Msg/sec"), size_bytes or 0)
        if legs == 2:
            rate = pingpong_bandwidth(size_bytes or 0, rtt_us or 0)
        return Sample(
            tool="imb",
            transport="mpi",
            test=_TESTS.get(self._benchmark, self._benchmark) + self._mode,
            size_bytes=size_bytes,
            participants=None if self._benchmark == PINGPONG else self._ranks,
            rtt_us=rtt_us,
            rtt_mean_us=rtt_us,
            bandwidth_bytes_per_s=rate,
        )

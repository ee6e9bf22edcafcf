"""perftest: ib_write_bw, ib_read_lat and the others.

Its "MB/sec" is 2^20 bytes and its "Gb/sec" 10^9 bits. The latency of a send or a write is one
way, and that of a read or an atomic is a round trip.
"""

import re
from collections.abc import Sequence

from pipeline.nettest.events import Sample, pingpong_bandwidth
from pipeline.nettest.formats.results import Table, number, size, table_format

_VERB = re.compile(
    r"\bib_(read|write|send|atomic)_(?:bw|lat)\b"
    r"|^(?:rdma_)?(read|write|send|atomic)[\w ]{0,60} (?:bw|latency) test"
)
_COLUMN = re.compile(r"#bytes|#iterations|tps average|[a-z\d][\w.% ]{0,30}\[[^\]]{1,9}\]")
_BYTES_PER_S = {"mb/sec": 2**20, "mib/sec": 2**20, "gb/sec": 1e9 / 8}


class PerftestTable(Table):
    def __init__(self) -> None:
        self._verb: str | None = None
        self._both_ways = False

    def note(self, line: str) -> None:
        line = " ".join(line.lower().split())
        if title := _VERB.search(line):
            self._verb, self._both_ways = title[1] or title[2], "bidirectional" in line
        elif line.startswith("#bytes"):
            self.columns = _COLUMN.findall(line)

    def sample(self, cells: Sequence[str]) -> Sample:
        row = dict(zip(self.columns, cells, strict=False))
        for unit, scale in _BYTES_PER_S.items():
            if average := row.get(f"bw average[{unit}]"):
                name = (self._verb, "bw", "both_ways" if self._both_ways else None)
                return Sample(
                    tool="perftest",
                    transport="rdma",
                    test="_".join(filter(None, name)),
                    size_bytes=size(cells[0]),
                    bandwidth_bytes_per_s=number(average, scale),
                )
        return self._latency(row, size(cells[0]))

    def _latency(self, row: dict[str, str], size_bytes: int) -> Sample:
        if not (typical := row.get("t_typical[usec]") or row.get("t_avg[usec]")):
            raise ValueError("the table has neither an average bandwidth nor a time in usec")
        if not self._verb:
            raise ValueError(
                "no title says whether this latency is one way or a round trip; "
                "put the command, such as ib_send_lat, on a line above the table"
            )
        legs = 2 if self._verb in ("send", "write") else 1
        rtt_us = number(typical, legs)
        rate = pingpong_bandwidth(size_bytes, rtt_us or 0)
        return Sample(
            tool="perftest",
            transport="rdma",
            test=f"{self._verb}_lat",
            size_bytes=size_bytes,
            rtt_us=rtt_us,
            rtt_min_us=number(row.get("t_min[usec]"), legs),
            rtt_mean_us=number(row.get("t_avg[usec]"), legs),
            rtt_p99_us=number(row.get("99% percentile[usec]"), legs),
            bandwidth_bytes_per_s=rate and rate * legs / 2,  # a read carries its payload once
        )


PERFTEST = table_format("perftest", r"(?mi)^[^{\n]{0,40}#bytes\s+#iterations", PerftestTable)

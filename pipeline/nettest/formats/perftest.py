"""perftest: ib_write_bw, ib_read_lat and the others, as printed and with `--out_json`.

Its "MB/sec" is 2^20 bytes and its "Gb/sec" 10^9 bits. The latency of a send or a write is one
way, and that of a read or an atomic is a round trip.
"""

import re
from collections.abc import Sequence
from math import log
from typing import NamedTuple

from pipeline.ingest.uploads import CUT_SHORT
from pipeline.nettest.events import Sample, pingpong_bandwidth
from pipeline.nettest.formats.printouts import (
    PrintedLine,
    Printout,
    Table,
    Transcript,
    ends_of,
    number,
    size,
)

_TITLE = re.compile(r"(?:rdma )?(read|write|send|atomic)[\w ]{0,60} (?:bw|latency) test")
_COMMAND = re.compile(r"\bib_(read|write|send|atomic)_(?:bw|lat)\b")
_HEADER = re.compile(r"#bytes (?:#sl )?#iterations")
_COLUMN = re.compile(r"#[a-z]+|tps average|[a-z\d][\w.% ]{0,30}\[[^\]]{1,9}\]")
_IPV4_GID = re.compile(r"gid: (?:00:){10}255:255:(\d{1,3}):(\d{1,3}):(\d{1,3}):(\d{1,3})")
_JOINED = re.compile(r"(\.\d\d)(?=\d+\.\d)")
_BYTES_PER_S = {"mb/sec": 2**20, "mib/sec": 2**20, "gb/sec": 1e9 / 8}

_JSON_TOKEN = re.compile(r'(?<![\w.])([\w.]+)"?\s*:\s*(?:(\{)|"?([^\s,"{}]+))|\}')
_JSON_TIMES = {
    "t_min": "t_min[usec]",
    "t_typical": "t_typical[usec]",
    "t_avg": "t_avg[usec]",
    "percentile_99": "99% percentile[usec]",
}


class _Test(NamedTuple):
    verb: str | None = None
    both_ways: bool = False


def _titled(text: str) -> _Test | None:
    words = text.lower().replace("_", " ")
    title = _TITLE.match(words)
    return _Test(title[1], "bidirectional" in words) if title else None


class PerftestTable(Table):
    name = "perftest"
    mark = r"(?mi)^[^{\n]{0,40}#bytes\s+(?:#sl\s+)?#iterations"

    _test = _Test()
    _title: _Test | None = None
    _command: _Test | None = None
    _on_server = False
    _addresses: tuple[str, ...] = ()
    """On RoCE the GIDs hold the ends' IPv4 addresses, the local one first."""

    def note(self, line: PrintedLine) -> None:
        text = line.text.lower()
        if title := _titled(text):
            self._title, self._addresses = title, ()
        elif command := _COMMAND.search(text):
            self._command = _Test(command[1], "bidirectional" in text)
        elif "waiting for client" in text:
            self._on_server = True
        elif gid := _IPV4_GID.fullmatch(text):
            address = ".".join(str(int(part)) for part in gid.groups())
            self._addresses = (*self._addresses[:1], address)
        elif _HEADER.match(text):
            self._test = self._title or self._command or self._test
            pair = self._addresses[:: -1 if self._on_server else 1]
            self.open(_COLUMN.findall(text), ends_of(pair if len(pair) == 2 else ()))
            self._title = self._command = None
            self._addresses, self._on_server = (), False

    def row(self, line: PrintedLine, cells: Sequence[str]) -> None:
        """Only a tab stands between some figures, and it may have been lost."""
        super().row(line, _JOINED.sub(r"\1 ", line.text).split())

    def sample(self, row: dict[str, str]) -> Sample:
        for unit, scale in _BYTES_PER_S.items():
            if average := row.get(f"bw average[{unit}]"):
                return _bandwidth(self._test, size(row["#bytes"]), number(average, scale))
        return _latency(self._test, size(row["#bytes"]), row)


class PerftestJson(Printout):
    """Read by its tokens, since many releases leave out quotes and misplace commas."""

    name = "perftest-json"
    mark = r'\btest_info"?\s*:\s*\{[^{}]{0,2000}?\btest"?\s*:|\bMsgSize"?\s*:\s*\d+,'

    def __init__(self, transcript: Transcript) -> None:
        super().__init__(transcript)
        self._test = _Test()
        self._section: str | None = None
        self._results: list[tuple[PrintedLine, dict[str, str]]] = []

    def note(self, line: PrintedLine) -> None:
        if not (
            self._section or self._results or "test_info" in line.text or "results" in line.text
        ):
            return
        for key, opens, value in _JSON_TOKEN.findall(line.text):
            if opens and key in ("test_info", "results"):
                if self._section or (key == "test_info" and self._test.verb):
                    self.finish()
                self._section = key
                if key == "results":
                    self._results.append((line, {}))
            elif not key and self._section:
                self._section = None
            elif not key:
                self.finish()
            elif (self._section, key) == ("test_info", "test"):
                self._test = _titled(value) or _Test()
            elif self._section == "results":
                if key in self._results[-1][1]:
                    self._results.append((line, {}))
                self._results[-1][1][key] = value

    def finish(self) -> None:
        if self._section == "results":
            line, _ = self._results.pop()
            self.transcript.upload.reject(line.number, CUT_SHORT, line.raw)
        results = [(line, fields) for line, fields in self._results if "MsgSize" in fields]
        ends = self.transcript.ends({}) if results else {}
        for line, fields in results:
            with self.transcript.rejecting(line):
                self.transcript.add(self._sample(fields), ends)
        self._test, self._section, self._results = _Test(), None, []

    def _sample(self, fields: dict[str, str]) -> Sample:
        size_bytes = size(fields["MsgSize"])
        if "BW_average" not in fields:
            row = {column: fields[key] for key, column in _JSON_TIMES.items() if key in fields}
            return _latency(self._test, size_bytes, row)
        # The document does not say whether `--report_gbits` was given, but the message rate does.
        if not (roughly := number(fields.get("MsgRate"), 1e6 * size_bytes)):
            raise ValueError("without a MsgRate, BW_average may be in MiB/s or in Gb/s")
        rates = (number(fields["BW_average"], scale) for scale in _BYTES_PER_S.values())
        rate = min(filter(None, rates), key=lambda r: abs(log(r) - log(roughly)), default=roughly)
        return _bandwidth(self._test, size_bytes, rate)


def _bandwidth(test: _Test, size_bytes: int, bytes_per_s: float | None) -> Sample:
    return Sample(
        tool="perftest",
        transport="rdma",
        test="_".join(filter(None, (test.verb, "bw", "both_ways" if test.both_ways else None))),
        size_bytes=size_bytes,
        bandwidth_bytes_per_s=bytes_per_s,
    )


def _latency(test: _Test, size_bytes: int, row: dict[str, str]) -> Sample:
    if not (typical := row.get("t_typical[usec]") or row.get("t_avg[usec]")):
        raise ValueError("the result has neither an average bandwidth nor a time in usec")
    if not test.verb:
        raise ValueError(
            "no title says whether this latency is one way or a round trip; "
            "put the command, such as ib_send_lat, on a line above the table"
        )
    legs = 2 if test.verb in ("send", "write") else 1
    rtt_us = number(typical, legs)
    rate = pingpong_bandwidth(size_bytes, rtt_us or 0)
    return Sample(
        tool="perftest",
        transport="rdma",
        test=f"{test.verb}_lat",
        size_bytes=size_bytes,
        rtt_us=rtt_us,
        rtt_min_us=number(row.get("t_min[usec]"), legs),
        rtt_mean_us=number(row.get("t_avg[usec]"), legs),
        rtt_p99_us=number(row.get("99% percentile[usec]"), legs),
        bandwidth_bytes_per_s=rate and rate * legs / 2,  # a read carries its payload once
    )

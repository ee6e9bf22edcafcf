"""The OSU micro-benchmarks. Their MB is 10^6 bytes, and a ping-pong's latency is one way."""

import re

from pipeline.nettest.events import Sample, pingpong_bandwidth
from pipeline.nettest.figures import PINGPONG, STREAM
from pipeline.nettest.formats.printouts import PrintedLine, Table, ends_of, number, size

_TITLE = re.compile(r"# *OSU (MPI\S*|\S+) +(.{0,200}?) *Test\b")
_HEADER = re.compile(r"#\s*(?=size|avg latency|overall).{0,100}(?:\(us\)|mb/s|messages/s)")
_COLUMN = re.compile(r"size|iterations|validation|messages/s|mb/s|[a-z][\w. -]{0,40}\([^)]{1,9}\)")
_TESTS = {
    "latency": PINGPONG,
    "multi_latency": "pingpong_pairs",
    "multi_threaded_latency": "pingpong_threads",
    "multi_process_latency": "pingpong_processes",
    "bandwidth": STREAM,
    "bi_directional_bandwidth": "stream_both_ways",
    "multiple_bandwidth_message_rate": "stream_pairs",
    "all_to_all_personalized_exchange_latency": "alltoall",
}


class OsuTable(Table):
    name = "osu"
    mark = r"(?m)^[^{\n]{0,40}#\s*OSU\s.{0,200}Test\b"

    _test: str | None = None
    _transport = "mpi"
    _hosts: tuple[str, ...] = ()

    def note(self, line: PrintedLine) -> None:
        if not line.text.startswith("#"):
            return
        if title := _TITLE.match(line.text):
            # One-sided tests are titled like `MPI_Put Latency`, and GPU ones `MPI-CUDA Latency`.
            self._transport, _, operation = title[1].lower().partition("_")
            name = "_".join(re.findall(r"[a-z0-9]+", f"{operation} {title[2]}".lower()))
            self._test = _TESTS.get(name, name.removesuffix("_latency"))
            self._hosts, self.transcript.pinning = tuple(self.transcript.pinning.values()), {}
            self.transcript.turn_to(None)
        elif self._test and _HEADER.match(text := line.text.lower()):
            columns = [re.sub(r"\s", "", name) for name in _COLUMN.findall(text)]
            self.open(columns, ends_of(self._hosts))

    def sample(self, row: dict[str, str]) -> Sample:
        if row.get("validation", "pass").lower().startswith("fail"):
            raise ValueError("the benchmark's validation failed")
        size_bytes = size(row["size"]) if "size" in row else None
        legs = 2 if str(self._test).startswith(PINGPONG) else 1
        mean = row.get("latency(us)") or row.get("avglatency(us)") or row.get("overall(us)")
        rtt_us = number(row.get("p50taillat(us)", mean), legs)
        rate = number(next((cell for name, cell in row.items() if "mb/s" in name), None), 1e6)
        if legs == 2:
            rate = pingpong_bandwidth(size_bytes or 0, rtt_us or 0)
        return Sample(
            tool="osu",
            transport=self._transport,
            test=self._test,
            size_bytes=size_bytes,
            participants=len(self._hosts) if len(self._hosts) > 2 else None,
            rtt_us=rtt_us,
            rtt_mean_us=number(mean, legs),
            rtt_p99_us=number(row.get("p99taillat(us)"), legs),
            bandwidth_bytes_per_s=rate,
        )

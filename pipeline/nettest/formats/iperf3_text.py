"""What iperf3 prints, as a client or a server. Its bits count in 1000s and its Bytes in 1024s."""

import re
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime

from pipeline.nettest.endpoints import join_endpoint
from pipeline.nettest.events import Sample
from pipeline.nettest.formats.iperf3 import UNFINISHED, stream_test
from pipeline.nettest.formats.printouts import PrintedLine, Printout, Transcript

_DECIMAL = r"\d{1,15}(?:\.\d{1,9})?"
# `--timestamps` and `--title` put text before these, so they are searched for.
_OPENING = re.compile(r"Connecting to host (\S+), port (\d+)|Accepted connection from \S+, port")
_CONNECTED = re.compile(r"\[ *(\d+)\] local (\S+) port (\d+) connected to (\S+) port (\d+)")
_TIME = re.compile(r"Time: (\w{3}, \d\d \w{3} \d{4} \d\d:\d\d:\d\d (?:GMT|UTC))")
_SETTINGS = re.compile(r"Starting Test: protocol: (\w+), \d+ streams, (\d+) byte blocks")
_ERROR = re.compile(r"iperf3: ((?:error|interrupt) - .*|the \w+ has terminated)")
_ROW = re.compile(
    rf"\[ *(?P<id>\d+|SUM)\](?:\[(?P<role>[TR]X-[CS])\])?\s*(?P<from>{_DECIMAL})-(?P<to>{_DECIMAL})"
    rf"\s*sec\s+(?P<amount>{_DECIMAL}) (?P<amount_prefix>[KMGT]?)Bytes"
    rf"\s+(?P<rate>{_DECIMAL}) (?P<prefix>[KMGT]?)(?P<unit>bits|Bytes)/sec(?P<rest>.*)"
)
_LOSS = re.compile(r" ms\s+(\d{1,18})/ *(\d{1,18})\s+\(.*\)")


@dataclass
class _PrintedRun:
    first: PrintedLine | None = None
    client: str | None = None
    server: str | None = None
    on_server: bool = False
    reverse: bool = False
    both_ways: bool = False
    transport: str = "tcp"
    block_bytes: int | None = None
    at_ms: int | None = None
    limited: bool = False
    failed: bool = False
    done: bool = False
    streams: set[str] = field(default_factory=set)
    totals: dict[tuple[bool, str, str], float] = field(default_factory=dict)
    """Bytes a second, by whether they go to the client, the side that counted, and the stream."""

    def samples(self) -> list[Sample]:
        streams = max(len(self.streams) // (2 if self.both_ways else 1), 1)
        return [
            Sample(
                tool="iperf3",
                transport=self.transport,
                test=stream_test(streams, both_ways=self.both_ways),
                source=self.server if back else self.client,
                target=self.client if back else self.server,
                size_bytes=self.block_bytes,
                at_ms=self.at_ms,
                bandwidth_bytes_per_s=rate,
                # UDP is limited by default, and only `--verbose` tells if it was not.
                throttled=self.limited or (self.transport == "udp" and not self.block_bytes),
            )
            for back, rate in self._ways(streams)
        ]

    def _total(self, back: bool, side: str, streams: int) -> float | None:
        rates = {id_: rate for (*of, id_), rate in self.totals.items() if of == [back, side]}
        return rates.get("SUM", next(iter(rates.values()), None) if streams == 1 else None)

    def _ways(self, streams: int) -> list[tuple[bool, float]]:
        ways = []
        for back in (False, True) if self.both_ways else (False,):
            sent, received = (self._total(back, side, streams) for side in ("sender", "receiver"))
            if self.on_server and sent and not received:  # it is not told what arrived
                ways.append((True, sent))
            elif received or (received == 0 and (self.done or self.on_server)):
                ways.append((back or self.reverse, received))
            else:  # a client that is stopped prints 0 for the receiver
                raise ValueError(UNFINISHED)
        return ways


class Iperf3Text(Printout):
    name = "iperf3-text"
    mark = (
        rf"{_OPENING.pattern}|{_CONNECTED.pattern}|iperf3: error - "
        r"|(?:bits|Bytes)/sec .{0,60} (?:sender|receiver)\b"
    )

    def __init__(self, transcript: Transcript) -> None:
        super().__init__(transcript)
        self._run = _PrintedRun()
        self._after_rule = self._in_summary = self._quoting = False

    def note(self, line: PrintedLine) -> None:
        text = line.text
        if text.startswith("#"):
            return
        if "iperf Done" in text:
            self._run.done = True
            self.finish()
        elif "Server listening on" in text and not self._quoting:
            self.finish()
        elif opening := _OPENING.search(text):
            if opening[1] or not self._quoting:
                self._begin(line, opening)
        elif error := _ERROR.search(text):
            self._fail(error[1])
        elif not self._quoting:
            self._take(line)

    def _take(self, line: PrintedLine) -> None:
        text = line.text
        if row := _ROW.search(text):
            self._count(line, row)
        elif connected := _CONNECTED.search(text):
            self._connect(line, connected)
        elif time := _TIME.search(text):
            if self._run.first:
                self.finish()
            self._run.at_ms = int(parsedate_to_datetime(time[1]).timestamp()) * 1000
        elif settings := _SETTINGS.search(text):
            self._run.transport, self._run.block_bytes = settings[1].lower(), int(settings[2])
        elif "[ ID]" in text:
            self._in_summary = self._after_rule
        self._after_rule = "- - - -" in text or (self._after_rule and "Test Complete" in text)
        self._run.reverse |= "Reverse mode, remote host" in text
        self._run.limited |= bool(re.search(r"Target Bitrate: [1-9]", text))
        self._quoting = text.endswith("Server output:")  # which repeats the run

    def _begin(self, line: PrintedLine, opening: re.Match[str]) -> None:
        if self._run.first:
            self.finish()
        self.transcript.turn_to(None)
        run = self._run
        run.first, run.on_server = line, not opening[1]
        if opening[1]:
            run.server, run.failed = join_endpoint(opening[1], int(opening[2])), False

    def _connect(self, line: PrintedLine, connected: re.Match[str]) -> None:
        if self._run.totals:
            self.finish()
        run = self._run
        stream, local, local_port, remote, remote_port = connected.groups()
        if not run.first:
            run.first, run.on_server = line, int(local_port) < int(remote_port)
        run.streams.add(stream)
        if run.on_server:
            run.client, run.server = remote, join_endpoint(local, int(local_port))
        else:
            run.client, run.server = local, run.server or join_endpoint(remote, int(remote_port))

    def _count(self, line: PrintedLine, row: re.Match[str]) -> None:
        rate = float(row["rate"]) * _scale(row["prefix"], row["unit"])
        if not rate and (seconds := float(row["to"]) - float(row["from"])) > 0:
            rate = float(row["amount"]) * _scale(row["amount_prefix"], "Bytes") / seconds
        loss, side = _LOSS.search(row["rest"]), row["rest"].rpartition(" ")[2]
        if side not in ("sender", "receiver"):
            # Older releases give only what UDP sent, and the share that was lost.
            if not (self._in_summary and loss and side.endswith(")") and line.ended):
                return
            side, rate = "receiver", rate * (1 - int(loss[1]) / max(int(loss[2]), 1))
        key = row["role"] in ("RX-C", "TX-S"), side, row["id"]
        if key in self._run.totals:
            self.finish()
        run = self._run
        run.first, run.totals[key] = run.first or line, rate
        run.streams |= {row["id"]} - {"SUM"}
        if row["role"]:
            run.both_ways, run.on_server = True, row["role"].endswith("S")
        if loss:
            run.transport = "udp"

    def _fail(self, error: str) -> None:
        """A server's message may come before its run's buffered lines, or after them."""
        run = self._run
        if error == "interrupt - the server has terminated" and (run.totals or not run.first):
            return  # that is how one is stopped
        if error.startswith("error - unable to connect") and run.totals:
            self.finish()
        self._run.failed = True
        raise ValueError(f"iperf3 failed: {error}")

    def finish(self) -> None:
        run, self._run = self._run, _PrintedRun()
        self._after_rule = self._in_summary = self._quoting = False
        if run.first and (run.done or not run.failed):
            with self.transcript.rejecting(run.first):
                self.transcript.samples += run.samples()


def _scale(prefix: str, unit: str) -> float:
    """To bytes."""
    power = " KMGT".index(prefix or " ")
    return float(1024**power if unit == "Bytes" else 1000**power / 8)

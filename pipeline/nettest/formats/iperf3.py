"""`iperf3 -J`. Rates are bits a second, and the receiver's is the one that was delivered."""

from typing import Any

from pydantic import AliasPath, BaseModel, Field

from pipeline.nettest.endpoints import join_endpoint
from pipeline.nettest.events import Sample
from pipeline.nettest.figures import STREAM
from pipeline.nettest.formats.results import json_format


def _at(section: str, *path: str | int, default: Any = ...) -> Any:
    return Field(default, validation_alias=AliasPath(section, *path))


class _Total(BaseModel, defer_build=True):
    bits_per_second: float
    lost_percent: float = 0


class _Run(BaseModel, defer_build=True):
    at_s: int = _at("start", "timestamp", "timesecs")
    local_host: str = _at("start", "connected", 0, "local_host")
    local_port: int = _at("start", "connected", 0, "local_port")
    remote_host: str = _at("start", "connected", 0, "remote_host")
    server_host: str | None = _at("start", "connecting_to", "host", default=None)
    server_port: int = _at("start", "connecting_to", "port", default=0)
    protocol: str = _at("start", "test_start", "protocol")
    streams: int = _at("start", "test_start", "num_streams")
    block_bytes: int = _at("start", "test_start", "blksize")
    reverse: bool = _at("start", "test_start", "reverse", default=False)
    rate_limit: float = _at("start", "target_bitrate", default=0)
    received: _Total | None = _at("end", "sum_received", default=None)
    received_back: _Total | None = _at("end", "sum_received_bidir_reverse", default=None)
    sent: _Total | None = _at("end", "sum_sent", default=None)
    sent_back: _Total | None = _at("end", "sum_sent_bidir_reverse", default=None)
    udp: _Total | None = _at("end", "sum", default=None)


def _samples(document: dict[str, Any]) -> list[Sample]:
    if error := document.get("error"):
        raise ValueError(f"iperf3 failed: {error}")
    run = _Run.model_validate(document)
    # The client's port is a new one each time, so it is no part of its name.
    if run.server_host:
        client, server = run.local_host, join_endpoint(run.server_host, run.server_port)
    else:
        client, server = run.remote_host, join_endpoint(run.local_host, run.local_port)
    forth = (server, client) if run.reverse else (client, server)
    ways = [(forth, _bits_per_s(run.received or run.udp, run.sent))]
    test = STREAM if run.streams == 1 else f"{STREAM}_x{run.streams}"
    if run.received_back:
        ways.append(((server, client), _bits_per_s(run.received_back, run.sent_back)))
        test += "_both_ways"
    return [
        Sample(
            tool="iperf3",
            transport=run.protocol.lower(),
            test=test,
            source=source,
            target=target,
            size_bytes=run.block_bytes,
            at_ms=run.at_s * 1000,
            bandwidth_bytes_per_s=bits / 8,
            throttled=run.rate_limit > 0,
        )
        for (source, target), bits in ways
    ]


def _bits_per_s(received: _Total | None, sent: _Total | None) -> float:
    if received is None:
        raise ValueError("the run has no totals, so it did not finish")
    if sent is None:  # older releases give only what UDP sent, and the share that was lost
        return received.bits_per_second * (1 - received.lost_percent / 100)
    # A server that sends is not told what arrived.
    return received.bits_per_second or sent.bits_per_second


IPERF3 = json_format("iperf3", r'"start":\s*\{\s*"connected":\s*\[|"version":\s*"iperf 3', _samples)

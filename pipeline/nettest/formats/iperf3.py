"""`iperf3 -J` and `--json-stream`. The receiver's rate is the one that was delivered."""

import json
from collections.abc import Iterator
from typing import Any

from pydantic import AliasPath, BaseModel, Field

from pipeline.ingest.uploads import Upload
from pipeline.nettest.endpoints import join_endpoint
from pipeline.nettest.events import Sample
from pipeline.nettest.figures import STREAM
from pipeline.nettest.formats.results import json_documents, rejecting, result_format

UNFINISHED = "the run has no totals, so it did not finish"
BACK = "_bidir_reverse"


def _at(section: str, *path: str | int, default: Any = ...) -> Any:
    return Field(default, validation_alias=AliasPath(section, *path))


class _Total(BaseModel, defer_build=True):
    bits_per_second: float
    lost_percent: float = 0


class _Run(BaseModel, defer_build=True):
    at_s: int = _at("start", "timestamp", "timesecs")
    connections: list[Any] = _at("start", "connected")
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
    sums: dict[str, Any] = _at("end", default={})

    def bits_per_s(self, way: str) -> float | None:
        sent, received, udp = (
            _Total.model_validate(self.sums[name + way]) if name + way in self.sums else None
            for name in ("sum_sent", "sum_received", "sum")
        )
        if not (received := received or udp):
            return None
        if not sent:  # older releases give only what UDP sent, and the share that was lost
            return received.bits_per_second * (1 - received.lost_percent / 100)
        # A server that sends is not told what arrived.
        return received.bits_per_second or (0 if self.server_host else sent.bits_per_second)


def stream_test(streams: int, *, both_ways: bool) -> str:
    return STREAM + (f"_x{streams}" if streams != 1 else "") + ("_both_ways" if both_ways else "")


def _samples(document: dict[str, Any]) -> list[Sample]:
    if error := document.get("error"):
        raise ValueError(f"iperf3 failed: {error}")
    run = _Run.model_validate(document)
    # The client's port is a new one each time, so it is no part of its name.
    if run.server_host:
        client, server = run.local_host, join_endpoint(run.server_host, run.server_port)
    else:
        client, server = run.remote_host, join_endpoint(run.local_host, run.local_port)
    if (forth := run.bits_per_s("")) is None:
        raise ValueError(UNFINISHED)
    back = run.bits_per_s(BACK)
    both_ways = back is not None or len(run.connections) == 2 * run.streams
    if back is not None:
        ways = [(client, server, forth), (server, client, back)]
    else:  # of keys that came twice, a tool such as jq has kept the later
        ways = [(server, client, forth) if run.reverse or both_ways else (client, server, forth)]
    return [
        Sample(
            tool="iperf3",
            transport=run.protocol.lower(),
            test=stream_test(run.streams, both_ways=both_ways),
            source=source,
            target=target,
            size_bytes=run.block_bytes,
            at_ms=run.at_s * 1000,
            bandwidth_bytes_per_s=bits / 8,
            throttled=run.rate_limit > 0,
        )
        for source, target, bits in ways
    ]


def _with_both_ways(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Older releases give each sum of a bidirectional run twice, the client's first."""
    fields: dict[str, Any] = {}
    for key, value in pairs:
        fields[key + BACK if key in fields and key.startswith("sum") else key] = value
    return fields


def _runs(upload: Upload) -> Iterator[tuple[int, dict[str, Any], str]]:
    """Each run as `-J` writes it. A stream gives that document's keys as events."""
    streamed: list[tuple[int, dict[str, Any], str]] = []
    with upload.until_refused():
        for line, parsed, raw in json_documents(upload):
            event = parsed.get("event")
            if event not in (None, "start", "end", "error"):
                continue
            document = json.loads(raw, object_pairs_hook=_with_both_ways)
            if streamed and (event in (None, "start") or event in streamed[0][1]):
                yield streamed.pop()
            if not event:
                yield line, document, raw
                continue
            streamed = streamed or [(line, {}, raw)]
            streamed[0][1][event] = document.get("data")
            if event == "end":
                yield streamed.pop()
    yield from streamed


def _read(upload: Upload) -> Iterator[Sample]:
    for line, document, raw in _runs(upload):
        with rejecting(upload, line, raw):
            yield from _samples(document)


IPERF3 = result_format(
    "iperf3",
    r'"(?:start|data)":\s*\{\s*"connected":\s*\[|"version":\s*"iperf 3'
    r'|\{"event":\s*"error",\s*"data":\s*"',
    _read,
)

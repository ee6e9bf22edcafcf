"""H2O's NetworkTestV3 reply: one origin's mean round trips to every node, and a collective."""

import re
from collections.abc import Iterator
from math import isfinite
from typing import Any

from pydantic import BaseModel

from pipeline.ingest.uploads import Upload
from pipeline.nettest.events import Sample
from pipeline.nettest.figures import BCAST_REDUCE, PINGPONG
from pipeline.nettest.formats.results import json_documents, rejecting, result_format


class _Column(BaseModel, defer_build=True):
    name: str


class _Table(BaseModel, defer_build=True):
    description: str | None = None
    columns: list[_Column] = []


class _Reply(BaseModel, defer_build=True):
    nodes: list[str]
    microseconds: list[list[float | None]]
    bandwidths: list[list[float | None]]
    microseconds_collective: list[float | None] | None = None
    bandwidths_collective: list[float | None] | None = None
    table: _Table | None = None


def h2o_samples(document: Any) -> list[Sample]:
    reply = _Reply.model_validate(document)
    count = len(reply.microseconds)
    collective_us = reply.microseconds_collective or [None] * count
    collective_rates = reply.bandwidths_collective or [None] * count
    if any(len(row) != len(reply.nodes) for row in reply.microseconds + reply.bandwidths) or any(
        len(by_size) != count for by_size in (reply.bandwidths, collective_us, collective_rates)
    ):
        raise ValueError("the arrays do not have one value for each size and node")
    table = reply.table or _Table()
    launched = re.fullmatch(r"Launched from (\S+)", table.description or "")
    shared: dict[str, Any] = {"tool": "h2o", "transport": "tcp"}
    shared["source"] = launched and _endpoint(launched[1])
    samples = []
    for row, size_bytes in enumerate(_sizes(reply, table)):
        results: list[tuple[dict[str, Any], float | None, float | None]] = [
            ({"test": PINGPONG, "target": _endpoint(node)}, us, rate)
            for node, us, rate in zip(
                reply.nodes, reply.microseconds[row], reply.bandwidths[row], strict=True
            )
        ]
        everyone = {"test": BCAST_REDUCE, "participants": len(reply.nodes)}
        if reply.microseconds_collective:
            results.append((everyone, collective_us[row], collective_rates[row]))
        samples += [
            Sample(**shared | subject | _result(us, rate), size_bytes=size_bytes)
            for subject, us, rate in results
        ]
    return samples


def _result(microseconds: float | None, bytes_per_s: float | None) -> dict[str, Any]:
    if microseconds is None or not isfinite(microseconds):
        return {"error": "the reply has no time for this test"}
    return {
        "rtt_us": microseconds,
        "rtt_mean_us": microseconds,
        "bandwidth_bytes_per_s": bytes_per_s,
    }


def _sizes(reply: _Reply, table: _Table) -> list[int | None]:
    """No field holds them: they are in the table's column names, or else follow from the rates."""
    named = [re.fullmatch(r"(\d+)_bytes", column.name) for column in table.columns]
    sizes: list[int | None] = [int(match[1]) for match in named if match]
    if len(sizes) == len(reply.microseconds):
        return sizes
    return list(map(_size, reply.microseconds, reply.bandwidths))


def _size(times_us: list[float | None], rates: list[float | None]) -> int | None:
    for us, rate in zip(times_us, rates, strict=True):
        if us and rate and isfinite(us * rate):
            return round(us * rate / 2e6)
    return None


def _endpoint(node: str) -> str:
    """A node is `NAME/ADDRESS:PORT`, where the name may be missing or say nothing."""
    name, _, address = node.rpartition("/")
    return address if name in ("", "localhost") else f"{name}:{address.rpartition(':')[2]}"


def _read(upload: Upload) -> Iterator[Sample]:
    for line, document, raw in json_documents(upload):
        with rejecting(upload, line, raw):
            yield from h2o_samples(document)


H2O = result_format(
    "h2o",
    r'"schema_name"\s*:\s*"NetworkTestV3"|"(microseconds|bandwidths)(_collective)?"\s*:\s*\[',
    _read,
)

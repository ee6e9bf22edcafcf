"""Rebuild a fabric from the topic alone, for any moment."""

import asyncio
from collections.abc import AsyncIterator
from concurrent.futures import Executor
from contextlib import suppress

from pydantic import TypeAdapter, ValidationError

from pipeline.fabric.events import CHANGES, FabricEvent, FabricRecord
from pipeline.fabric.topology import Topology
from streams.log.protocols import Log, scan

FIRST_WINDOW = 64
LARGEST_WINDOW = 16_384


class _Head(FabricEvent):
    """Enough of a record to tell whether it is worth decoding."""

    kind: str
    part: int = 0


async def rebuild(
    log: Log, fabric: str, held: range, at_ms: int | None = None, threads: Executor | None = None
) -> Topology:
    """Fold the latest whole checkpoint and what follows it, reading back no further than that."""
    later: list[FabricRecord] = []
    undecoded: list[bytes] = []

    def fold() -> Topology:
        """This takes a thread: a large fabric would hold up a serving process."""
        for value in undecoded:
            with suppress(ValidationError):
                later.append(CHANGES.decode(value))
        undecoded.clear()
        topology = Topology()
        for record in reversed(later):
            topology.apply(record)
        return topology

    async for head, value in _backwards(log, held):
        if head.fabric != fabric or head.kind.startswith("port_"):
            continue
        if at_ms is not None and head.at_ms > at_ms:
            continue
        undecoded.append(value)
        if head.kind == "checkpoint" and head.part == 0:
            topology = await asyncio.get_running_loop().run_in_executor(threads, fold)
            if topology.checkpoints:
                return topology
    return await asyncio.get_running_loop().run_in_executor(threads, fold)


async def fabric_names(log: Log) -> list[str]:
    held = (await log.bounds(CHANGES))[0]
    heads = _backwards(log, held, containing=b"checkpoint")
    return sorted({head.fabric async for head, _ in heads if head.kind == "checkpoint"})


async def _backwards(
    log: Log, held: range, containing: bytes = b""
) -> AsyncIterator[tuple[_Head, bytes]]:
    heads = TypeAdapter(_Head)
    stop, size = held.stop, FIRST_WINDOW
    while stop > held.start:
        window = range(max(held.start, stop - size), stop)
        values = [value async for records in scan(log, CHANGES, window) for value in records.values]
        for value in reversed(values):
            if containing not in value:
                continue
            try:
                head = heads.validate_json(value)
            except ValidationError:
                continue  # the consumer makes a dead letter of it
            yield head, value
        stop, size = window.start, min(size * 4, LARGEST_WINDOW)

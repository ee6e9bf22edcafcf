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
LOOKS_COMPARED = 1000
"""So many looks in a row may be from a clock that was behind, without hiding earlier moments."""


class _Head(FabricEvent):
    """Enough of a record to tell whether it is worth decoding."""

    kind: str
    part: int = 0


async def rebuild(
    log: Log, fabric: str, held: range, at_ms: int | None = None, threads: Executor | None = None
) -> Topology:
    """Fold the latest whole checkpoint and what follows it, reading back no further than that."""
    if at_ms is not None:
        held = range(held.start, await _end_at(log, fabric, held, at_ms))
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

    async for _, head, value in _looks(log, fabric, held):
        undecoded.append(value)
        if head.kind == "checkpoint" and head.part == 0:
            topology = await asyncio.get_running_loop().run_in_executor(threads, fold)
            if topology.checkpoints:
                return topology
    return await asyncio.get_running_loop().run_in_executor(threads, fold)


async def _end_at(log: Log, fabric: str, held: range, at_ms: int) -> int:
    """Where the topic ended at a moment: at the first later stamp after the nearest earlier one.

    Changes build on each other, so one with a wrong stamp is never left out of the middle.
    """
    end, run_end = held.start, held.stop
    nearest_ms, passed = -1, set()
    async for offset, head, _ in _looks(log, fabric, held):
        if head.at_ms > at_ms:
            run_end = offset
            continue
        if head.at_ms > nearest_ms:
            nearest_ms, end = head.at_ms, run_end
        passed.add(head.at_ms)
        if len(passed) > LOOKS_COMPARED:
            break
    return end


async def last_look(log: Log, fabric: str, until_ms: int) -> int:
    """The time of the last record that is not stamped later than this; 0 if there is none."""
    async for _, head, _ in _looks(log, fabric, (await log.bounds(CHANGES))[0]):
        if head.at_ms <= until_ms:
            return head.at_ms
    return 0


async def was_loaded(log: Log, fabric: str, at_ms: int, digest: str) -> bool:
    held = (await log.bounds(CHANGES))[0]
    async for _, head, _ in _backwards(log, held, containing=digest.encode()):
        if (head.fabric, head.at_ms) == (fabric, at_ms):
            return True
    return False


async def fabric_names(log: Log) -> list[str]:
    held = (await log.bounds(CHANGES))[0]
    heads = _backwards(log, held, containing=b"checkpoint")
    return sorted({head.fabric async for _, head, _ in heads if head.kind == "checkpoint"})


async def _looks(log: Log, fabric: str, held: range) -> AsyncIterator[tuple[int, _Head, bytes]]:
    """A fabric's records, the last first, without what hosts say of their own ports."""
    async for offset, head, value in _backwards(log, held):
        if head.fabric == fabric and not head.kind.startswith("port_"):
            yield offset, head, value


async def _backwards(
    log: Log, held: range, containing: bytes = b""
) -> AsyncIterator[tuple[int, _Head, bytes]]:
    heads = TypeAdapter(_Head)
    stop, size = held.stop, FIRST_WINDOW
    while stop > held.start:
        window = range(max(held.start, stop - size), stop)
        read = scan(log, CHANGES, window)
        values = [one async for some in read for one in zip(some.offsets, some.values, strict=True)]
        for offset, value in reversed(values):
            if containing not in value:
                continue
            try:
                head = heads.validate_json(value)
            except ValidationError:
                continue  # the consumer makes a dead letter of it
            yield offset, head, value
        stop, size = window.start, min(size * 4, LARGEST_WINDOW)

"""Write topics as JSON Lines, oldest first.

The first line describes the log and the last counts the records. Each line between is a record.
Its `event` comes last and is the record's own bytes, since the journal holds their digests;
bytes that are not one line of JSON stand in `base64` instead.
"""

import asyncio
import base64
import heapq
import json
from bisect import bisect_right
from collections.abc import AsyncGenerator, Sequence
from contextlib import AsyncExitStack, aclosing
from typing import Any, BinaryIO

import orjson

from streams.errors import GridtideError
from streams.log.protocols import Log, RecordBatch, scan
from streams.runtime.journal import is_journal
from streams.topic import Topic

FORMAT = 1
SNAPSHOT_TRIES = 100


async def export_topics(
    log: Log, topics: Sequence[Topic[Any]], out: BinaryIO, *, whole: bool = True
) -> int:
    """Return the number of records. `whole` says that the log has no other topics."""
    bounds = await _snapshot(log, topics)
    starts = {topic.name: [held.start for held in bounds[topic]] for topic in topics}
    header = {"gridtide_log": FORMAT, "width": log.partitions, "starts": starts, "whole": whole}
    out.write(orjson.dumps(header) + b"\n")
    count, shown = 0, _for_terminal if out.isatty() else bytes
    async with AsyncExitStack() as stack:
        scans = [
            await stack.enter_async_context(aclosing(scan(log, topic, held, partition)))
            for topic in topics
            for partition, held in enumerate(bounds[topic])
        ]
        async for records, rows in _oldest_first(scans):
            out.writelines(map(shown, (_line(records, row) for row in rows)))
            count += len(rows)
    out.write(orjson.dumps({"records": count}) + b"\n")
    out.flush()
    return count


async def _snapshot(log: Log, topics: Sequence[Topic[Any]]) -> dict[Topic[Any], list[range]]:
    """Bounds taken while the journal stood still, so that no output lacks its entry."""

    async def bounds_of(some: Sequence[Topic[Any]]) -> dict[Topic[Any], list[range]]:
        return dict(zip(some, await asyncio.gather(*map(log.bounds, some)), strict=True))

    journals = list(filter(is_journal, topics))
    for _ in range(SNAPSHOT_TRIES):
        before, bounds = await bounds_of(journals), await bounds_of(topics)
        if before == {topic: bounds[topic] for topic in journals} == await bounds_of(journals):
            return bounds
    raise GridtideError("the consumers are too busy for a consistent export; stop them first")


async def _oldest_first(
    scans: Sequence[AsyncGenerator[RecordBatch, None]],
) -> AsyncGenerator[tuple[RecordBatch, range], None]:
    heads: list[tuple[int, int, RecordBatch, int]] = []

    async def push(number: int, records: RecordBatch | None, row: int) -> None:
        while records is None or row == len(records):
            if (records := await anext(scans[number], None)) is None:
                return
            row = 0
        heapq.heappush(heads, (records.stamps_ms[row], number, records, row))

    for number in range(len(scans)):
        await push(number, None, 0)
    while heads:
        _, number, records, row = heapq.heappop(heads)
        stop = bisect_right(records.stamps_ms, heads[0][0], row + 1) if heads else len(records)
        yield records, range(row, stop)
        await push(number, records, stop)


def _line(records: RecordBatch, row: int) -> bytes:
    record: dict[str, Any] = {
        "topic": records.topic.name,
        "partition": records.partition,
        "offset": records.offsets[row],
        "stamp_ms": records.stamps_ms[row],
        "key": records.keys[row].decode(errors="backslashreplace"),
    }
    if records.ids[row]:
        record["id"] = records.ids[row].decode(errors="backslashreplace")
    value = records.values[row]
    if b"\n" not in value and is_json(value):
        record["event"] = orjson.Fragment(value)
    else:
        record["base64"] = base64.b64encode(value).decode()
    return orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE)


def _for_terminal(line: bytes) -> bytes:
    """The same values in ASCII, since an event's own bytes may hold control characters."""
    return json.dumps(orjson.loads(line)).encode() + b"\n"


def is_json(value: bytes) -> bool:
    try:
        orjson.loads(value)
    except orjson.JSONDecodeError:
        return False
    return True

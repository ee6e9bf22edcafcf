"""Run a collector, and publish what it finds."""

import asyncio
import os
import pickle
import sys
import tempfile
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing, suppress

from pipeline.fabric.counters.events import COUNTERS
from pipeline.fabric.events import CHANGES, Change, announced, describe
from pipeline.fabric.live.collector import LENGTH, CollectorRequest, framed
from pipeline.fabric.live.watcher import CollectorOutput, CounterEvents
from pipeline.fabric.results import DiscoveredChange, DiscoveredFabric
from pipeline.fabric.settings import Collector
from pipeline.fabric.tracker import Tracker
from streams.errors import BadInput, GridtideError, Unreachable
from streams.log.protocols import Log
from streams.sources.runner import SourceContext
from streams.topic import ProducerBatch

OPEN_WITHIN_S = 12
STOP_WITHIN_S = 2


async def discover_once(
    log: Log, settings: Collector, fabric: str, count_for_s: float | None = None
) -> DiscoveredFabric:
    tracker = await Tracker.load(log, fabric)
    changes, found = [], dict.fromkeys(("silent_ports", "without_lid", "counter_events"), 0)
    async with aclosing(_reports((settings, fabric, False, count_for_s))) as reports:
        async for report in reports:
            changes += await _publish(report, tracker, log, log.publish)
            if isinstance(report, CounterEvents):
                found["counter_events"] += len(report.values)
            else:
                found["silent_ports"] += len(report.silent)
                found["without_lid"] += sum(not lid for *_, lid, _, _ in report.nodes)
    described = [DiscoveredChange(kind=one.kind, what=describe(one)) for one in changes]
    return DiscoveredFabric(fabric=fabric, **tracker.topology.counts(), **found, changes=described)


async def watch(settings: Collector, fabric: str, context: SourceContext) -> None:
    tracker = await Tracker.load(context.log, fabric)
    async with aclosing(_reports((settings, fabric, not context.once, None))) as reports:
        async for report in reports:
            await _publish(report, tracker, context.log, context.deliver)


async def _publish(
    report: CollectorOutput, tracker: Tracker, log: Log, deliver: Callable[..., Awaitable[None]]
) -> list[Change]:
    if isinstance(report, CounterEvents):
        keys = [tracker.fabric.encode()] * len(report.values)
        await deliver(ProducerBatch(COUNTERS, keys, report.values))
        return []
    await tracker.refresh(log)
    try:
        records = await asyncio.to_thread(lambda: tracker.observe(report.observation()))
    except BadInput as error:
        raise BadInput(f"the live fabric was not published: {error}") from None
    await deliver(CHANGES.encode(records))
    return announced(records)


async def _reports(request: CollectorRequest) -> AsyncGenerator[CollectorOutput, None]:
    with tempfile.TemporaryFile() as stderr:
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "pipeline.fabric.live.collector"),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=stderr,
            env={k: v for k, v in os.environ.items() if not k.startswith("GRIDTIDE_")},
            process_group=0,
        )
        assert process.stdin and process.stdout
        try:
            process.stdin.write(framed(request))
            await asyncio.wait_for(_receive(process.stdout), OPEN_WITHIN_S)
            while report := await _receive(process.stdout):
                yield report
        except TimeoutError:
            raise Unreachable(f"the InfiniBand port did not open in {OPEN_WITHIN_S} s") from None
        except asyncio.IncompleteReadError:
            if status := await process.wait():
                stderr.seek(0)
                last = stderr.read().decode(errors="replace").strip().rpartition("\n")[2]
                raise Unreachable(f"the collector ended with status {status}: {last}") from None
        finally:
            await _stop(process)


async def _receive(stream: asyncio.StreamReader) -> CollectorOutput | None:
    (size,) = LENGTH.unpack(await stream.readexactly(LENGTH.size))
    message: CollectorOutput | GridtideError | None = pickle.loads(await stream.readexactly(size))
    if isinstance(message, GridtideError):
        raise message
    return message


async def _stop(process: asyncio.subprocess.Process) -> None:
    for end in (process.terminate, process.kill):
        with suppress(ProcessLookupError):
            end()
        with suppress(TimeoutError):
            await asyncio.wait_for(process.communicate(b""), STOP_WITHIN_S)
            return

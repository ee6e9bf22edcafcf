"""Runs in the Soft-RoCE guest: take the port down and up under the source, and print the log."""

import asyncio
import json
import subprocess
from pathlib import Path
from time import monotonic

from pipeline.fabric.events import CHANGES
from pipeline.fabric.live.sources import sources
from pipeline.fabric.settings import FabricSettings
from pipeline.site.clusters import SiteConfig
from streams.log.embedded import EmbeddedLog
from streams.log.protocols import scan_events
from streams.sources.runner import SOURCES, run_source, source_states


async def main():
    Path("/dev/shm").mkdir(exist_ok=True)  # SQLite's shared memory does not work over 9p
    log = EmbeddedLog(Path("/dev/shm/log"))
    await log.prepare([CHANGES, SOURCES])
    (source,) = sources(FabricSettings(local_ports={"host": "n07"}), SiteConfig())

    async def published():
        return [event.model_dump() async for event in scan_events(log, CHANGES)]

    async def wait_for(count):
        started = monotonic()
        while len(await published()) < count:
            assert not task.done() and monotonic() - started < 120
            await asyncio.sleep(0.02)  # which never returns if the source blocks the loop
        return monotonic() - started

    task = asyncio.create_task(run_source(log, source, None, once=False))
    await wait_for(1)
    delays_s = []
    for count, state in ((2, "down"), (3, "up")):
        subprocess.run(["ip", "link", "set", "d0", state], check=True)
        delays_s.append(await wait_for(count))
    await asyncio.sleep(1)
    task.cancel()
    last = (await source_states(log))[source.name]
    assert await run_source(log, source, last, once=True) is None
    guid = Path("/sys/class/infiniband/rxe0/node_guid").read_text()
    print(json.dumps({"events": await published(), "delays_s": delays_s, "guid": guid}))


asyncio.run(main())

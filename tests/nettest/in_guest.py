"""Run in the Soft-RoCE guest: sweep three agents on loopback over RDMA, and print the samples."""

import asyncio
import json
import multiprocessing
from pathlib import Path

from pipeline.nettest.probes.agent import Agent
from pipeline.nettest.probes.sweep import Sweep
from pipeline.nettest.settings import NettestSettings

settings = NettestSettings(port=0, transports="rdma", stream=True, duration=0.2, timeout=30)
agents = [Agent(settings) for _ in range(3)]
for agent in agents:
    multiprocessing.get_context("fork").Process(target=agent.serve, daemon=True).start()
samples = asyncio.run(Sweep(settings, "guest").run([agent.endpoint for agent in agents]))
packets = Path("/sys/class/infiniband/rxe0/ports/1/hw_counters/sent_pkts").read_text()
print(json.dumps({"samples": [one.model_dump() for one in samples], "packets": int(packets)}))

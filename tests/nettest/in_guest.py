"""Run in the Soft-RoCE guest: sweep three agents over RDMA, make two sends fail, and report."""

import asyncio
import json
import multiprocessing
import socket
from pathlib import Path

from pipeline.nettest.probes.agent import Agent
from pipeline.nettest.probes.measure import deadline, failure
from pipeline.nettest.probes.rdma import RdmaLink
from pipeline.nettest.probes.sweep import Sweep
from pipeline.nettest.probes.wire import FAILURES
from pipeline.nettest.settings import NettestSettings


def failed_send(*, receiver_bytes, answering):
    """What an agent would reply after sending 4 KiB to such a receiver."""
    ours, theirs = socket.socketpair()
    sender = RdmaLink(ours, 4096, settings.rdma)
    receiver = RdmaLink(theirs, receiver_bytes, settings.rdma)
    sender.connect(receiver.address)
    if answering:
        receiver.connect(sender.address)
    try:
        with deadline(20):
            sender.send()
            sender.finish()
    except FAILURES as error:
        return failure(error).model_dump(include={"error", "timed_out"})
    return None


settings = NettestSettings(port=0, transports="rdma", stream=True, duration=0.2, timeout=30)
agents = [Agent(settings) for _ in range(3)]
for agent in agents:
    multiprocessing.get_context("fork").Process(target=agent.serve, daemon=True).start()
samples = asyncio.run(Sweep(settings, "guest").run([agent.endpoint for agent in agents]))
packets = Path("/sys/class/infiniband/rxe0/ports/1/hw_counters/sent_pkts").read_text()
result = {"samples": [one.model_dump() for one in samples], "packets": int(packets)}
result["lost"] = failed_send(receiver_bytes=4096, answering=False)
result["too_long"] = failed_send(receiver_bytes=8, answering=True)
print(json.dumps(result))

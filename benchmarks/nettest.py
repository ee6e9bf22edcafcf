"""Our probes against sockperf and iperf3, on loopback, while the pipeline is busy.

Every client and server runs on one core, so that where the kernel happens to wake a process does
not decide the result. The pipeline, fed synthetic samples without a pause, has the other cores.
"""

import argparse
import asyncio
import json
import os
import re
import subprocess
import tempfile
import threading
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median

from pipeline.nettest.events import SAMPLES, Sample
from pipeline.nettest.probes.wire import ProbeRequest, ask
from streams.clock import now_ms
from testbed.services.servers import free_port, listening, stop, wait_for
from testbed.sites import GRIDTIDE, Site

HOST = "127.0.0.1"
SMALLEST = 14  # sockperf's least message size


@contextmanager
def busy_pipeline(site):
    """Yield a list of the sizes of the parcels that were fed to it."""
    fed, done = [], threading.Event()

    async def feed():
        async with site.open() as app:
            while not done.is_set():
                if await app.unread("health") > 20_000:
                    await asyncio.sleep(0.05)
                    continue
                at_ms = now_ms()
                samples = [
                    Sample(source=f"n{a}", target=f"n{b}", rtt_us=2, at_ms=at_ms)
                    for a in range(70)
                    for b in range(70)
                ]
                await app.log.publish(SAMPLES.encode(samples))
                fed.append(len(samples))

    with site.running("--only", "health"):
        feeder = threading.Thread(target=asyncio.run, args=[feed()])
        feeder.start()
        try:
            yield fed
        finally:
            done.set()
            feeder.join()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--seconds", type=int, default=1, choices=range(1, 11))
    options = parser.parse_args()
    core, *others = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, others or [core])
    pinned = ["taskset", "-c", str(core)]

    with ExitStack() as stack:
        site = Site(Path(stack.enter_context(tempfile.TemporaryDirectory())))

        def serve(*command):
            port = free_port()
            quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            arguments = [*pinned, *command, str(port)]
            stack.callback(stop, subprocess.Popen(arguments, cwd=site.folder, **quiet))
            wait_for(lambda: listening(port), command[0])
            return port

        def client(command):
            arguments = [*pinned, *command.split(), "-t", str(options.seconds)]
            return subprocess.run(arguments, capture_output=True, text=True, check=True).stdout

        one, other = (f"{HOST}:{serve(GRIDTIDE, 'nettest', 'agent', '--port')}" for _ in range(2))
        sockperf_port = serve("sockperf", "server", "--tcp", "-i", HOST, "-p")
        iperf3_port = serve("iperf3", "-s", "-B", HOST, "-p")

        def ours(test, size_bytes):
            shape = {"test": test, "size_bytes": size_bytes, "duration_s": options.seconds}
            reply = asyncio.run(
                ask(one, ProbeRequest(part="lead", others=[other], **shape), b"", 30)
            )
            assert not reply.error, reply.error
            return reply

        def sockperf():
            printed = client(
                f"sockperf ping-pong --tcp --full-rtt -m {SMALLEST} -i {HOST} -p {sockperf_port}"
            )
            return float(re.search(r"percentile 50\.000 = +([\d.]+)", printed)[1])

        def iperf3(block):
            printed = client(f"iperf3 -J -l {block} -c {HOST} -p {iperf3_port}")
            return json.loads(printed)["end"]["sum_received"]["bits_per_second"] / 8e9

        measures = {
            "round trip, µs: gridtide": lambda: ours("pingpong", SMALLEST).rtt_us,
            "round trip, µs: sockperf": sockperf,
            "GB/s: gridtide stream": lambda: ours("stream", 2**20).bandwidth_bytes_per_s / 1e9,
            "GB/s: gridtide ping-pong": lambda: ours("pingpong", 2**20).bandwidth_bytes_per_s / 1e9,
            "GB/s: iperf3 -l 128K": lambda: iperf3("128K"),
            "GB/s: iperf3 -l 1M": lambda: iperf3("1M"),
        }
        fed = stack.enter_context(busy_pipeline(site))
        rounds = [[measure() for measure in measures.values()] for _ in range(options.rounds)]

    medians = []
    for name, values in zip(measures, zip(*rounds, strict=True), strict=True):
        medians.append(median(values))
        print(f"{name:28}{medians[-1]:8.2f}   ({min(values):.2f} to {max(values):.2f})")
    our_us, their_us, stream, pingpong, *theirs = medians
    print(f"The pipeline was fed {sum(fed):,} samples meanwhile.")
    print(f"Round trip: {our_us / their_us:.2f} times sockperf's (target: at most 1.3)")
    for name, rate in (("Stream", stream), ("Ping-pong", pingpong)):
        print(f"{name}: {rate / max(theirs):.2f} of iperf3's best (target: at least 0.9)")


if __name__ == "__main__":
    main()

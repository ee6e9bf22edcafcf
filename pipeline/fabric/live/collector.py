"""The collector's own process: `python -m pipeline.fabric.live.collector`.

libibumad blocks, and a sweep keeps a core busy, so neither shares a process with an event loop.
It reads one `CollectorRequest` and writes reports, all as framed pickles. It ends when its input
closes.
"""

import gc
import os
import pickle
import select
import signal
import struct
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing, suppress

from pipeline.fabric.live.umad import UmadPort
from pipeline.fabric.live.watcher import CollectorOutput, Idle, Watcher
from pipeline.fabric.settings import Collector
from streams.errors import GridtideError

LENGTH = struct.Struct(">Q")

CollectorRequest = tuple[Collector, str, bool, float | None]
"""The settings, the fabric's name, whether to go on watching, and how long to count if not."""


def framed(message: object) -> bytes:
    body = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    return LENGTH.pack(len(body)) + body


def _work(request: CollectorRequest) -> Iterator[CollectorOutput | Idle | None]:
    settings, fabric, watch, count_for_s = request
    with closing(UmadPort(settings)) as port:
        watcher = Watcher(settings, fabric, port, port.guids())
        yield None  # the port is open
        yield watcher.discover()
        if watch:
            yield from watcher.watch()
        elif count_for_s:
            yield from watcher.count()
            yield Idle(count_for_s)
            yield from watcher.count()


def _serve() -> None:
    (size,) = LENGTH.unpack(sys.stdin.buffer.read(LENGTH.size))
    request = pickle.loads(sys.stdin.buffer.read(size))
    with os.fdopen(os.dup(1), "wb") as parent:
        os.dup2(2, 1)  # whatever a library prints is no report
        try:
            for report in _work(request):
                if not isinstance(report, Idle):
                    parent.write(framed(report))
                    parent.flush()
                elif select.select([sys.stdin], [], [], report.seconds)[0]:
                    return
        except GridtideError as error:
            parent.write(framed(error))


if __name__ == "__main__":
    gc.set_threshold(200_000, 20, 20)
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    os.chdir(tempfile.gettempdir())  # ibsim's library writes into the working directory
    with suppress(BrokenPipeError):
        _serve()

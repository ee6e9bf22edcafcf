"""A compute host's own ports, through pyverbs. It needs no access to management datagrams."""

import asyncio
import os
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from pipeline.fabric.events import CHANGES, PortChange
from pipeline.site.verbs import device_names
from streams.clock import now_ms
from streams.errors import Unreachable
from streams.sources.runner import SourceContext

RECHECK_S = 30
"""Without a subnet manager, a link comes up and raises no event."""
PHYSICALLY_UP = (5, 6)


def _event_descriptors() -> set[int]:
    found = set()
    for link in Path("/proc/self/fd").iterdir():
        with suppress(OSError):
            if "infinibandevent" in str(link.readlink()):
                found.add(int(link.name))
    return found


class LocalDevice:
    def __init__(self, name: str, woken: asyncio.Event) -> None:
        from pyverbs.device import Context

        self.name = name
        self.failed = False
        self._woken = woken
        folder = Path("/sys/class/infiniband", name)
        self.guid = (folder / "node_guid").read_text().strip().replace(":", "")
        self.link_layers = {
            int(port.name): (port / "link_layer").read_text().strip()
            for port in sorted((folder / "ports").iterdir())
        }
        # pyverbs waits for an event holding the GIL, and does not tell its descriptor.
        before = _event_descriptors()
        self._context = Context(name=name)
        (self._descriptor,) = _event_descriptors() - before
        os.set_blocking(self._descriptor, False)
        asyncio.get_running_loop().add_reader(self._descriptor, self._take_event)

    def close(self) -> None:
        asyncio.get_running_loop().remove_reader(self._descriptor)
        with suppress(_verbs_error()):
            self._context.close()

    def _take_event(self) -> None:
        """An event names no port, so it is only a reason to ask them all."""
        with suppress(_verbs_error()):
            self._context.get_async_event().ack()
        self._woken.set()

    def is_up(self, port: int) -> bool:
        try:
            return self._context.query_port(port).phys_state in PHYSICALLY_UP
        except _verbs_error():
            self.failed = True
            return False


def _verbs_error() -> type[Exception]:
    from pyverbs.pyverbs_error import PyverbsError

    error: type[Exception] = PyverbsError
    return error


async def watch_ports(fabric: str, host: str, context: SourceContext) -> None:
    """The position holds each port's last state, so a restart announces only what changed."""
    woken = asyncio.Event()
    names = device_names()
    with ExitStack() as stack:
        try:
            devices = [stack.enter_context(closing(LocalDevice(name, woken))) for name in names]
        except _verbs_error() as error:
            raise Unreachable(f"cannot open an RDMA device: {error}") from None
        while True:
            woken.clear()
            states = dict(context.position or {})
            changes = []
            for device in devices:
                for port, link_layer in device.link_layers.items():
                    key, up = f"{device.guid}/{port}", device.is_up(port)
                    if states.get(key) != up:
                        states[key] = up
                        changes.append(
                            PortChange(
                                fabric=fabric,
                                at_ms=now_ms(),
                                kind="port_up" if up else "port_down",
                                host=host,
                                guid=device.guid,
                                port=port,
                                device=device.name,
                                link_layer=link_layer,
                            )
                        )
            await context.deliver(CHANGES.encode(changes), position=states)
            if failed := [device.name for device in devices if device.failed]:
                raise Unreachable(f"{', '.join(failed)} stopped answering")
            if context.once:
                return
            with suppress(TimeoutError):
                await asyncio.wait_for(woken.wait(), RECHECK_S)
